"""Redraws the pictures in docs/images: ``python scripts/figures.py [NAME ...]``.

Names, such as ``taxi``, ``sweeps`` or ``gallery``, limit it to those.
"""

import ast
import os
import re
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pygame
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib import pyplot
from PIL import Image

import pe_gym as pe
from pe_gym.rendering.display import open_window
from pe_gym.rendering.picture import Picture
from pe_gym.rendering.traces import Problem
from pe_gym.rendering.viewer.lesson import Lesson
from pe_gym.rendering.viewer.window import ViewerWindow

DOCS = Path(__file__).parents[1] / "docs"
LAKE = "FrozenLake-v1"
WIDEST = 1200
EXAMPLE = re.compile(
    r"```python\n(.*?)```\s*(?:(?:<img src=\"|!\[.*?\]\()images/(\S+)\.png)?", re.S
)


def solved(source, gamma, **options):
    return pe.render(pe.solve(source, gamma=gamma), **options)


def door_key():
    from minigrid.wrappers import FullyObsWrapper

    return solved(
        pe.from_env(FullyObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")), reset_seed=0), 1
    )


def lake_episodes():
    return pe.compare(gym.make(LAKE), "optimal", gamma=0.99, episodes=10_000, seed=0)


def walks():
    return pe.rollout("pe_gym/RandomWalk-v0", "uniform", episodes=1000, seed=0)


def viewer():
    lesson = Lesson(Problem(LAKE, "uniform", 0.99), "in_place", "forward", 0)
    lesson.selected = 10
    for _ in range(4):
        lesson.step()
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    surface = open_window((1140, 740), remedy="")
    ViewerWindow(lesson, surface)
    return pygame.surfarray.array3d(surface).swapaxes(0, 1)


PICTURES = {
    "values": partial(solved, LAKE, 0.99),
    "action-values": partial(solved, LAKE, 0.99, q=True),
    "occupancy": partial(solved, LAKE, 0.99, occupancy=True),
    "path": lambda: pe.render(LAKE, pe.rollout(LAKE, "optimal", gamma=0.99, episodes=1, seed=3)),
    "cliff": partial(solved, "CliffWalking-v1", 1),
    "taxi": partial(solved, "Taxi-v4", 0.99, panels=[0, 13]),
    "blackjack": partial(solved, "Blackjack-v1", 1),
    "large-lake": lambda: solved(gym.make(LAKE, desc=generate_random_map(100, 0.9, seed=0)), 0.99),
    "graph": partial(solved, "pe_gym/RiverSwim-v0", 1),
    "chart": partial(solved, "pe_gym/Inventory-v0", 0.9),
    "regions": partial(solved, "pe_gym/CarRental-v0", 0.9),
    "minigrid": door_key,
    "viewer": viewer,
    "convergence": lambda: pe.plot_convergence("FrozenLake8x8-v1", "uniform", gamma=0.99),
    "returns": lambda: pe.plot_returns(lake_episodes()),
    "learning": lambda: pe.plot_learning_curves(pe.learning_curves(walks(), gamma=1)),
}


def save(drawn, name):
    """``drawn`` is a picture or pixels; after anything else, the figure is pyplot's current one."""
    if not isinstance(drawn, Picture | np.ndarray) or getattr(drawn, "on_axes", False):
        drawn = Picture(pyplot.gcf())
        drawn.figure.set(dpi=120, layout_engine="constrained")
    image = Image.fromarray(np.asarray(drawn))
    image.thumbnail((WIDEST, 2 * WIDEST), Image.Resampling.BOX)
    path = DOCS / "images" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    # A palette makes the files several times smaller, and looks the same.
    image.quantize(256, Image.Quantize.MEDIANCUT, 1).save(path, optimize=True)
    pyplot.close("all")


def draw_gallery():
    """Runs each example, and saves what its last line gives under the name of the image below."""
    namespace = {}
    for code, name in EXAMPLE.findall((DOCS / "gallery.md").read_text("utf-8")):
        *lines, last = ast.parse(code).body
        exec(ast.unparse(lines if name else [*lines, last]), namespace)
        if name:
            save(eval(ast.unparse(last), namespace), name)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*PICTURES, "sweeps", "gallery"]:
        if name == "gallery":
            draw_gallery()
        elif name == "sweeps":
            path = DOCS / "images" / "sweeps.gif"
            pe.animate(LAKE, "uniform", path, gamma=0.99, order="backward", scale="log")
        else:
            save(PICTURES[name](), name)
