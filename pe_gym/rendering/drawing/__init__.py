"""Shapes and text in pixel coordinates, which Matplotlib paints as pixels or as vectors."""

from pe_gym.rendering.drawing.geometry import Box, Places, Point
from pe_gym.rendering.drawing.lettering import size_to_fit, text_width
from pe_gym.rendering.drawing.shapes import Drawing

__all__ = ["Box", "Drawing", "Places", "Point", "size_to_fit", "text_width"]
