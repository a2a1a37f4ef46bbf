"""Paints readings over a board: the tint, the numbers, the policy and the landmarks."""

import numpy as np
import pygame
from pygame import Rect, Surface

from pe_gym.arrays import Floats, Mask
from pe_gym.rendering.board import Board
from pe_gym.rendering.colours import OPACITY, ColourScale, tinted
from pe_gym.rendering.digits import Digits, either
from pe_gym.rendering.raster import marks
from pe_gym.rendering.raster.artwork import TAXI_STANDS
from pe_gym.rendering.raster.canvas import (
    INK,
    PAPER,
    RULE,
    SMALLEST_TEXT,
    Colour,
    ink_on,
    pixels_of,
    size_to_fit,
    surface_of,
    write,
)
from pe_gym.rendering.readings import Readings, offered_actions

MAX_SECTORS = 8
_MAX_BADGES = 40
_STAND_COLOURS = {"R": (204, 60, 50), "G": (70, 160, 70), "Y": (245, 205, 50), "B": (50, 100, 210)}


def paint_values(board: Board, readings: Readings, scale: ColourScale, digits: Digits) -> Surface:
    surface = board.backdrop.copy()
    colours = scale.colours(readings.values)
    if board.has_tiles:
        _fill_cells(surface, board, readings, colours.tolist(), digits)
        if readings.arrows is not None and board.model.n_actions == 2 and not any(board.moves):
            _draw_frontier(surface, board, readings.arrows)
    else:
        pixels = pixels_of(surface)
        for panel, cells in enumerate(board.cells):
            box, valued = board.panel_box(panel), board.valued[panel][board.under_pixels]
            tint = tinted(board.ground, colours[cells[board.under_pixels][valued]])
            pixels[box.top : box.bottom, box.left : box.right][valued] = tint
        surface = surface_of(pixels)
    draw_landmarks(surface, board, board.valued)
    return surface


def paint_q(board: Board, readings: Readings, scale: ColourScale, digits: Digits) -> Surface:
    """A sector for each action, with the values of the policy's actions outlined."""
    assert readings.q is not None
    surface, model = board.backdrop.copy(), board.model
    offered = offered_actions(model)
    colours = tinted(board.ground, scale.colours(readings.q)).tolist()
    width, height = board.cell_size
    wedged = [marks.has_wedge(board.moves, action) for action in range(model.n_actions)]
    labels = {digits(value) for value in q_on_show(board, readings)}
    size = min(height // 8, height * 3 // 4 // model.n_actions) if any(wedged) else height // 4
    size = _size_for(labels, min(size, 18), width * (0.34 if any(wedged) else 0.5), bold=True)
    for position, box in board.valued_cells():
        cell = _inset(box)
        sectors = list(enumerate(marks.sectors(board.moves, cell)))
        sectors = [sector for sector in sectors if offered[position, sector[0]]]
        for action, (outline, _) in sectors:
            pygame.draw.polygon(surface, colours[position][action], outline)
        for action, (outline, at) in sectors:
            pygame.draw.aalines(surface, PAPER, True, outline)
            if size >= SMALLEST_TEXT - 1:
                text = digits(readings.q[position, action])
                text = text if wedged[action] else f"{model.interface.action_name(action)} {text}"
                chosen = readings.arrows is not None and bool(readings.arrows[position, action])
                ink = ink_on(colours[position][action])
                write(surface, text, at, size, ink, bold=chosen, width=cell.width - 4)
                if wedged[action] and len(outline) == 4:  # a half does not point, as a wedge does
                    glyph = marks.arrows(((board.moves[action], 1.0),), height // 4, ink)
                    surface.blit(glyph, glyph.get_rect(midbottom=(at[0], at[1] - size)))
        if readings.arrows is not None and not readings.arrows[position][offered[position]].all():
            for action, (outline, _) in sectors:
                if readings.arrows[position, action]:
                    pygame.draw.polygon(surface, INK, outline, 3)
    draw_landmarks(surface, board, board.valued)
    return surface


def can_show_q(board: Board) -> bool:
    return board.has_tiles and board.model.n_actions <= MAX_SECTORS


def q_on_show(board: Board, readings: Readings) -> Floats:
    assert readings.q is not None
    positions = board.cells[board.valued]
    shown: Floats = readings.q[positions][offered_actions(board.model)[positions]]
    return shown


def draw_landmarks(surface: Surface, board: Board, covered: Mask) -> None:
    """Walls and frames, and a badge for each letter that is ``covered`` or too small to see."""
    lettered = ~np.isin(board.tiles, list(" .F#")) & covered
    if not board.has_tiles:
        lettered = np.isin(board.tiles, ["S", "G"])
    for panel, tiles in enumerate(board.tiles):
        for row, column in board.artwork.fences:
            cell = board.cell_box(panel, row, column)
            wall = Rect(cell.right, cell.top, 0, cell.height).inflate(max(6, cell.width // 12), 0)
            pygame.draw.rect(surface, PAPER, wall.inflate(2, 0))
            pygame.draw.rect(surface, INK, wall)
        if not board.has_tiles:
            pygame.draw.rect(surface, RULE, board.panel_box(panel), 1)
        places = np.argwhere(lettered[panel]).tolist()
        if min(board.cell_size) < 32 and len(places) > _MAX_BADGES:
            continue
        for row, column in places:
            letter, colour = str(tiles[row, column]), PAPER
            cell = board.cell_box(panel, row, column)
            if board.artwork.is_taxi:
                letter = "P" if letter == "S" else "D"
                colour = _STAND_COLOURS.get(TAXI_STANDS.get((row, column), ""), PAPER)
                pygame.draw.rect(surface, colour, cell, 3, border_radius=4)
            marks.draw_badge(surface, letter, cell, colour)


def _fill_cells(
    surface: Surface, board: Board, readings: Readings, colours: list[Colour], digits: Digits
) -> None:
    width, height = board.cell_size
    labels: set[str] = set()
    if height >= 2 * SMALLEST_TEXT:
        labels = {digits(value) for value in readings.values[board.cells[board.valued]]}
    largest = min(round(height * 0.36), max(15, round(height * 0.2)))
    size = _size_for(labels, largest, width * 0.84)
    numbered = size >= SMALLEST_TEXT
    with_policy = readings.arrows is not None and (not numbered or height >= 30)
    seen = tinted(board.ground, np.array(colours, np.uint8)).tolist()
    for position, box in board.valued_cells():
        cell, ink = _inset(box), ink_on(seen[position])
        tint = Surface(cell.size, pygame.SRCALPHA)
        colour = (*colours[position], round(255 * OPACITY))
        pygame.draw.rect(tint, colour, tint.get_rect(), border_radius=height // 16)
        surface.blit(tint, cell)
        above = cell.copy()
        if numbered:
            above.height -= round(size * 1.15 + height * 0.06)
            y = above.bottom + size * 0.5 if with_policy else cell.centery
            write(surface, digits(readings.values[position]), (cell.centerx, y), size, ink)
        if readings.arrows is not None and with_policy:
            _draw_policy(surface, board, readings.arrows[position], above, ink)


def _draw_policy(surface: Surface, board: Board, chances: Floats, area: Rect, ink: Colour) -> None:
    """Arrows for moves, and names for other actions."""
    taken = [(board.moves[action], action) for action in np.flatnonzero(chances > 0).tolist()]
    pointed = tuple((move, round(float(chances[action]), 2)) for move, action in taken if move)
    named = {
        board.model.interface.action_name(action): chances[action]
        for move, action in taken
        if not move
    }
    if pointed:
        side = round(min(area.size) * (0.8 if area.height > 50 else 0.95))
        glyph = marks.arrows(pointed, side, ink)
        surface.blit(glyph, glyph.get_rect(center=(area.centerx, area.centery + area.height // 24)))
    if not named or area.width < 28:
        return
    size = max(SMALLEST_TEXT, min(round(area.height * 0.62), 11 + area.height // 11))
    if pointed:
        initials = " ".join(name[:1] for name in list(named)[:3])
        at = (area.right - 3, area.top + 1)
        write(surface, initials, at, max(SMALLEST_TEXT, size * 3 // 4), ink, anchor="topright")
        return
    text, room = either(named), area.width - (10 if area.width > 48 else 2)
    if min(named.values()) < chances.max():
        text = f"{max(named, key=named.__getitem__)} {chances.max():.0%}"
    elif len(named) > 1 and size_to_fit(text, size, room, bold=True) < SMALLEST_TEXT:
        text = f"1 of {len(named)}"
    at = (area.centerx, area.centery + (area.height // 8 if area.height > 24 else 0))
    write(surface, text, at, size, ink, bold=True, width=room)


def _draw_frontier(surface: Surface, board: Board, chances: Floats) -> None:
    """The line between the regions of two actions, as in the textbook's Blackjack figure."""
    choice, valued = np.sign(chances[:, 1] - chances[:, 0])[board.cells], board.valued
    sideways = (np.diff(choice, axis=2) != 0) & valued[..., 1:] & valued[..., :-1]
    downwards = (np.diff(choice, axis=1) != 0) & valued[:, 1:] & valued[:, :-1]
    for place in np.argwhere(sideways).tolist():
        cell = board.cell_box(*place)
        pygame.draw.rect(surface, INK, (cell.right - 2, cell.top - 2, 4, cell.height + 4))
    for place in np.argwhere(downwards).tolist():
        cell = board.cell_box(*place)
        pygame.draw.rect(surface, INK, (cell.left - 2, cell.bottom - 2, cell.width + 4, 4))


def _size_for(labels: set[str], size: int, width: float, bold: bool = False) -> int:
    """One size for all the numbers of a picture: the widest decides."""
    longest = sorted(labels, key=lambda label: (len(label), label))[-5:]
    return min((size_to_fit(label, size, width, bold=bold) for label in longest), default=0)


def _inset(cell: Rect) -> Rect:
    """The artwork shows in a margin around the tint."""
    margin = 2 * (min(cell.size) // 36)
    return (
        cell.inflate(-margin, -margin) if margin else Rect(cell.topleft, (cell.w - 1, cell.h - 1))
    )
