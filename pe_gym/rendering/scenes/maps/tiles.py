"""Our own tiles, for maps that bring no artwork."""

from functools import lru_cache

import numpy as np

from pe_gym.rendering.drawing import Box, Drawing
from pe_gym.rendering.drawing.inks import ACCENT, GROUND, INK, RULE, Colour

ENDING = "■"
"""Stands for a terminal state whose own tile is plain."""
FLAT_COLOURS: dict[str, Colour] = {
    "#": (70, 76, 88),
    "C": (112, 78, 54),
    "G": (210, 236, 218),
    ENDING: (196, 201, 209),
}
_GREY = (150, 158, 170)
_UNITS = 256
"""Emblems are drawn on a square of this side."""


def draw_tile(drawing: Drawing, letter: str, cell: Box) -> None:
    drawing.rect(cell.inset(0.5), FLAT_COLOURS.get(letter, GROUND), RULE)
    if letter not in " .F#":
        drawing.stamp(_emblem(letter), cell.centre, cell.side / _UNITS)


@lru_cache(maxsize=64)
def _emblem(letter: str) -> Drawing:
    emblem = Drawing()
    if letter == "G":
        emblem.polygon(np.array([(-30, -76), (68, -40), (-30, -4)]), ACCENT)
        emblem.line([(-36, -76), (-36, 72)], INK, 13)
        emblem.line([(-60, 74), (-10, 74)], INK, 13)
    elif letter == "H":
        emblem.circle((0, 0), 90, INK, _GREY, 12)
    elif letter == "C":
        emblem.text("cliff", (0, 0), 60, (226, 204, 184))
    elif letter == ENDING:
        emblem.text("end", (0, 0), 56, (84, 92, 104))
    else:
        emblem.text(letter, (0, 0), 110, _GREY, bold=True)
    return emblem
