"""Paints a drawing through any of Matplotlib's renderers, on a figure of its own or on axes."""

import cmath
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image

from pe_gym.arrays import Floats
from pe_gym.rendering.drawing.inks import Colour
from pe_gym.rendering.drawing.shapes import Bitmap, Drawing, PaintedPath

DPI = 100
_Leaf = tuple[Any, complex, complex]
"""A shape or a bitmap, the point x + iy of its origin, and the factor that zooms and turns it."""


def figure_of(drawing: Drawing) -> Figure:
    """A figure that pyplot does not know, with a pixel for each unit of the drawing."""
    width, height = math.ceil(drawing.width), math.ceil(drawing.height)
    # Matplotlib rounds the size in pixels down, and width / DPI may be a little short.
    size = ((width + 1e-6) / DPI, (height + 1e-6) / DPI)
    figure = Figure(size, dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")  # whatever the user's Matplotlib settings say
    artist = _DrawingArtist(drawing)
    to_inches = Affine2D().translate(0, -height).scale(1 / DPI, -1 / DPI)
    artist.set_transform(to_inches + figure.dpi_scale_trans)
    figure.add_artist(artist)
    return figure


def draw_on(ax: Axes, drawing: Drawing) -> None:
    """The axes' data coordinates become the drawing's pixels."""
    ax.add_patch(Rectangle((0, 0), drawing.width, drawing.height, color="white", zorder=0))
    ax.add_artist(_DrawingArtist(drawing))
    ax.set(xlim=(0, drawing.width), ylim=(drawing.height, 0), aspect="equal")
    ax.set_axis_off()


class _DrawingArtist(Artist):
    """One artist for all the shapes, since an artist for each would be many times as slow."""

    def __init__(self, drawing: Drawing) -> None:
        super().__init__()
        self._drawing = drawing

    def draw(self, renderer: Any) -> None:
        if not self.get_visible():
            return
        matrix = self.get_transform().get_matrix()
        for is_shape, run in groupby(
            _flattened(self._drawing), lambda at: type(at[0]) is PaintedPath
        ):
            if is_shape:
                shapes = _Shapes(list(run), matrix, renderer.points_to_pixels(1.0))
                shapes.set(figure=self.figure, clip_box=self.get_clip_box())
                shapes.draw(renderer)
            else:
                for bitmap, corner, zoom in run:
                    self._paint_bitmap(renderer, bitmap, corner, zoom)

    def _paint_bitmap(self, renderer: Any, bitmap: Bitmap, corner: complex, zoom: complex) -> None:
        ends = [(z.real, z.imag) for z in (corner, corner + zoom * complex(*bitmap.size))]
        (left, top), (right, bottom) = self.get_transform().transform(ends).round(3)
        dots = renderer.get_image_magnification()
        size = max(round((right - left) * dots), 1), max(round((top - bottom) * dots), 1)
        image = Image.fromarray(bitmap.pixels[::-1]).resize(size, Image.Resampling.HAMMING)
        pen = renderer.new_gc()
        pen.set_clip_rectangle(self.get_clip_box())
        renderer.draw_image(pen, left, bottom, np.array(image.convert("RGBA")))
        pen.restore()


def _flattened(drawing: Drawing, origin: complex = 0, factor: complex = 1) -> Iterator[_Leaf]:
    for item, corner, zoom, degrees in drawing.items:
        at = origin + factor * complex(*corner)
        scaled = factor * cmath.rect(zoom, math.radians(degrees))
        if type(item) is Drawing:
            yield from _flattened(item, at, scaled)
        else:
            yield item, at, scaled


class _Shapes(Collection):
    """Shapes that the renderer paints in one call, each under its own transform."""

    def __init__(self, leaves: list[_Leaf], matrix: Floats, pixels_per_point: float) -> None:
        shapes, corners, factors = zip(*leaves, strict=True)
        at, by = np.array(corners), np.array(factors)
        rows = [[by.real, -by.imag, at.real], [by.imag, by.real, at.imag]]
        self._each = np.tile(np.eye(3), (len(shapes), 1, 1))
        self._each[:, :2] = np.transpose(rows, (2, 0, 1))
        self._each, self._outlines = matrix @ self._each, [shape.path for shape in shapes]
        thickness = np.array([0 if s.stroke is None else s.thickness for s in shapes])
        super().__init__(
            facecolors=_shares([shape.fill for shape in shapes]),
            edgecolors=_shares([shape.stroke for shape in shapes]),
            linewidths=thickness * abs(by * matrix[0, 0]) / pixels_per_point,
            antialiaseds=True,
            capstyle="round",
            joinstyle="round",
            snap=False,
        )

    def get_paths(self) -> list[Path]:
        return self._outlines

    def get_transforms(self) -> Any:
        return self._each


def _shares(colours: list[Colour | None]) -> Any:
    rows = [(0, 0, 0, 0) if colour is None else (*colour, 255)[:4] for colour in colours]
    return np.array(rows) / 255
