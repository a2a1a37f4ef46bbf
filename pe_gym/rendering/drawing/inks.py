"""The fixed colours of all pictures."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Colour: TypeAlias = Sequence[int]
"""Red, green, blue and perhaps opacity, each from 0 to 255."""
Pixels: TypeAlias = NDArray[np.uint8]

PAPER = (255, 255, 255)
INK = (28, 32, 40)
FAINT = (96, 104, 116)
RULE = (205, 210, 217)
GROUND = (240, 242, 245)
ACCENT = (213, 94, 0)
BLUE = (0, 114, 178)

DISTINCT = (BLUE, ACCENT, (0, 158, 115), (204, 121, 167), (230, 159, 0), (86, 180, 233), (0, 0, 0))
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""


def ink_on(background: Colour) -> Colour:
    """Dark or white, whichever contrasts more."""
    red, green, blue = background[:3]
    light = 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2
    return INK if light > 0.26 * 255**2.2 else PAPER


def paler(colour: Colour, share: float) -> Colour:
    """With this share of white mixed in."""
    return [round(part + share * (255 - part)) for part in colour]
