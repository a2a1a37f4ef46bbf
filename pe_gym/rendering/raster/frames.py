"""The ``rgb_array`` and ``human`` render modes of our own envs."""

from functools import lru_cache

import pygame

from pe_gym.model import Model
from pe_gym.rendering.board import Board
from pe_gym.rendering.display import open_window
from pe_gym.rendering.raster.canvas import Pixels, blank, pixels_of, surface_of
from pe_gym.rendering.raster.painting import draw_landmarks
from pe_gym.rendering.raster.tiles import draw_agent

_MARGIN = 12


def frame(model: Model, state: int) -> Pixels:
    """The map with the agent in ``state``, as ``(height, width, 3)``."""
    board = _board_of(model)
    scene = board.backdrop.copy()
    draw_landmarks(scene, board, board.valued)
    cell = board.box_of(int(model.interface.index[state]))
    if cell is not None:
        draw_agent(scene, cell)
    # Video encoders want even sides.
    width, height = ((side + 2 * _MARGIN + 1) // 2 * 2 for side in board.size)
    page = blank((width, height))
    page.blit(scene, (_MARGIN, _MARGIN))
    return pixels_of(page)


class Window:
    """Opens with the first frame that it is given."""

    def __init__(self) -> None:
        self._clock = pygame.time.Clock()
        self._opened = False

    def show(self, frame: Pixels, fps: float) -> None:
        picture = surface_of(frame)
        screen = pygame.display.get_surface() if self._opened else None
        if screen is None or screen.get_size() != picture.get_size():
            screen = open_window(picture.get_size(), remedy='use render_mode="rgb_array"')
            self._opened = True
        screen.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(fps)

    def close(self) -> None:
        if self._opened:
            pygame.display.quit()
            self._opened = False


@lru_cache(maxsize=4)
def _board_of(model: Model) -> Board:
    return Board(model, (768, 512))
