"""Redraws the pictures in docs/images: ``python scripts/figures.py [FOLDER]``."""

import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pygame
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from PIL import Image

import pe_gym as pe
from pe_gym.rendering.display import open_window
from pe_gym.rendering.picture import Picture
from pe_gym.rendering.plots.figures import private_figure
from pe_gym.rendering.traces import Problem
from pe_gym.rendering.viewer.lesson import Lesson
from pe_gym.rendering.viewer.window import Window
from pe_gym.sampling import learning_curves

LAKE = "FrozenLake-v1"


def newest(name):
    return max(known for known in gym.registry if known.startswith(f"{name}-v"))


def plot(draw, *arguments, **options):
    figure = private_figure()
    draw(*arguments, ax=figure.add_subplot(), **options)
    return Picture(figure)


def viewer():
    lesson = Lesson(Problem(LAKE, "uniform", 0.99), "in_place", "forward", 0)
    lesson.selected = 10
    for _ in range(4):
        lesson.step()
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    surface = open_window((1140, 740), remedy="")
    Window(lesson, surface)
    return pygame.surfarray.array3d(surface).swapaxes(0, 1)


def pictures():
    best = pe.solve(LAKE, gamma=0.99)
    large = gym.make(LAKE, desc=generate_random_map(100, 0.9, seed=0))
    comparison = pe.compare(gym.make(LAKE), best.policy, gamma=0.99, episodes=10_000, seed=0)
    episodes = pe.rollout("pe_gym/RandomWalk-v0", "uniform", episodes=1000, seed=0)
    return {
        "values": pe.render(best),
        "action-values": pe.render(best, q=True),
        "cliff": pe.render(pe.solve(newest("CliffWalking"), gamma=1)),
        "taxi": pe.render(pe.solve(newest("Taxi"), gamma=0.99), panels=[0, 13]),
        "blackjack": pe.render(pe.solve("Blackjack-v1", gamma=1)),
        "large-lake": pe.render(pe.solve(large, gamma=0.99)),
        "viewer": viewer(),
        "convergence": plot(pe.plot_convergence, "FrozenLake8x8-v1", "uniform", gamma=0.99),
        "returns": plot(pe.plot_returns, comparison),
        "learning": plot(pe.plot_learning_curves, learning_curves(episodes, gamma=1)),
    }


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in pictures().items():
        # A palette makes the files several times smaller, and looks the same.
        image = Image.fromarray(np.asarray(picture)).quantize(256, Image.Quantize.MEDIANCUT, 2)
        image.save(folder / f"{name}.png", optimize=True)
    pe.animate(LAKE, "uniform", folder / "sweeps.gif", gamma=0.99, order="backward", scale="log")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images")
