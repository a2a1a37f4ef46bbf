"""From values to colours, and the colour bar that explains them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pygame
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from pygame import Rect, Surface

from pe_gym.arrays import Floats
from pe_gym.rendering.digits import brief
from pe_gym.rendering.raster.canvas import FAINT, INK, Colour, Pixels, surface_of, write

SCALES = ("auto", "linear", "log")
BAR_WIDTH = 118
"""With its labels."""
OPACITY = 0.84

# Both are safe for colour-blind readers. Magma has no blue or green, so ice, water and grass
# never pass for values.
_SEQUENTIAL = ("magma", 0.2, 0.93)
_DIVERGING = ("PuOr_r", 0.1, 0.9)
_UNBOUNDED: dict[float, Colour] = {
    -math.inf: (0, 0, 0),
    math.inf: (120, 225, 200),
    math.nan: (165, 165, 165),
}


@dataclass(frozen=True)
class ColourScale:
    low: float
    high: float
    floor: float | None
    """On a log scale, the magnitude below which it turns linear, so that zero has a place."""
    palette: tuple[str, float, float]
    """A Matplotlib colour map, and the part of it that is used."""
    unbounded: tuple[float, ...]
    """Those of -inf, inf and NaN that occur."""
    in_use: bool = True
    """False if no value is finite, so that the bar would explain nothing."""

    @classmethod
    def spanning(
        cls,
        values: Floats,
        *,
        noise: float = 0.0,
        scale: str = "auto",
        limits: tuple[float, float] | None = None,
    ) -> Self:
        if scale not in SCALES:
            raise ValueError(f"scale is {scale!r}; it must be 'auto', 'linear' or 'log'")
        finite = values[np.isfinite(values)]
        finite = np.where(np.abs(finite) > noise, finite, 0) if finite.size else np.zeros(1)
        low, high = _checked(limits) if limits is not None else (finite.min(), finite.max())
        sizes = np.abs(finite[finite != 0])
        crowded = sizes.size > 0 and np.median(sizes) < 0.02 * sizes.max() and not low < 0 < high
        floor = None
        if sizes.size and (scale == "log" or (scale == "auto" and crowded and limits is None)):
            floor = float(sizes.min())
        # Values well on both sides of zero, such as errors, are read by their sign.
        signed = low < 0 < high and min(-low, high) > 0.2 * max(-low, high)
        if signed and limits is None:
            low, high = min(low, -high), max(high, -low)
        if high - low <= max(2 * noise, 1e-12 * abs(high)) and limits is None:
            low, high = (min(low, 0), max(high, 0)) if high else (0, 1)
        palette = _DIVERGING if signed and low == -high else _SEQUENTIAL
        found = tuple(value for value in _UNBOUNDED if _equal(values, value).any())
        in_use = limits is not None or bool(np.isfinite(values).any())
        return cls(float(low), float(high), floor, palette, found, in_use)

    def position(self, values: Any) -> Floats:
        """0 at the foot of the bar and 1 at its head."""
        low, high = self._stretched(self.low), self._stretched(self.high)
        share: Floats = (self._stretched(np.clip(values, self.low, self.high)) - low) / (high - low)
        return share

    def colours(self, values: Floats) -> Pixels:
        colours = self._along(np.nan_to_num(self.position(values)))
        for value, colour in _UNBOUNDED.items():
            colours[_equal(values, value)] = colour
        return colours

    def ticks(self) -> list[float]:
        marks = list(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
        if self.floor is not None and max(-self.low, self.high) > 30 * self.floor:
            first = math.ceil(math.log10(self.floor) + 0.3 * (self.low <= 0 <= self.high))
            last = math.floor(math.log10(max(-self.low, self.high)) + 1e-9)
            powers = [10.0**power for power in range(last, first - 1, -1 - (last - first) // 8)]
            if last - first < 2:
                powers = [
                    step * 10.0**power for power in range(first - 1, last + 1) for step in (1, 2, 5)
                ]
            marks = [0, *powers, *(-power for power in powers)]
        low, high = self.low - 1e-12 * abs(self.low), self.high + 1e-12 * abs(self.high)
        return sorted(mark for mark in marks if low <= mark <= high)

    def draw_bar(self, surface: Surface, area: Rect, ground: Colour) -> None:
        """In the colours that the tint takes over the ``ground``."""
        keys = 30 * len(self.unbounded)
        if self.in_use:
            self._draw_ramp(surface, Rect(area.topleft, (area.width, area.height - keys)), ground)
        for index, value in enumerate(self.unbounded):
            key = Rect(area.left, area.bottom - keys + 30 * index + 10, 22, 20)
            surface.fill(tinted(ground, self.colours(np.array([value])))[0].tolist(), key)
            write(surface, brief(value), (key.right + 9, key.centery), 17, anchor="midleft")

    def _draw_ramp(self, surface: Surface, area: Rect, ground: Colour) -> None:
        bar = Rect(area.left, area.top, 22, area.height - 24 * (self.floor is not None))
        ramp = self._along(np.linspace(1, 0, bar.height))
        surface.blit(surface_of(np.tile(tinted(ground, ramp)[:, None], (1, bar.width, 1))), bar)
        pygame.draw.rect(surface, FAINT, bar, 1)
        ticks = self.ticks()
        figures = next(
            (n for n in range(3, 12) if len({brief(t, n) for t in ticks}) == len(ticks)), 3
        )
        room, previous = area.width - 32, math.inf
        for tick in ticks:
            y = bar.bottom - 1 - float(self.position(tick)) * (bar.height - 1)
            if previous - y >= 24:
                pygame.draw.line(surface, INK, (bar.right, y), (bar.right + 4, y))
                label = brief(tick, figures + 1)
                write(surface, label, (bar.right + 9, y), 17, anchor="midleft", width=room)
                previous = y
        if self.floor is not None:
            write(surface, "log scale", (bar.left, bar.bottom + 9), 15, FAINT, anchor="topleft")

    def _along(self, positions: Floats) -> Pixels:
        name, first, last = self.palette
        colours = colormaps[name](first + positions * (last - first), bytes=True)
        return np.array(colours, np.uint8)[..., :3]

    def _stretched(self, values: Any) -> Any:
        if self.floor is None:
            return values / 2  # so that the widest range of floats has a finite width
        return np.sign(values) * (np.log(np.abs(values) + self.floor) - math.log(self.floor))


def tinted(ground: Colour, colours: Pixels) -> Pixels:
    return np.array(np.round(OPACITY * colours + (1 - OPACITY) * np.array(ground)), np.uint8)


def _equal(values: Floats, value: float) -> Any:
    return np.isnan(values) if math.isnan(value) else values == value


def _checked(limits: Any) -> tuple[float, float]:
    if np.shape(limits) == (2,) and -math.inf < limits[0] < limits[1] < math.inf:
        return limits[0], limits[1]
    raise ValueError(f"limits is {limits!r}; it must be two finite numbers, (low, high)")
