"""What is known about Gymnasium's toy-text envs: their maps and the names of their actions."""

from typing import Any

import numpy as np

from pe_gym.adapters.wrappers import Env, author_of
from pe_gym.model import Model
from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP, Layout

LAKE = "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv"
CLIFF = "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv"
TAXI = "gymnasium.envs.toy_text.taxi.TaxiEnv"
BLACKJACK = "gymnasium.envs.toy_text.blackjack.BlackjackEnv"

ACTION_NAMES = {
    LAKE: ("left", "down", "right", "up"),
    CLIFF: ("up", "right", "down", "left"),
    TAXI: ("south", "north", "east", "west", "pick up", "drop off"),
    BLACKJACK: ("stick", "hit"),
}
_STANDS = ("red", "green", "yellow", "blue")


def family_of(env: Env) -> str | None:
    """The toy-text class that ``env`` is or extends."""
    names = (f"{cls.__module__}.{cls.__qualname__}" for cls in type(env).__mro__)
    return next((name for name in map(_in_gymnasium, names) if name in ACTION_NAMES), None)


def plays_as(env: Env) -> str | None:
    """The toy-text class whose own ``step`` and ``reset`` the env runs."""
    family = family_of(env)
    authors = {_in_gymnasium(author_of(env, method) or "") for method in ("step", "reset")}
    return family if authors == {family} else None


def _in_gymnasium(name: str) -> str:
    """``gym`` has the same classes."""
    return name.replace("gym.", "gymnasium.", 1) if name.startswith("gym.") else name


def follows_its_table(env: Env) -> bool:
    """Whether ``step()`` is known to do nothing but draw from ``P``."""
    return (
        plays_as(env) in (LAKE, CLIFF, TAXI)
        and not getattr(env, "fickle_passenger", False)
        # A subclass could make any of these a property that does more.
        and not any(hasattr(type(env), name) for name in ("P", "s", "initial_state_distrib"))
    )


def map_of(env: Any, model: Model) -> Layout | None:
    family = family_of(env)
    if family == LAKE:
        # Each letter is one byte, and widening is far quicker than decoding.
        letters = np.asarray(env.desc, "S1").view(np.uint8).astype(np.uint32).view("U1")
        return Layout.grid(letters, (LEFT, DOWN, RIGHT, UP))
    if family == CLIFF:
        tiles = np.where(env._cliff, "C", ".")
        tiles.flat[env.start_state_index], tiles[-1, -1] = "S", "G"
        return Layout.grid(tiles, (UP, RIGHT, DOWN, LEFT))
    if family == BLACKJACK:
        return _blackjack_panels(model)
    return _taxi_panels(env) if family == TAXI else None


def _blackjack_panels(model: Model) -> Layout:
    """As in the textbook. Below 12 no card can bust the player, so it leaves those out."""
    positions = {seen: position for position, seen in enumerate(model.distinct_observations)}
    totals, cards = range(21, 11, -1), range(1, 11)
    cells = [[[positions.get((t, c, ace), -1) for c in cards] for t in totals] for ace in (1, 0)]
    return Layout(
        np.array(cells),
        np.array("."),
        panel_titles=("usable ace", "no usable ace"),
        row_labels=tuple(map(str, totals)),
        column_labels=("A", *map(str, cards[1:])),
        row_title="player sum",
        column_title="dealer showing",
    )


def _taxi_panels(env: Any) -> Layout:
    """One panel for each errand: where the passenger is, and where they are going."""
    places = (*(f"at {stand}" for stand in _STANDS), "in taxi")
    errands = [(at, to) for at in range(len(places)) for to in range(len(_STANDS)) if at != to]
    rows, columns = np.indices((5, 5))
    cells = np.array([((rows * 5 + columns) * 5 + at) * 4 + to for at, to in errands])
    tiles = np.full(cells.shape, ".")
    for panel, (at, to) in zip(tiles, errands, strict=True):
        panel[tuple(env.locs[to])] = "G"
        if at < len(_STANDS):
            panel[tuple(env.locs[at])] = "S"
    titles = tuple(f"{places[at]}, to {_STANDS[to]}" for at, to in errands)
    return Layout(cells, tiles, (DOWN, UP, RIGHT, LEFT, None, None), titles)
