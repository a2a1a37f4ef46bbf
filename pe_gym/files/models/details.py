"""The fields of a model file other than its table, out and in."""

import dataclasses
import json
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pe_gym.errors import ModelError
from pe_gym.files.models.spaces import space_fields, space_from
from pe_gym.model import Clock, Layout, Model, Poses, native_observation, observation_key
from pe_gym.results import strict_json


def detail_fields(model: Model) -> dict[str, Any]:
    start, layout = model.start, model.layout
    fields: dict[str, Any] = {name: getattr(model, name, None) for name in _READERS}
    if isinstance(model.actions, range):
        fields["first_action"], fields["actions"] = model.actions.start, None
    fields["action_space"] = space_fields(model.action_space)
    fields["states_have_names"] = model.states_have_names or None
    fields["clock"] = model.clock and model.clock._asdict()
    fields["start"] = None if start is None else {s: start[s] for s in np.flatnonzero(start)}
    fields["observations"] = _observation_fields(model)
    fields["observation_space"] = space_fields(model.observation_space)
    if layout is not None:
        fields["layout"] = {f.name: getattr(layout, f.name) for f in dataclasses.fields(layout)}
        fields["layout"]["tiles"] = [list(map("".join, panel)) for panel in layout.tiles.tolist()]
    return {
        name: value for name, value in fields.items() if value is not None and not _is_empty(value)
    }


def _is_empty(value: Any) -> bool:
    return isinstance(value, tuple) and not value


def with_details(model: Model, fields: dict[str, Any]) -> Model:
    details = {}
    for name, value in fields.items():
        if name not in _READERS:
            raise ValueError(
                f"a model has no field {name!r}; its details are {', '.join(_READERS)}"
            )
        read, form = _READERS[name]
        try:
            if value is not None:
                details[name] = read(value)
        # Gymnasium's spaces check their arguments with assert.
        except (TypeError, ValueError, OverflowError, LookupError, AssertionError) as error:
            raise ValueError(f"{name} is {reprlib.repr(value)}; it must be {form}") from error
    if isinstance(first := details.get("observations"), int):
        details["observations"] = range(first, first + model.n_states)
    if (first := details.pop("first_action", 0)) and "actions" not in details:
        details["actions"] = range(first, first + model.n_actions)
    # A start counts states by their place in P, unless P itself is keyed by name.
    start, named = details.pop("start", None), model.states_have_names
    if isinstance(start, dict) and not named:
        start = {int(state) if state.isdecimal() else state: p for state, p in start.items()}
    model = model.replace(start=start).replace(**details)
    _check_agreement(model)
    return model


def _observation_fields(model: Model) -> Any:
    if isinstance(model.observations, range) and model.observations.step == 1:
        return {"first": model.observations.start} if model.observations.start else None
    try:
        if observation_key(json.loads(strict_json.dumps(model.observations))) == tuple(
            model.observations
        ):
            return list(model.observations)
    except TypeError:
        pass
    raise ModelError(
        f"observations such as {reprlib.repr(model.observations[0])} cannot be kept exactly in "
        "JSON; they must be finite numbers, strings, or tuples of these"
    )


def _check_agreement(model: Model) -> None:
    space = model.observation_space
    if isinstance(space, spaces.Discrete):
        if not model.interface.states_are_observations:
            for observation in set(model.observations):
                model.interface.position_of(observation)
    elif space is not None:
        try:
            fits = all(native_observation(key, space) in space for key in set(model.observations))
        except (TypeError, ValueError, OverflowError, LookupError):
            fits = False
        if not fits:
            raise ValueError(f"the observations do not all lie in observation_space, {space}")
    if model.layout is not None and len(model.layout.moves) not in (0, model.n_actions):
        raise ValueError(f"the layout must have one move for each of {model.n_actions} actions")


def _only(*kinds: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if type(value) not in kinds or (type(value) is int and abs(value) >= 2**62):
            raise TypeError(value)
        return value

    return read


_text, _whole, _list = _only(str), _only(int), _only(list)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, _list(value)))


def _start(value: Any) -> Any:
    if isinstance(value, dict):
        return {state: float(chance) for state, chance in value.items()}
    return _only(int, str, list)(value)


def _observations(value: Any) -> Any:
    return _whole(value["first"]) if isinstance(value, dict) else _list(value)


def _layout(value: Any) -> Layout:
    if isinstance(value, list):
        return Layout.grid(_texts(value))
    fields = dict(_only(dict)(value))
    cells = np.array(fields.pop("cells"), ndmin=3)
    tiles = np.array([[list(row) for row in _texts(panel)] for panel in fields.pop("tiles")])
    moves = [move and (_whole(move[0]), _whole(move[1])) for move in fields.pop("moves", ())]
    wind = tuple(map(_whole, fields.pop("wind", ())))
    labels: Any = {k: _texts(v) if k in _LAYOUT_LISTS else _text(v) for k, v in fields.items()}
    layout = Layout(cells, tiles, tuple(move or None for move in moves), wind=wind, **labels)
    counts = (layout.panel_titles, layout.row_labels, layout.column_labels)
    if any(len(names) not in (0, side) for names, side in zip(counts, cells.shape, strict=True)):
        raise ValueError("its labels do not match its cells")
    return layout


def _array(kind: type) -> Callable[[Any], Any]:
    return lambda value: np.array(_list(value), kind)


def _clock(value: Any) -> Clock:
    return Clock(_array(np.int64)(value["entries"]), _array(np.float64)(value["rewards"]))


def _poses(value: Any) -> Poses:
    return Poses(**_only(dict)(value) | {"stage_names": _texts(value["stage_names"])})


_LAYOUT_LISTS = ("panel_titles", "row_labels", "column_labels")
_SPACE = 'as in {"type": "Discrete", "n": 16, "start": 0}'
_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "name": (_text, "text"),
    "start": (_start, "a state, or an object from state to probability"),
    "time_limit": (_whole, "a whole number"),
    "reward_threshold": (lambda value: float(_only(int, float, str)(value)), "a number"),
    "first_action": (_whole, "a whole number"),
    "actions": (_list, "a list with the env's form of each action"),
    "action_space": (space_from, _SPACE),
    "action_masks": (_array(bool), "a row of truth values for each state"),
    "action_names": (_texts, "a list of names"),
    "observations": (_observations, "a list with the observation of each state"),
    "observation_space": (space_from, _SPACE),
    "states_have_names": (_only(bool), "true or false"),
    "layout": (_layout, "a list of rows of letters, or as save_model writes it"),
    "poses": (_poses, "as save_model writes it"),
    "clock": (_clock, "an object with entries, and a row of rewards for each step"),
    "reward_variances": (_array(np.float64), "a number for each outcome"),
    "notes": (_texts, "a list of sentences"),
}
