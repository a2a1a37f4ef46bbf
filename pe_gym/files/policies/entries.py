"""What every policy reader produces, and how that becomes a policy for a model."""

import reprlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.files.words import (
    NO_ACTION,
    action_in,
    actions_of,
    has_numbers_for_names,
    observation_in,
    position_in,
    with_names_marked,
)
from pe_gym.model import Model
from pe_gym.model.outcomes import SUM_TOLERANCE
from pe_gym.policy import greedy
from pe_gym.policy.forms import keyed_by

Q_ADVICE = "If this is a Q-table, say so with --q-table (in Python, q_table=True)"


@dataclass(frozen=True)
class Entries:
    """One answer for each observation, as the file gives them."""

    answers: list[Any] | Floats
    """A matrix with a column for each action; or a list of actions, or of dicts by action."""
    place: Callable[[int], str]
    """Where an entry stands in the file."""
    keys: Sequence[Any] | None = None
    """The observation of each entry, or None if they come in the order of the states."""
    columns: Sequence[int | str] | None = None
    """The action of each column of a matrix, or None if they come in order."""


def policy_of(entries: Entries, model: Model | None, epsilon: float | None) -> Any:
    """``epsilon`` is None for a policy, and a number for a Q-table."""
    if epsilon is not None and not isinstance(entries.answers, np.ndarray):
        raise ValueError("a Q-table needs a row of numbers for each state, one for each action")
    if epsilon is not None and np.isnan(entries.answers).any():
        place = entries.place(int(np.isnan(entries.answers).any(axis=1).argmax()))
        raise ValueError(f"{place}: a value is NaN; use -inf for an action that is never taken")
    return _as_written(entries, epsilon) if model is None else _fitted(entries, model, epsilon)


def sums_to_one(rows: Floats) -> Mask:
    with np.errstate(all="ignore"):
        proper: Mask = (rows >= 0).all(axis=-1) & (np.abs(rows.sum(axis=-1) - 1) <= SUM_TOLERANCE)
    return proper


def _as_written(entries: Entries, epsilon: float | None) -> Any:
    """With no model, names stay names, and the call that takes the policy checks the rest."""
    answers: Any
    if isinstance(entries.answers, np.ndarray):
        answers, columns = entries.answers, entries.columns
        if columns is not None and set(columns) == set(range(len(columns))):
            answers, columns = answers[:, np.argsort(columns)], None
        if epsilon is not None:
            answers = greedy(answers, epsilon=epsilon)
        if columns is not None:
            answers = [dict(zip(columns, row, strict=True)) for row in answers.tolist()]
    else:
        answers = _resolved(entries, None)
    if entries.keys is not None:
        keys = list(map(observation_in, entries.keys))
        _refuse_repeats(entries, keys)
        return dict(zip(keys, answers, strict=True))
    if isinstance(answers, np.ndarray):
        return answers
    return np.fromiter(answers, np.int64 if set(map(type, answers)) == {int} else object)


def _fitted(entries: Entries, model: Model, epsilon: float | None) -> Any:
    positions = _positions(entries, model)
    offered = np.ones((len(model.distinct_observations), model.n_actions), bool)
    acting = np.zeros(len(offered), bool)
    seen = model.observation_index[~model.terminal]
    offered[seen], acting[seen] = model.available[~model.terminal], True

    rows = _matrix(entries, model, complete=epsilon is not None)
    if epsilon is not None:
        # A table that began as zeros has values for actions that its state does not offer.
        rows = greedy(np.where(offered[positions], rows, -np.inf), epsilon=epsilon)
    proper = sums_to_one(rows)
    faulty = acting[positions] & ~proper & rows.any(axis=1)
    if faulty.any():
        entry = int(faulty.argmax())
        raise ValueError(
            f"{entries.place(entry)}: {reprlib.repr(rows[entry].tolist())} sums to "
            f"{sum(rows[entry].tolist()):.10g}; probabilities must be at least 0 and total 1. "
            + Q_ADVICE
        )
    chances = np.zeros(offered.shape)
    chances[positions[proper]] = rows[proper]
    silent = ~chances.any(axis=1)
    if (silent & acting).any():
        _refuse_gaps(entries, model, positions, silent & acting)
    chances[silent, offered[silent].argmax(axis=1)] = 1

    if (chances.max(axis=1) == 1).all() and np.count_nonzero(chances) == len(chances):
        return keyed_by(model.distinct_observations, chances.argmax(axis=1) + model.first_action)
    if isinstance(model.distinct_observations, range):
        return chances
    return dict(zip(model.distinct_observations, chances, strict=True))


def _positions(entries: Entries, model: Model) -> Ints:
    count, known = len(entries.answers), model.distinct_observations
    if entries.keys is None:
        if not (isinstance(known, range) or model.states_are_observations):
            raise ValueError(
                f"the entries name no observations, and the env's, such as {known[0]}, have no "
                "order; add an observation column, or key the entries by observation"
            )
        if count != len(known):
            header = f" If {entries.place(0)} is a header, remove it." * (count == len(known) + 1)
            transposed = getattr(entries.answers, "shape", None) == (model.n_actions, len(known))
            remedy = " If each column is a state, transpose the table." if transposed else header
            raise ValueError(
                f"found {count:,} entries, from {entries.place(0)} to {entries.place(count - 1)}, "
                f"but the env has {len(known):,} states and needs one for each.{remedy}"
            )
        return np.arange(count)
    positions: list[int] = []
    try:
        for key in entries.keys:
            positions.append(position_in(model, key))
    except ValueError as error:
        raise ValueError(f"{entries.place(len(positions))}: {error}") from error
    _refuse_repeats(entries, positions)
    return np.array(positions, np.int64)


def _refuse_repeats(entries: Entries, keys: Sequence[Hashable]) -> None:
    if len(set(keys)) < len(keys):
        first: dict[Hashable, int] = {}
        for entry, key in enumerate(keys):
            if first.setdefault(key, entry) != entry:
                raise ValueError(
                    f"{entries.place(entry)}: this observation was already given at "
                    f"{entries.place(first[key])}; give each one once"
                )


def _refuse_gaps(entries: Entries, model: Model, positions: Ints, gaps: Mask) -> None:
    """An observation may go without an action only if no episode can come to it."""
    if model.start is not None:
        gaps = gaps & np.isin(np.arange(len(gaps)), model.observation_index[model.reachable()])
    if gaps.any():
        position = int(gaps.argmax())
        place = "".join(f"{entries.place(int(e))}: " for e in np.flatnonzero(positions == position))
        raise ValueError(
            f"{place}no action is given for observation {model.distinct_observations[position]}, "
            f"which an episode can reach; add one ({gaps.sum():,} missing in all). "
            "A defaultdict's default is not read, so look up every observation before saving one"
        )


def _matrix(entries: Entries, model: Model, *, complete: bool) -> Floats:
    answers, first = entries.answers, model.first_action
    if isinstance(answers, np.ndarray):
        width = answers.shape[1]
        if width != model.n_actions and (complete or entries.columns is None):
            raise ValueError(
                f"{entries.place(0)}: found {width} numbers for actions, but {actions_of(model)}; "
                "give one for each"
            )
        if entries.columns is None:
            return answers
        rows = np.zeros((len(answers), model.n_actions))
        rows[:, np.array(entries.columns) - first] = answers
        return rows
    rows = np.zeros((len(answers), model.n_actions))
    for entry, answer in enumerate(_resolved(entries, model)):
        if isinstance(answer, int):
            rows[entry, answer - first] = 1
        elif answer is not None:
            rows[entry, [action - first for action in answer]] = list(answer.values())
    return rows


def _resolved(entries: Entries, model: Model | None) -> list[Any]:
    """Each answer as an action, a dict from action to probability, or None."""

    @cache
    def action(written: Any) -> int | str | None:
        found = action_in(marked.get(written, written), model)
        if found is None and str(written).casefold() not in NO_ACTION:
            rule = actions_of(model) if model else "actions are whole numbers or names"
            raise ValueError(f"{reprlib.repr(written)} names no single action; {rule}")
        return found

    def chances(answer: Mapping[Any, float]) -> dict[Any, float]:
        found = {action(written): chance for written, chance in answer.items()}
        if None in found or len(found) < len(answer):
            raise ValueError(f"{reprlib.repr(answer)} does not name each of its actions once")
        return found

    marked = {}
    if has_numbers_for_names(model):
        entry_of: dict[Any, int] = {}
        for entry, answer in enumerate(entries.answers):
            for word in answer if isinstance(answer, dict) else [answer]:
                entry_of.setdefault(word, entry)
        words = list(entry_of)
        read = with_names_marked(words, model, lambda i: entries.place(entry_of[words[i]]))
        marked = dict(zip(words, read, strict=True))
    answers: list[Any] = []
    try:
        for answer in entries.answers:
            answers.append(chances(answer) if isinstance(answer, dict) else action(answer))
    except ValueError as error:
        raise ValueError(f"{entries.place(len(answers))}: {error}") from error
    return answers
