"""The envs registered under ``pe_gym/``, and the classes to build more from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from pe_gym.envs.grid_world import GridWorld
    from pe_gym.envs.table_env import TableEnv

__all__ = ["GridWorld", "TableEnv"]

# Every ``import pe_gym`` runs this file, so it only names the classes. Each loads on first use.
_EPISODIC = {
    "Corridor": "corridors",
    "RandomWalk": "corridors",
    "SlipperyWalk": "corridors",
    "ShortCorridor": "corridors",
    "GridWorld": "grid_world",
    "Grid4x4": "textbook_grids",
    "Grid4x3": "textbook_grids",
    "WindyGrid": "textbook_grids",
    "Gambler": "gambler",
}
_CONTINUING = {
    "Grid5x5": "textbook_grids",
    "TwoState": "chains",
    "RiverSwim": "chains",
    "Forest": "chains",
    "CarRental": "car_rental",
    "Inventory": "operations",
    "Queue": "operations",
}
_HOMES = {"TableEnv": "table_env", **_EPISODIC, **_CONTINUING}

# Without a limit, an episode of a continuing task would never be over.
_CONTINUING_STEPS = 100

for _name in (*_EPISODIC, *_CONTINUING):
    gym.register(
        f"pe_gym/{_name}-v0",
        entry_point=f"{__name__}.{_HOMES[_name]}:{_name}",
        max_episode_steps=_CONTINUING_STEPS if _name in _CONTINUING else None,
    )


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
