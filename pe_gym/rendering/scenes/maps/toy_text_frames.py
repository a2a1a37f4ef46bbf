"""Frames of Gymnasium's toy-text envs with nobody in them. pygame loads with the first.

They are drawn by private envs, so the user's env is never touched and needs no ``render_mode``.
Sizes are read from those envs, because they differ between versions of Gymnasium.
"""

from functools import cache
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, taxi

from pe_gym.rendering.drawing.inks import Pixels


@cache
def lake_frame() -> Pixels:
    """The tiles S, H, G and F, after a spare cell for the agent to stand in."""
    env: Any = FrozenLakeEnv(desc=["FSHGF"], render_mode="rgb_array")
    env.window_surface, env.s, env.lastaction = _surface(env.window_size), 0, None
    return np.array(env.render())


@cache
def cliff_frame() -> Pixels:
    env: Any = CliffWalkingEnv(render_mode="rgb_array")
    env.window_surface, env.s, env.lastaction = _surface(env.window_size), -1, None
    return np.array(env.render())


@cache
def taxi_frame() -> Pixels:
    env: Any = TaxiEnv(render_mode="rgb_array")
    env.window = _surface(taxi.WINDOW_SIZE)
    env.reset(seed=0)
    nothing = _surface((0, 0))
    env.taxi_imgs = env.taxi_full_imgs = [nothing] * 4
    env.passenger_img = env.destination_img = env.house_img = nothing
    first, second = np.array([env.get_surf_loc((0, 0)), env.get_surf_loc((1, 1))])
    pitch = second - first
    left, top = (first + (np.array(env.cell_size) - pitch) / 2).astype(int)
    width, height = (5 * pitch).astype(int)
    return np.array(env.render())[top : top + height, left : left + width]


def _surface(size: tuple[int, int]) -> Any:
    """With a surface already in place, an env leaves the display and the sound card alone."""
    from pygame import Surface

    return Surface(size)
