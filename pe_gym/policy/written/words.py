"""How people write actions."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pe_gym.model import Interface, observation_key
from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP, Move
from pe_gym.sheets import number_in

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


def folded(word: str) -> str:
    """Sets aside case, spaces and underscores, and the mark that makes an arrow an emoji."""
    return re.sub(r"[\s_\ufe0f]|(?<=[a-z])-(?=[a-z])", "", word.casefold())


def action_in(written: Any, interface: Interface | None) -> Hashable | None:
    """The index of an action, or None if there is none.

    With no interface to ask, a number stays the env's own number, and a name or tuple stays one.
    """
    if interface is None and isinstance(written, tuple):
        return observation_key(written)
    if interface and not interface.actions.numbered:
        index = interface.actions.find_written(written)
        if index is not None:
            return index
    number = number_in(written) if isinstance(written, str) else written
    if interface and written in (interface.action_names or ()) and not written.isdecimal():
        number = None  # a name such as +1
    if isinstance(number, int) or (isinstance(number, float) and number.is_integer()):
        if interface is None:
            return int(number) if abs(number) < 2**63 else None
        return interface.actions.find(number)
    if not isinstance(written, str) or number is not None:
        return None
    written = written.removeprefix("'")  # how a spreadsheet is told that a cell is text
    if interface is None:
        word = folded(written)
        is_symbol = word in DIRECTIONS and (not word.isalpha() or word in "ldruv")
        return DIRECTION_NAMES[DIRECTIONS[word]] if is_symbol else written.lower()
    matches = _actions_called(written, interface)
    return matches.pop() if len(matches) == 1 else None


def has_numbers_for_names(interface: Interface | None) -> bool:
    return any(number_in(name) is not None for name in (interface and interface.action_names) or ())


def with_names_marked(
    written: Sequence[Any], interface: Interface | None, place: Callable[[int], str] | None = None
) -> Sequence[Any]:
    """Where actions have names such as ``0`` and ``+1``, text is all names or all numbers.

    Names get the apostrophe that makes ``action_in`` read them as text.
    """
    if interface is None or not has_numbers_for_names(interface):
        return written

    def refused(word: str, reason: str) -> ValueError:
        where = f"{place(written.index(word))}: " if place else ""
        return ValueError(f"{where}{word!r} {reason}")

    names = dict(zip(interface.action_names or (), interface.actions.keys, strict=True))
    words = [w for w in dict.fromkeys(written) if isinstance(w, str) and number_in(w) is not None]
    named = [word for word in words if word in names]
    only_names = [w for w in named if not w.isdecimal() or action_in(w, interface) is None]
    only_numbers = [word for word in words if word not in names]
    if signed := [word for word in only_numbers if word[0] in "+−"]:
        raise refused(signed[0], f"names no action; {action_rule(interface)}")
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


def action_rule(interface: Interface | None) -> str:
    return interface.describe_actions() if interface else "actions are whole numbers or names"


def _actions_called(written: str, interface: Interface) -> set[int]:
    if written in (interface.action_names or ()):
        return {a for a, name in enumerate(interface.action_names or ()) if name == written}
    word, names = folded(written), [folded(name) for name in interface.action_names or ()]
    if word in names:
        return {a for a, name in enumerate(names) if name == word}
    moves: list[Move | None] = list(interface.layout.moves if interface.layout else ())
    moves = moves or [DIRECTIONS.get(name) for name in names]
    by_direction = {a for a, move in enumerate(moves) if move and move == DIRECTIONS.get(word)}
    return by_direction | {a for a, name in enumerate(names) if word and name[:1] == word}
