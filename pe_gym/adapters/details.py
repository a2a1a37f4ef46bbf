"""What an env says about itself, apart from its dynamics: its name, its map, its actions."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pe_gym.adapters import toy_text
from pe_gym.adapters.old_gym import original_layers
from pe_gym.adapters.wrappers import Env
from pe_gym.model import Layout, Model
from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP

_MOVES = {"left": LEFT, "down": DOWN, "right": RIGHT, "up": UP}
_MOVES |= {"west": LEFT, "south": DOWN, "east": RIGHT, "north": UP}


class Kept(NamedTuple):
    """What the wrappers pass through with its meaning unchanged."""

    actions: bool = True
    observations: bool = True
    rewards: bool = True


def name_of(env: Env) -> str:
    inner = original_layers(env)[-1]
    spec = getattr(inner, "spec", None)
    return str(spec.id) if spec else type(inner).__name__


def described(model: Model, env: Env, kept: Kept) -> Model:
    """``model`` with the env's details. Those of inner layers apply only as far as ``kept``."""
    layers = original_layers(env)
    inner = layers[-1]
    names = declared(layers if kept.actions else layers[:1], "action_names")
    if names is None and kept.actions:
        names = model.action_names or toy_text.ACTION_NAMES.get(toy_text.family_of(inner) or "")
    fitting = isinstance(names, Sequence) and len(names) == model.n_actions
    names = tuple(map(str, names)) if fitting else None

    given = declared(layers if kept.observations else layers[:1], "layout")
    layout = _as_layout(given)
    if layout is not None and layout is not given and not _reads_in_order(layout, model):
        layout = None
    if layout is None and kept.observations:
        layout = model.layout or toy_text.map_of(inner, model)
    if layout is not None and layout.cells.max() >= len(model.distinct_observations):
        layout = None
    if layout is not None and not (kept.actions and len(layout.moves) == model.n_actions):
        moves = tuple(_MOVES.get(name.lower()) for name in names or ())
        layout = dataclasses.replace(layout, moves=moves if any(moves) else ())

    spec = getattr(inner, "spec", None)
    threshold = model.reward_threshold if spec is None else spec.reward_threshold
    return model.replace(
        name=name_of(env) if spec else model.name or name_of(env),
        reward_threshold=threshold if kept.rewards else None,
        action_names=names,
        layout=layout,
    )


def _reads_in_order(grid: Layout, model: Model) -> bool:
    """Numbers fill a grid in reading order. Other observations do only if none is missing."""
    seen = model.distinct_observations
    return isinstance(seen, range) or list(seen) == list(np.ndindex(grid.cells.shape[1:]))


def declared(layers: list[Env], name: str) -> Any:
    """The attribute of the outermost layer that has it."""
    for layer in layers:
        with suppress(NotImplementedError):  # a base class's placeholder
            if (value := getattr(layer, name, None)) is not None:
                return value
    return None


def _as_layout(given: Any) -> Layout | None:
    """Envs use the name ``layout`` for other things too, and those are no fault."""
    if isinstance(given, Layout):
        return given
    if not isinstance(given, list | tuple) or not given:
        return None
    if all(isinstance(row, str) and len(row) == len(given[0]) > 0 for row in given):
        return Layout.grid(given)
    if len(given) == 2 and all(hasattr(side, "__index__") and side > 0 for side in given):
        return Layout.grid(tuple(given))
    return None
