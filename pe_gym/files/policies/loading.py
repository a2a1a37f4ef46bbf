"""``load_policy``: picks the reader for a file, and finds the policy inside it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pe_gym.adapters import as_model
from pe_gym.errors import PolicyError
from pe_gym.files.policies.data import data_entries
from pe_gym.files.policies.entries import Q_ADVICE, policy_of
from pe_gym.files.policies.grids import grid_entries
from pe_gym.files.policies.headers import heading
from pe_gym.files.policies.tables import table_entries
from pe_gym.files.reading import (
    FilePath,
    check_length,
    check_lines,
    decoded,
    parsed_json,
    read_bytes,
    reading,
)
from pe_gym.files.safe_pickles import NPY_MAGIC, load_npy, load_pickle
from pe_gym.files.sheets import Sheet, read_sheet
from pe_gym.files.words import action_in, observation_in, with_names_marked
from pe_gym.limits import MAX_FILE_BYTES
from pe_gym.model import Model
from pe_gym.policy import TimedPolicy

MAX_PARSED_BYTES = MAX_FILE_BYTES // 8
"""Text and pickles become Python objects, which take many times the file's size."""


def load_policy(
    path: FilePath, source: Any = None, *, q_table: bool = False, epsilon: float = 0.0
) -> Any:
    """The policy in a JSON, .npy, CSV, text or pickle file.

    With ``source`` (an env, an id or a ``Model``), names, arrows and the grid's shape are matched
    against it, and errors give the line. ``q_table`` says that the numbers are action values: the
    policy is then ``greedy(q, epsilon=epsilon)``. A pickle never runs code.
    """
    model = None if source is None else as_model(source)
    with reading(path, PolicyError) as file:
        return policy_in(_contents(file, model), model, q_table=q_table, epsilon=epsilon)


def typed_policy(text: str, model: Model) -> Any:
    """One action for every state, or a list of actions, as typed. None if it is neither."""
    (word,) = with_names_marked([text.strip()], model)
    if (action := action_in(word, model)) is not None:
        return dict.fromkeys(model.distinct_observations, action)
    if Path(text).suffix[1:].isalpha() or not (set(text) & set(",[{ ") or text.isdecimal()):
        return None
    with reading("--policy", PolicyError):
        return policy_in(_parsed(text, model), model)


def policy_in(
    contents: Any, model: Model | None, *, q_table: bool = False, epsilon: float = 0.0
) -> Any:
    """The policy in a sheet, or in lists, dicts and arrays."""
    if isinstance(contents, Mapping):
        contents, q_table = _unwrapped(contents, q_table)
    if epsilon and not q_table:
        raise PolicyError(f"epsilon applies only to a Q-table. {Q_ADVICE}")
    if isinstance(contents, Mapping) and contents.keys() == {"actions", "observations"}:
        return _timed(contents["actions"], contents["observations"])
    if isinstance(contents, Sheet):
        drawn = None if q_table else grid_entries(contents, model)
        entries = drawn or table_entries(contents, model, q_table)
    else:
        entries = data_entries(contents, model, q_table)
    return policy_of(entries, model, epsilon if q_table else None)


def _contents(file: Path, model: Model | None) -> Any:
    suffix = file.suffix.lower()
    data = read_bytes(file, MAX_FILE_BYTES if suffix == ".npy" else MAX_PARSED_BYTES)
    if data.startswith(NPY_MAGIC):
        return load_npy(data)
    check_length(len(data), MAX_PARSED_BYTES)
    if data.startswith(b"PK\3\4"):
        raise ValueError(
            "this is a zip archive, as .xlsx, .npz and saved agents are; save the table as CSV or "
            ".npy, or load the agent in a Python file and pass FILE.py:NAME"
        )
    if data.startswith(b"\x80") or suffix in (".pkl", ".pickle"):
        return load_pickle(data)
    text = decoded(data)
    return parsed_json(text) if suffix == ".json" else _parsed(text, model)


def _parsed(text: str, model: Model | None) -> Any:
    if text.lstrip().startswith("{"):
        return parsed_json(text)
    if text.lstrip().startswith("["):
        with suppress(ValueError):  # print(array) has brackets too, but no commas
            return parsed_json(text)
    return read_sheet(check_lines(text), (model and model.action_names) or ())


def _unwrapped(fields: Mapping[Any, Any], q_table: bool) -> tuple[Any, bool]:
    """Looks inside our own results, and the Hugging Face course's ``q-learning.pkl``."""
    named = {heading(key): part for key, part in fields.items() if isinstance(key, str)}
    if "policy" in named and not q_table:
        return named["policy"], False
    if "qtable" in named:
        return named["qtable"], True
    if "q" in named and isinstance(named["q"], list | dict | np.ndarray) and q_table:
        return named["q"], True
    return fields, q_table


def _timed(actions: Any, observations: Any) -> TimedPolicy:
    """What ``solve --horizon`` saves."""
    table = np.asarray(actions)
    if not isinstance(observations, list) or table.shape[1:] != (len(observations),):
        raise ValueError("actions must have a row for each step, with an action an observation")
    if table.dtype.kind != "i":
        raise ValueError("the actions of a policy that depends on the step must be whole numbers")
    keys: Any = tuple(map(observation_in, observations))
    numbered = isinstance(keys[0], int) and keys == tuple(range(keys[0], keys[0] + len(keys)))
    return TimedPolicy(table, range(keys[0], keys[0] + len(keys)) if numbered else keys)
