"""Text and pixels on pygame surfaces. Nothing here needs a display."""

from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

import matplotlib
import numpy as np
import pygame
from numpy.typing import NDArray
from pygame import Rect, Surface

Colour: TypeAlias = tuple[int, int, int]
Pixels: TypeAlias = NDArray[np.uint8]
Point: TypeAlias = tuple[float, float]

PAPER: Colour = (255, 255, 255)
INK: Colour = (28, 32, 40)
FAINT: Colour = (96, 104, 116)
RULE: Colour = (205, 210, 217)
ACCENT: Colour = (213, 94, 0)

SMALLEST_TEXT = 10
# Matplotlib ships DejaVu, which has the Greek letters and signs that pygame's own font lacks.
_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")


def blank(size: tuple[int, int]) -> Surface:
    surface = Surface(size, depth=32)
    surface.fill(PAPER)
    return surface


def pixels_of(surface: Surface) -> Pixels:
    """``(height, width, 3)``, as Gymnasium's frames are."""
    return np.ascontiguousarray(pygame.surfarray.array3d(surface).swapaxes(0, 1), np.uint8)


def surface_of(pixels: Pixels) -> Surface:
    surface = blank((pixels.shape[1], pixels.shape[0]))
    pygame.surfarray.blit_array(surface, pixels.swapaxes(0, 1))
    return surface


def ink_on(background: Colour) -> Colour:
    """Dark or white, whichever contrasts more."""
    red, green, blue = ((part / 255) ** 2.2 for part in background)
    return INK if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.26 else PAPER


@lru_cache(maxsize=4096)
def lettering(text: str, size: int, colour: Colour = INK, bold: bool = False) -> Surface:
    # Fonts are not kept: closing any toy-text env quits pygame, which invalidates them.
    pygame.font.init()
    font = pygame.font.Font(_FONTS / f"DejaVuSans{'-Bold' * bold}.ttf", size)
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:300])
    return font.render(printable or " ", True, colour)


def size_to_fit(text: str, size: int, width: float, *, bold: bool = False) -> int:
    """The largest size, up to ``size``, at which ``text`` is no wider than ``width``."""
    return min(size, int(100 * width / lettering(text, 100, bold=bold).get_width()))


def write(
    surface: Surface,
    text: str,
    at: Point,
    size: int,
    colour: Colour = INK,
    *,
    anchor: str = "center",
    bold: bool = False,
    width: float | None = None,
) -> Rect:
    """Puts the text's ``anchor`` (a ``Rect`` attribute) ``at`` a point, shrunk or cut to fit."""
    if width is not None and lettering(text, size, colour, bold).get_width() > width:
        size = max(size_to_fit(text, size, width, bold=bold), min(size, SMALLEST_TEXT))
        text = text[:300]
        while len(text) > 2 and lettering(text, size, colour, bold).get_width() > width + 4:
            text = text[: min(len(text) - 2, int(len(text) * 0.9))] + "…"
    letters = lettering(text, size, colour, bold)
    place = letters.get_rect(**{anchor: (round(at[0]), round(at[1]))})
    surface.blit(letters, place)
    return place
