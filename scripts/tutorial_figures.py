"""Redraws the tutorial's own pictures: ``python scripts/tutorial_figures.py [FOLDER]``."""

import sys
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import pe_gym as pe

GAP = 30


def tiled(rows):
    """Rows of pictures, on white."""
    images = [[Image.fromarray(np.asarray(picture)) for picture in row] for row in rows]
    width, height = np.max([image.size for row in images for image in row], axis=0) + GAP
    sheet = Image.new("RGB", (width * len(images[0]), height * len(images)), "white")
    for down, row in enumerate(images):
        for across, image in enumerate(row):
            sheet.paste(image, (across * width, down * height))
    return sheet


def corridor():
    env = gym.make("pe_gym/Corridor-v0")
    return [
        [
            pe.render(env, sweep.values, title=f"{order}, sweep {sweep.number}", limits=(-3, 0))
            for sweep in islice(pe.sweeps(env, [1, 1, 1, 1], gamma=0.9, order=order), 3)
        ]
        for order in ("forward", "backward")
    ]


def improvement():
    env = gym.make("pe_gym/Grid4x3-v0")
    uniform = pe.evaluate(env, "uniform", gamma=0.9)
    improved = pe.evaluate(env, pe.greedy(uniform.q), gamma=0.9)
    stages = {"uniform": uniform, "improved once": improved, "optimal": pe.solve(env, gamma=0.9)}
    return [[pe.render(env, result, title=name, limits=(-1, 1)) for name, result in stages.items()]]


def loop():
    result = pe.evaluate("pe_gym/Corridor-v0", [0, 1, 1, 1], gamma=1)
    return [[pe.render(result, title="Left in the first cell, then right")]]


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (corridor, loop, improvement):
        tiled(draw()).save(folder / f"tutorial-{draw.__name__}.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images")
