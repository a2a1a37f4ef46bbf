"""What an env says about itself, apart from its dynamics: its name, its map, its actions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from pe_gym.adapters import toy_text
from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.model import Layout, Model
from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP

_MOVES = {"left": LEFT, "down": DOWN, "right": RIGHT, "up": UP}
_MOVES |= {"west": LEFT, "south": DOWN, "east": RIGHT, "north": UP}


def name_of(env: Env) -> str:
    spec = env.unwrapped.spec
    return spec.id if spec else type(env.unwrapped).__name__


def described(model: Model, env: Env, *, same_actions: bool, same_observations: bool) -> Model:
    """``model`` with the env's details.

    The flags say that the wrappers keep the meaning of the inner env's actions and observations.
    Where they do not, only the outermost layer's own names and map apply.
    """
    layers, inner = layers_of(env), env.unwrapped
    names = _declared(layers if same_actions else layers[:1], "action_names")
    if names is None and same_actions:
        names = model.action_names or toy_text.ACTION_NAMES.get(toy_text.family_of(inner) or "")
    fitting = isinstance(names, Sequence) and len(names) == model.n_actions
    names = tuple(map(str, names)) if fitting else None

    layout = _as_layout(_declared(layers if same_observations else layers[:1], "layout"))
    if layout is None and same_observations:
        layout = model.layout or toy_text.map_of(inner)
    if layout is not None and layout.cells.max() >= len(model.distinct_observations):
        layout = None
    if layout is not None and not (same_actions and len(layout.moves) == model.n_actions):
        moves = tuple(_MOVES.get(name.lower()) for name in names or ())
        layout = dataclasses.replace(layout, moves=moves if any(moves) else ())

    spec = inner.spec
    return model.replace(
        name=name_of(env) if spec else model.name or name_of(env),
        reward_threshold=spec.reward_threshold if spec else model.reward_threshold,
        action_names=names,
        layout=layout,
    )


def _declared(layers: list[Env], name: str) -> Any:
    found = (getattr(layer, name, None) for layer in layers)
    return next((value for value in found if value is not None), None)


def _as_layout(declared: Any) -> Layout | None:
    """Envs use the name ``layout`` for other things too, and those are no fault."""
    if isinstance(declared, Layout):
        return declared
    if not isinstance(declared, list | tuple) or not declared:
        return None
    if all(isinstance(row, str) and len(row) == len(declared[0]) > 0 for row in declared):
        return Layout.grid(declared)
    if len(declared) == 2 and all(hasattr(side, "__index__") and side > 0 for side in declared):
        return Layout.grid(tuple(declared))
    return None
