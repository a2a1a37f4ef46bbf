"""The envs registered under ``pe_gym/``, and the classes to build more from."""

import gymnasium as gym
import lazy_loader

# Every ``import pe_gym`` runs this file, so the classes in __init__.pyi load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_EPISODIC = (
    "Corridor",
    "RandomWalk",
    "SlipperyWalk",
    "ShortCorridor",
    "GridWorld",
    "Grid4x4",
    "Grid4x3",
    "WindyGrid",
    "Gambler",
    "DynaMaze",
    "FourRooms",
    "MaximizationBias",
    "DeepSea",
    "RandomTask",
)
_CONTINUING = ("Grid5x5", "TwoState", "RiverSwim", "Forest", "CarRental", "Inventory", "Queue")

# Without a limit, an episode of a continuing task would never be over.
_CONTINUING_STEPS = 100

for _name in (*_EPISODIC, *_CONTINUING):
    gym.register(
        f"pe_gym/{_name}-v0",
        entry_point=f"{__name__}:{_name}",
        max_episode_steps=_CONTINUING_STEPS if _name in _CONTINUING else None,
    )
