"""Policies and Q-tables as lists, dicts and arrays: what JSON, .npy and pickles hold."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pe_gym.files.policies.entries import Entries, sums_to_one
from pe_gym.files.policies.grids import map_shape, on_the_map
from pe_gym.files.policies.headers import KEY_HEADINGS, heading
from pe_gym.files.policies.pairs import pair_entries
from pe_gym.files.policies.tables import table_entries
from pe_gym.files.sheets import Sheet
from pe_gym.files.words import (
    action_in,
    has_numbers_for_names,
    number_in,
    observation_in,
    with_names_marked,
)
from pe_gym.model import Model

_FORMS = "an action, a row of numbers, or an object from action to number"


def data_entries(data: Any, model: Model | None, q_table: bool) -> Entries:
    if isinstance(data, np.ndarray) and data.ndim and data.size and data.dtype.kind in "biuf":
        return _array_entries(data, model, q_table)
    data = data.tolist() if isinstance(data, np.ndarray) else data
    if isinstance(data, Mapping) and data:
        return _keyed(list(data), list(data.values()), model, q_table)
    if not isinstance(data, list | tuple) or not data:
        raise ValueError(
            f"it holds {reprlib.repr(data)}; a policy is a list, or an object keyed by observation"
        )
    if all(isinstance(item, dict) for item in data) and _names_a_state(data[0]):
        return _record_entries(data, model, q_table)
    may_be_names = not q_table and has_numbers_for_names(model) and _has_text(data)
    if not may_be_names and (array := _as_numbers(data)) is not None:
        return _array_entries(array, model, q_table)
    if all(isinstance(row, list) and all(isinstance(c, str) for c in row) for row in data) and (
        model is None or {(len(data), len(row)) for row in data} == {map_shape(model)}
    ):
        return on_the_map([cell for row in data for cell in row], "cell {}".format, model)
    return _listed(list(data), "entry {}".format, None, model, q_table)


def _keyed(keys: list[Any], answers: list[Any], model: Model | None, q_table: bool) -> Entries:
    def place(entry: int) -> str:
        return f"key {keys[entry]!r}"

    if q_table and (numbers := _as_numbers(answers)) is not None and numbers.ndim == 1:
        parts = [key for key in map(observation_in, keys) if isinstance(key, tuple) and key[1:]]
        if len(parts) == len(keys):  # Q[state, action], or Q[row, column, action]
            pairs = [(key[0] if len(key) == 2 else key[:-1], key[-1]) for key in parts]
            return pair_entries(pairs, numbers.tolist(), place, model)
    return _listed(answers, place, keys, model, q_table)


def _has_text(data: Any) -> bool:
    rows = (item if isinstance(item, list | tuple) else [item] for item in data)
    return any(isinstance(cell, str) for row in rows for cell in row)


def _array_entries(array: NDArray[Any], model: Model | None, q_table: bool) -> Entries:
    with np.errstate(all="ignore"):
        array = array.astype(np.float64)
    place = "entry {}".format
    if (
        model is not None
        and (sizes := _observation_sizes(model)) == array.shape[: len(sizes or ())]
    ):
        keys: list[Any] = list(model.distinct_observations)
        array = array[tuple(np.array(keys, np.int64).T)]
        if array.ndim <= 2:
            return Entries(_answers(array), lambda i: f"entry {keys[i]}", keys)
    shape = map_shape(model)
    if shape == array.shape[:2] and array.ndim <= 3:
        return on_the_map(_answers(array.reshape(-1, *array.shape[2:])), place, model)
    if array.ndim == 2 and not q_table:
        whole = (array == np.floor(array)).all() and (array >= 0).all()
        on_a_map = model is None and whole and not (array.sum(axis=1) <= 1).all()
        if array.shape[1] == 1 or on_a_map:
            array = array.ravel()
    if array.ndim <= 2:
        return Entries(_answers(array), place)
    if model is not None:
        raise ValueError(
            f"the array has shape {array.shape}; it must be ({len(model.distinct_observations)},) "
            f"or ({len(model.distinct_observations)}, {model.n_actions})"
        )
    # An array such as Blackjack's, indexed by the parts of the observation.
    indexed = array.shape[:-1] if q_table or sums_to_one(array).all() else array.shape
    keys = list(np.ndindex(indexed))
    answers = _answers(array.reshape(len(keys), *array.shape[len(indexed) :]))
    return Entries(answers, lambda i: f"entry {keys[i]}", keys)


def _answers(array: NDArray[Any]) -> Any:
    return array.tolist() if array.ndim == 1 else array


def _observation_sizes(model: Model) -> tuple[int, ...] | None:
    """The shape of an array that the model's observations index."""
    space = model.observation_space
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        return tuple(space.nvec.tolist())
    if isinstance(space, spaces.Tuple):
        sizes = [int(p.n) for p in space if isinstance(p, spaces.Discrete) and p.start == 0]
        return tuple(sizes) if len(sizes) == len(space) else None
    return None


def _as_numbers(data: Any) -> NDArray[Any] | None:
    """Strings count too, since strict JSON writes "-Infinity". A missing number does not."""
    try:
        array = np.asarray(data)
        return array.astype(np.float64) if array.size and array.dtype.kind in "biufU" else None
    except (ValueError, OverflowError):
        return None


def _listed(
    answers: list[Any],
    place: Callable[[int], str],
    keys: list[Any] | None,
    model: Model | None,
    q_table: bool,
) -> Entries:
    if (array := _as_numbers(answers)) is not None and array.ndim == 2 and array.shape[1] > 1:
        return Entries(array, place, keys)
    plain = []
    for entry, answer in enumerate(answers):
        try:
            plain.append(_plain_answer(answer, model))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"{place(entry)} is {reprlib.repr(answer)}; it must be {_FORMS}"
            ) from error
    if q_table and all(isinstance(row, dict) and row.keys() == plain[0].keys() for row in plain):
        columns: list[Any] = [
            action_in(action, model) for action in with_names_marked(list(plain[0]), model)
        ]
        if columns and None not in columns and len(set(columns)) == len(columns):
            numbers = np.array([[row[action] for action in plain[0]] for row in plain])
            return Entries(numbers, place, keys, columns)
    return Entries(plain, place, keys)


def _plain_answer(answer: Any, model: Model | None) -> Any:
    answer = answer.tolist() if isinstance(answer, np.ndarray | np.generic) else answer
    if isinstance(answer, list | tuple):
        if len(answer) == 1:
            return _plain_answer(answer[0], model)
        answer = dict(enumerate(answer, model.first_action if model else 0))
    if isinstance(answer, Mapping):
        numbers = {a: number_in(n) if isinstance(n, str) else n for a, n in answer.items()}
        return {_plain_action(a): float(n) for a, n in numbers.items()}  # type: ignore[arg-type]
    return _plain_action(answer)


def _plain_action(action: Any) -> Any:
    action = action.item() if isinstance(action, np.generic) else action
    if not isinstance(action, str | int | float | None):
        raise TypeError("not an action")
    return action.strip() if isinstance(action, str) else action


def _names_a_state(record: dict[Any, Any]) -> bool:
    return any(heading(str(name)) in KEY_HEADINGS - {"s"} for name in record)


def _record_entries(records: Any, model: Model | None, q_table: bool) -> Entries:
    """``[{"state": 0, "action": 2}, ...]`` is a table, with a line for each record."""
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) * len(records) > 10 * sum(map(len, records)):
        raise ValueError("the records have different fields; give each the same ones")
    rows = [[str(record.get(name, "")).strip() for name in names] for record in records]
    sheet = Sheet([list(map(str, names)), *rows], list(range(len(rows) + 1)), ";")
    entries = table_entries(sheet, model, q_table)
    return Entries(entries.answers, "entry {}".format, entries.keys, entries.columns)
