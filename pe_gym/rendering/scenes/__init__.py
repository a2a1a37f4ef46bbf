"""The pictures of a model: its map, graph, chart, policy regions or MiniGrid frames."""

from pe_gym.rendering.scenes.choosing import draw, draw_series, drawing_of, kind_of
from pe_gym.rendering.scenes.style import Style

__all__ = ["Style", "draw", "draw_series", "drawing_of", "kind_of"]
