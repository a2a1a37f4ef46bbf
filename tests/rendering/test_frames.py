import gymnasium as gym
import numpy as np
import pygame

import pe_gym  # noqa: F401  (registers the envs)
from pe_gym.rendering.drawing.inks import ACCENT


def agent_column(frame):
    """Looked for low in the cells, beneath the goal's flag of the same colour."""
    row = frame[len(frame) * 5 // 8].astype(int)
    return np.flatnonzero(np.abs(row - ACCENT).max(axis=1) < 5).mean()


def test_the_agent_moves_one_cell_along_the_corridor():
    env = gym.make("pe_gym/Corridor-v0", render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(1)
    after = env.render()
    assert after.dtype == np.uint8 and after.shape == before.shape
    side = after.shape[0] - 24
    assert abs(agent_column(after) - agent_column(before) - side) < 1


def test_human_mode_shows_the_same_frame_in_a_window_that_closes():
    shown, drawn = (gym.make("pe_gym/Corridor-v0", render_mode=m) for m in ("human", "rgb_array"))
    shown.reset(seed=0)
    drawn.reset(seed=0)
    assert (
        pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1) == drawn.render()
    ).all()
    shown.close()
    assert not pygame.display.get_init()
