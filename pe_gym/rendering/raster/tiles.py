"""Our own tiles, for maps that bring no artwork."""

from functools import lru_cache

import pygame
from pygame import Rect, Surface

from pe_gym.rendering.raster.canvas import ACCENT, INK, PAPER, RULE, Colour, blank, write

GROUND: Colour = (240, 242, 245)
ENDING = "■"
"""Stands for a terminal state whose own tile is plain."""
FLAT_COLOURS: dict[str, Colour] = {
    "#": (70, 76, 88),
    "C": (112, 78, 54),
    "G": (210, 236, 218),
    ENDING: (196, 201, 209),
}
_SIDE = 256  # drawn large and shrunk, which smooths the edges


@lru_cache(maxsize=256)
def plain_tile(letter: str, size: tuple[int, int]) -> Surface:
    tile = blank(size)
    tile.fill(FLAT_COLOURS.get(letter, GROUND))
    emblem = Surface((_SIDE, _SIDE), pygame.SRCALPHA)
    emblem.fill((*FLAT_COLOURS.get(letter, GROUND), 0))
    if letter == "G":
        pygame.draw.polygon(emblem, ACCENT, [(98, 52), (196, 88), (98, 124)])
        pygame.draw.rect(emblem, INK, (86, 46, 13, 160), border_radius=4)
        pygame.draw.rect(emblem, INK, (62, 196, 62, 13), border_radius=4)
    elif letter == "H":
        pygame.draw.circle(emblem, (150, 158, 170), (128, 128), 96)
        pygame.draw.circle(emblem, INK, (128, 128), 84)
    elif letter == "C":
        write(emblem, "cliff", (128, 128), 60, (226, 204, 184))
    elif letter == ENDING:
        write(emblem, "end", (128, 128), 56, (84, 92, 104))
    elif letter not in " .F#":
        write(emblem, letter, (128, 128), 110, (150, 158, 170), bold=True)
    _stamp(tile, emblem, tile.get_rect())
    pygame.draw.rect(tile, RULE, tile.get_rect(), 1)
    return tile


def draw_agent(surface: Surface, cell: Rect) -> None:
    face = Surface((_SIDE, _SIDE), pygame.SRCALPHA)
    face.fill((*PAPER, 0))
    pygame.draw.circle(face, PAPER, (128, 128), 86)
    pygame.draw.circle(face, ACCENT, (128, 128), 74)
    for x in (102, 154):
        pygame.draw.circle(face, PAPER, (x, 116), 17)
        pygame.draw.circle(face, INK, (x, 118), 8)
    # On a map of tiny cells the agent outgrows its cell, to stay in sight.
    _stamp(surface, face, cell.inflate(max(0, 20 - cell.width), max(0, 20 - cell.height)))


def _stamp(surface: Surface, emblem: Surface, cell: Rect) -> None:
    small = pygame.transform.smoothscale(emblem, (min(cell.size), min(cell.size)))
    surface.blit(small, small.get_rect(center=cell.center))
