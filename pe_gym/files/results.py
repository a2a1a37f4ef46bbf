"""Values, Q and policy as CSV or JSON. ``load_policy`` reads both back."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from pe_gym.atomic import atomic_path
from pe_gym.files import strict_json
from pe_gym.files.reading import FilePath
from pe_gym.model import Model
from pe_gym.policy import TimedPolicy

if TYPE_CHECKING:
    from pe_gym.exact.result import Evaluation

_FIELDS = ("gamma", "horizon", "method", "sweeps", "start_value", "time_limited_value")
_SOLUTION_FIELDS = (
    "iterations",
    "optimality_gap",
    "best_time_limited_value",
    "threshold_reachable",
    "optimal_actions",
)


def save_result(result: "Evaluation", path: FilePath) -> None:
    """Writes the result of ``evaluate`` or ``solve`` as .csv or .json, by the file's suffix."""
    as_csv = checked_suffix(path) == ".csv"
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        if as_csv:
            _write_csv(result, file)
        else:
            file.write(strict_json.dumps(result_fields(result)) + "\n")


def checked_suffix(path: FilePath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise ValueError(f"cannot write {path}: its name must end in .csv or .json")
    return suffix


def result_fields(result: "Evaluation") -> dict[str, Any]:
    model = result.model
    names = (*_FIELDS, "error_bound", "values", "q")
    planned = [name for name in _SOLUTION_FIELDS if hasattr(result, name)]
    return {
        "name": model.name,
        "time_limit": model.time_limit,
        "action_names": model.action_names,
        **{name: getattr(result, name) for name in (*names, *planned)},
        "policy": _policy_of(result),
        "observations": model.observations,
        "loops": [{"states": loop.states, "total": loop.total} for loop in result.loops],
        "notes": model.notes,
    }


def _policy_of(result: "Evaluation") -> Any:
    model = result.model
    if hasattr(result, "policy"):
        return result.policy
    if result.timed_actions is not None:
        from pe_gym.exact.solution import playable_policy

        timed: TimedPolicy = playable_policy(model, result.timed_actions)
        return timed
    # An observation that no state shows has no rule.
    chances = np.nan_to_num(result.observation_probabilities)
    if isinstance(model.distinct_observations, range):
        return chances
    return dict(zip(model.distinct_observations, chances, strict=True))


def _write_csv(result: "Evaluation", file: TextIO) -> None:
    model, chances = result.model, result.observation_probabilities
    labels = [model.action_name(action) for action in range(model.n_actions)]
    named = ["action_name"] * bool(model.action_names)
    per_action = [f"{kind}_{label}" for kind in "qp" for label in labels]
    writer = csv.writer(file)
    writer.writerow(["observation", "value", "action", *named, *per_action])
    numbers = np.column_stack([result.observation_values, result.observation_q, chances])
    certain = np.count_nonzero(chances, axis=1) == 1
    for position in np.unique(model.observation_index).tolist():
        value, *rest = numbers[position].tolist()
        choice = _choice(model, int(chances[position].argmax()) if certain[position] else None)
        writer.writerow([_as_text(model.distinct_observations[position]), value, *choice, *rest])


def _choice(model: Model, action: int | None) -> list[Any]:
    if action is None:
        return [""] * (1 + bool(model.action_names))
    names = [_as_text(model.action_name(action))] if model.action_names else []
    return [action + model.first_action, *names]


def _as_text(label: Any) -> Any:
    """A spreadsheet would run ``=1+1`` and turn ``1-2`` into a date. An apostrophe stops both."""
    return f"'{label}" if isinstance(label, str) and not label[:1].isalpha() else label
