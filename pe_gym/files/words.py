"""How people write numbers, observations and actions."""

import ast
import re
import reprlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from pe_gym.model import Model, observation_key
from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP, Move

_SPELLINGS = {
    LEFT: "left west l w < <- ← ⬅ ⇐ ◀ ◄",
    DOWN: "down south d s v ↓ ⬇ ⇓ ▼",
    RIGHT: "right east r e > -> → ➡ ⇒ ▶ ►",
    UP: "up north u n ^ ↑ ⬆ ⇑ ▲",
}
DIRECTIONS = {word: move for move, words in _SPELLINGS.items() for word in words.split()}
DIRECTION_NAMES = {move: words.split()[0] for move, words in _SPELLINGS.items()}
NO_ACTION = {"", "none", "null", "nan", "na", "n/a", "terminal", *"hgc#xtf.·*-–—_■█?"}
"""What people write where nothing is chosen: in a hole, at the goal, on a wall."""

_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_LONGEST_LITERAL = 1_000_000


def literal(text: str) -> Any:
    """A number, list, tuple or truth value as Python or JSON writes it. Other text stays text."""
    text = text.strip()
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    with suppress(ValueError):
        return int(text)
    if len(text) <= _LONGEST_LITERAL and "\\" not in text:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return text


def number_in(text: str) -> float | None:
    """Reads 0.25, 0,25, 25% and 1/4."""
    text = text.replace("−", "-").replace(",", ".")
    top, slash, bottom = text.partition("/")
    try:
        if slash:
            return float(top) / float(bottom)
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except (ValueError, ZeroDivisionError):
        return None


def observation_in(written: Any) -> Hashable:
    """The key of ``7``, ``"7"``, ``"(13, 2, True)"``, ``"[13, 2, 1]"`` or ``"13,2,1"``."""
    if isinstance(written, str):
        if not written.isdecimal():  # str() of a tuple of NumPy scalars spells out their types
            written = re.sub(r"np\.\w+\(([^()]*)\)|np\.(True|False)_", r"\1\2", written)
            written = re.sub(r"(?i)\b(true|false)\b", lambda word: word[0].title(), written)
        written = literal(written)
    if isinstance(written, float) and written.is_integer():
        return int(written)
    try:
        hash(key := observation_key(written))
    except TypeError as error:
        raise ValueError(f"{reprlib.repr(written)} is not an observation") from error
    return key


def position_in(model: Model, written: Any) -> int:
    """Where a written observation stands in ``model.distinct_observations``."""
    if isinstance(written, str) and isinstance(model.observations[0], str):
        return model.position_of(written)
    return model.position_of(observation_in(written))


def folded(word: str) -> str:
    """Sets aside case, spaces and underscores, and the mark that makes an arrow an emoji."""
    return re.sub(r"[\s_\ufe0f]|(?<=[a-z])-(?=[a-z])", "", word.casefold())


def action_in(written: Any, model: Model | None) -> int | str | None:
    """The env's number for an action, or None if there is none.

    With no model to ask, a name stays a name.
    """
    number = number_in(written) if isinstance(written, str) else written
    if model and written in (model.action_names or ()) and not written.isdecimal():
        number = None  # a name such as +1
    if isinstance(number, int) or (isinstance(number, float) and number.is_integer()):
        known = model is None or 0 <= number - model.first_action < model.n_actions
        return int(number) if known and abs(number) < 2**63 else None
    if not isinstance(written, str) or number is not None:
        return None
    written = written.removeprefix("'")  # how a spreadsheet is told that a cell is text
    if model is None:
        word = folded(written)
        is_symbol = word in DIRECTIONS and (not word.isalpha() or word in "ldruv")
        return DIRECTION_NAMES[DIRECTIONS[word]] if is_symbol else written.lower()
    matches = _actions_called(written, model)
    return matches.pop() + model.first_action if len(matches) == 1 else None


def has_numbers_for_names(model: Model | None) -> bool:
    return any(number_in(name) is not None for name in (model and model.action_names) or ())


def with_names_marked(
    written: Sequence[Any], model: Model | None, place: Callable[[int], str] | None = None
) -> Sequence[Any]:
    """Where actions have names such as ``0`` and ``+1``, text is all names or all numbers.

    Names get the apostrophe that makes ``action_in`` read them as text.
    """
    if model is None or not has_numbers_for_names(model):
        return written

    def refused(word: str, reason: str) -> ValueError:
        where = f"{place(written.index(word))}: " if place else ""
        return ValueError(f"{where}{word!r} {reason}")

    names = {name: a for a, name in enumerate(model.action_names or (), model.first_action)}
    words = [w for w in dict.fromkeys(written) if isinstance(w, str) and number_in(w) is not None]
    named = [word for word in words if word in names]
    only_names = [w for w in named if not w.isdecimal() or action_in(w, model) is None]
    only_numbers = [word for word in words if word not in names]
    if signed := [word for word in only_numbers if word[0] in "+−"]:
        raise refused(signed[0], f"names no action; {actions_of(model)}")
    if only_names and only_numbers:
        raise refused(
            only_numbers[0],
            f"is an action's number, but {only_names[0]!r} is a name; "
            "write every action by its name, with its sign, or every one by its number",
        )
    if only_names:
        return [f"'{word}" if word in names else word for word in written]
    if not only_numbers and (clashes := [word for word in named if names[word] != int(word)]):
        raise refused(
            clashes[0],
            f"is one action's number and the name of action {names[clashes[0]]}; "
            f"write '{clashes[0]} for the name, or {clashes[0]}.0 for the number",
        )
    return written


def actions_of(model: Model) -> str:
    names = model.action_names or ()
    listed = f" ({', '.join(names[:12])}{', ...' * (len(names) > 12)})" * bool(names)
    return f"actions are {model.first_action} to {model.first_action + model.n_actions - 1}{listed}"


def _actions_called(written: str, model: Model) -> set[int]:
    if written in (model.action_names or ()):
        return {a for a, name in enumerate(model.action_names or ()) if name == written}
    word, names = folded(written), [folded(name) for name in model.action_names or ()]
    if word in names:
        return {a for a, name in enumerate(names) if name == word}
    moves: list[Move | None] = list(model.layout.moves if model.layout else ())
    moves = moves or [DIRECTIONS.get(name) for name in names]
    by_direction = {a for a, move in enumerate(moves) if move and move == DIRECTIONS.get(word)}
    return by_direction | {a for a, name in enumerate(names) if word and name[:1] == word}
