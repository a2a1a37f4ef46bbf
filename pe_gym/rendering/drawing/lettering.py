"""Text as outlines, so that it scales with the drawing and looks the same in every format."""

import warnings
from functools import lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

SMALLEST_TEXT = 10
CAP_HEIGHT = 0.73
"""Of digits and capitals, as a share of the size."""
_LONGEST = 300


@lru_cache(maxsize=8192)
def outline(text: str, bold: bool = False) -> tuple[Path, float]:
    """At size 1, with the baseline's left end at the origin and y pointing down; and its width."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:_LONGEST])
    if not printable.strip():
        return Path(np.zeros((1, 2))), 0.0
    # Matplotlib ships DejaVu, which has the Greek letters and signs that captions use.
    font = FontProperties(family=["DejaVu Sans"], weight="bold" if bold else "normal")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a letter that it lacks
        vertices, codes = text_to_path.get_text_path(font, printable)
    points = np.reshape(vertices, (-1, 2)) * (1, -1) / text_to_path.FONT_SCALE
    inked = points[np.asarray(codes) != Path.CLOSEPOLY, 0]
    if not inked.size:
        return Path(np.zeros((1, 2))), 0.0
    return Path(points - (inked.min(), 0), codes), float(np.ptp(inked))


def text_width(text: str, size: float, bold: bool = False) -> float:
    return size * outline(text, bold)[1]


def size_to_fit(text: str, size: float, width: float, bold: bool = False) -> float:
    """The largest size, up to ``size``, at which ``text`` is no wider than ``width``."""
    return min(size, width / (text_width(text, 1, bold) or 1e-9))


def fitted(text: str, size: float, width: float, bold: bool = False) -> tuple[str, float]:
    """Shrinks text to a width, and cuts it where it would become too small to read."""
    size = max(size_to_fit(text, size, width, bold), min(size, SMALLEST_TEXT))
    text = text[:_LONGEST]
    while len(text) > 2 and text_width(text, size, bold) > width + 4:
        text = text[: min(len(text) - 2, int(len(text) * 0.9))] + "…"
    return text, size
