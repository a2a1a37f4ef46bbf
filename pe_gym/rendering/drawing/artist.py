"""Paints a drawing through any of Matplotlib's renderers, on a figure of its own or on axes."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D
from PIL import Image

from pe_gym.arrays import Floats
from pe_gym.rendering.drawing.shapes import Bitmap, Drawing, Shape

DPI = 100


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
        if self.get_visible():
            pen = renderer.new_gc()
            pen.set_clip_rectangle(self.get_clip_box())
            pen.set_snap(False)
            pen.set_capstyle("round")
            _paint(renderer, pen, self._drawing, self.get_transform().get_matrix())
            pen.restore()


def _paint(renderer: Any, pen: Any, drawing: Drawing, outer: Floats) -> None:
    for item, (x, y), zoom, degrees in drawing.items:
        cos, sin = zoom * math.cos(math.radians(degrees)), zoom * math.sin(math.radians(degrees))
        matrix = outer @ np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
        if isinstance(item, Shape):
            _paint_shape(renderer, pen, item, matrix)
        elif isinstance(item, Bitmap):
            _paint_bitmap(renderer, pen, item, matrix)
        else:
            _paint(renderer, pen, item, matrix)


def _paint_shape(renderer: Any, pen: Any, shape: Shape, matrix: Floats) -> None:
    pen.set_linewidth(0)
    if shape.stroke is not None:
        pixels = shape.thickness * math.hypot(*matrix[0, :2])
        pen.set_linewidth(pixels / renderer.points_to_pixels(1.0))
        pen.set_foreground(_shares(shape.stroke))
    fill = None if shape.fill is None else _shares(shape.fill)
    renderer.draw_path(pen, shape.path, Affine2D(matrix), fill)


def _paint_bitmap(renderer: Any, pen: Any, bitmap: Bitmap, matrix: Floats) -> None:
    (left, top), (right, bottom) = Affine2D(matrix).transform([(0, 0), bitmap.size])
    dots = renderer.get_image_magnification()
    size = max(round((right - left) * dots), 1), max(round((top - bottom) * dots), 1)
    image = Image.fromarray(bitmap.pixels[::-1]).resize(size, Image.Resampling.HAMMING)
    renderer.draw_image(pen, round(left, 3), round(bottom, 3), np.array(image.convert("RGBA")))


def _shares(colour: Any) -> tuple[float, ...]:
    return tuple(part / 255 for part in (*colour, 255)[:4])
