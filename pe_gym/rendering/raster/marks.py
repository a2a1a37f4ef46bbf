"""What is drawn inside one cell: arrows, badges and the sectors that hold action values."""

from collections.abc import Sequence
from functools import lru_cache

import pygame
from pygame import Rect, Surface, Vector2

from pe_gym.model.layout import DOWN, LEFT, RIGHT, UP, Move
from pe_gym.rendering.raster.canvas import INK, PAPER, Colour, Point, ink_on, write

_OVERSAMPLING = 4


@lru_cache(maxsize=1024)
def arrows(chances: tuple[tuple[Move, float], ...], side: int, colour: Colour) -> Surface:
    """Arrows from the middle of a square. The likelier a move, the larger its arrow."""
    large = side * _OVERSAMPLING
    glyph = Surface((large, large), pygame.SRCALPHA)
    glyph.fill((*colour, 0))
    for (down, right), chance in chances:
        along = Vector2(right, down).normalize()
        across, tail = along.rotate(90), Vector2(large / 2, large / 2)
        scale = max(chance**0.36, 0.2)
        length = large / 2 * scale
        if len(chances) == 1:  # alone, it has the whole square
            length *= 1.55
            tail, scale = tail - along * length / 2, scale * 1.3
        head, shaft = 0.22 * large * scale, 0.042 * large * scale
        neck = length - head
        half = [(-shaft, shaft), (neck, shaft), (neck, 0.68 * head)]
        outline = [*half, (length, 0), *((x, -y) for x, y in reversed(half))]
        pygame.draw.polygon(glyph, colour, [tail + along * x + across * y for x, y in outline])
    return pygame.transform.smoothscale(glyph, (side, side))


def draw_badge(surface: Surface, letter: str, cell: Rect, colour: Colour = PAPER) -> None:
    """In the cell's corner; on a map of tiny cells, over the cell and larger than it."""
    side = max(16, round(min(cell.size) * 0.2))
    badge = Rect(0, 0, side, side)
    if min(cell.size) >= 64:
        badge.topleft = (cell.left + side // 5, cell.top + side // 5)
    elif min(cell.size) >= 32:
        badge.center = (cell.left + 2, cell.top + 2)
    else:
        badge.center = cell.center
    badge.clamp_ip(surface.get_rect())
    pygame.draw.rect(surface, colour, badge, border_radius=side // 4)
    pygame.draw.rect(surface, INK, badge, 1, border_radius=side // 4)
    write(surface, letter, badge.center, round(side * 0.7), ink_on(colour), bold=True)


def has_wedge(moves: Sequence[Move | None], action: int) -> bool:
    return moves[action] in (LEFT, DOWN, RIGHT, UP) and moves.count(moves[action]) == 1


def sectors(moves: Sequence[Move | None], cell: Rect) -> list[tuple[list[Point], Point]]:
    """Each action's outline and label point: a wedge for a move, else a band below the wedges."""
    wedged = [has_wedge(moves, action) for action in range(len(moves))]
    bands = wedged.count(False)
    band = cell.height / (bands + 4.5 * any(wedged))
    width, height = cell.width, cell.height - bands * band
    x, y, top = cell.centerx, cell.top + height / 2, cell.top + height
    in_line = all(move[0] == 0 for move, wedge in zip(moves, wedged, strict=True) if move and wedge)
    found: list[tuple[list[Point], Point]] = []
    for move, wedge in zip(moves, wedged, strict=True):
        if move and wedge:
            down, right = move
            corners = [(right or side, down or side) for side in (-1, 1)]
            # A corridor has no use for the upper and lower wedges, so its two take half each.
            inner = [(0, 1), (0, -1)] if in_line else [(0, 0)]
            outline = [(x + i * width / 2, y + j * height / 2) for i, j in (*corners, *inner)]
            reach = 0.25 if in_line else 0.295
            found.append((outline, (x + right * reach * width, y + down * 0.37 * height)))
        else:
            left, far, foot = cell.left, cell.right, top + band
            found.append(
                ([(left, top), (far, top), (far, foot), (left, foot)], (x, top + band / 2))
            )
            top = foot
    return found
