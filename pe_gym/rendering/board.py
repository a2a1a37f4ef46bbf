"""Where each cell of a model's layout lands in a picture, and the map that lies under the tint."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pygame
from pygame import Rect, Surface

from pe_gym.arrays import Ints
from pe_gym.model import Layout, Model
from pe_gym.rendering.raster.artwork import artwork_for
from pe_gym.rendering.raster.canvas import FAINT, Colour, blank, lettering, surface_of, write
from pe_gym.rendering.raster.tiles import ENDING, FLAT_COLOURS, GROUND
from pe_gym.rendering.readings import acting

MAX_PANELS = 64
_LARGEST_CELL = 160
_SMALLEST_TILE = 12
"""Below this many pixels a cell is one flat colour."""
_SMALL_HOLE = (150, 200, 240)
_GAP = 20


class Board:
    """The panels of a layout, fitted to ``room``. States without a layout are set out in rows."""

    def __init__(
        self, model: Model, room: tuple[int, int], panels: Sequence[int] | None = None
    ) -> None:
        self.model = model
        self.layout = layout = model.layout or _in_rows(len(model.distinct_observations))
        self.panels = _chosen(panels, len(layout.cells))
        self.cells, self.tiles = layout.cells[self.panels], layout.tiles[self.panels]
        self.artwork = artwork_for(model, self.tiles)
        self.valued = (self.cells >= 0) & acting(model)[self.cells] & (self.tiles != "#")
        moves = [*layout.moves, *[None] * model.n_actions][: model.n_actions]
        self.moves = [(move[0], move[1]) if move and any(move) else None for move in moves]

        count, self.rows, self.columns = self.cells.shape
        self._across = count if count <= 3 else math.ceil(math.sqrt(count))
        down = math.ceil(count / self._across)
        labels = max((lettering(str(row), 15).get_width() for row in layout.row_labels), default=-8)
        self._left = min(labels, 120) + 8 + 28 * bool(layout.row_title) + 6 * (count > 1)
        self._top = 30 * bool(layout.panel_titles)
        below = 24 * bool(layout.column_labels) + 26 * bool(layout.column_title)
        width = (room[0] - self._across * (self._left + _GAP) + _GAP) / self._across / self.columns
        height = (room[1] - down * (self._top + below + _GAP // 2)) / down / self.rows
        self._panel_size = self._fitted(width, height)
        self._pitch = (
            self._panel_size[0] + self._left + _GAP,
            self._panel_size[1] + self._top + below + _GAP // 2,
        )
        self.size = (self._across * self._pitch[0] - _GAP, down * self._pitch[1] - _GAP // 2)
        self.cell_size = (self._panel_size[0] // self.columns, self._panel_size[1] // self.rows)
        self.has_tiles = min(self.cell_size) >= _SMALLEST_TILE

    def panel_box(self, panel: int) -> Rect:
        down, across = divmod(panel, self._across)
        corner = (across * self._pitch[0] + self._left, down * self._pitch[1] + self._top)
        return Rect(corner, self._panel_size)

    def cell_box(self, panel: int, row: int, column: int) -> Rect:
        box = self.panel_box(panel)
        # Rounding up makes this the inverse of ``under_pixels``.
        left, right = (-(-box.width * edge // self.columns) for edge in (column, column + 1))
        top, bottom = (-(-box.height * edge // self.rows) for edge in (row, row + 1))
        return Rect(box.left + left, box.top + top, max(right - left, 1), max(bottom - top, 1))

    def box_of(self, position: int) -> Rect | None:
        """The cell of the observation at this position, if it is on the board."""
        places = np.argwhere(self.cells == position).tolist()
        return self.cell_box(*places[0]) if places else None

    def position_at(self, point: tuple[int, int]) -> int | None:
        for panel, cells in enumerate(self.cells):
            box = self.panel_box(panel)
            if box.collidepoint(point):
                rows, columns = self.under_pixels
                position = int(cells[rows[point[1] - box.top, 0], columns[0, point[0] - box.left]])
                return position if position >= 0 else None
        return None

    def valued_cells(self) -> Iterator[tuple[int, Rect]]:
        for panel, row, column in np.argwhere(self.valued).tolist():
            yield int(self.cells[panel, row, column]), self.cell_box(panel, row, column)

    @cached_property
    def under_pixels(self) -> tuple[Ints, ...]:
        """Indexes a panel's ``(rows, columns)`` to give its ``(height, width)``."""
        width, height = self._panel_size
        return np.ix_(
            np.arange(height) * self.rows // height, np.arange(width) * self.columns // width
        )

    @cached_property
    def ground(self) -> Colour:
        """The usual colour under the tint."""
        if not self.has_tiles:
            return GROUND
        tile = self.artwork.tile("F", min(2, self.rows - 1), 0, self.cell_size)
        red, green, blue = pygame.transform.average_color(tile)[:3]
        return red, green, blue

    @cached_property
    def backdrop(self) -> Surface:
        surface = blank(self.size)
        interface = self.model.interface
        ends = (interface.total(interface.terminal) > 0) & interface.everywhere(interface.terminal)
        letters = np.where(np.isin(self.tiles, list(" .")) & ends[self.cells], ENDING, self.tiles)
        # A cell that will hold a number needs a quiet tile; its letter goes on a badge.
        letters[self.valued] = "F"
        drawn = (self.cells >= 0) | ~np.isin(self.tiles, list(" ."))
        for panel in range(len(self.cells)):
            if self.has_tiles:
                for row, column in np.argwhere(drawn[panel]).tolist():
                    letter = str(letters[panel, row, column])
                    tile = self.artwork.tile(letter, row, column, self.cell_size)
                    surface.blit(tile, self.cell_box(panel, row, column))
            else:
                seen = letters[panel][self.under_pixels]
                flat = np.full((*seen.shape, 3), GROUND, np.uint8)
                for letter, colour in (FLAT_COLOURS | {"H": _SMALL_HOLE}).items():
                    flat[seen == letter] = colour
                surface.blit(surface_of(flat), self.panel_box(panel))
            self._label(surface, panel)
        return surface

    def _fitted(self, width: float, height: float) -> tuple[int, int]:
        width, height = min(width, _LARGEST_CELL), min(height, _LARGEST_CELL)
        is_table = self.layout.row_labels or self.layout.column_labels or self.artwork.is_taxi
        width, height = min(width, height * (1.6 if is_table else 1)), min(width, height)
        if height >= 3:
            width, height = int(width), int(height)
        if height >= _SMALLEST_TILE:
            return int(width * self.columns), int(height * self.rows)
        # A long, thin map is stretched until it can be seen.
        return max(round(width * self.columns), 60), max(round(height * self.rows), 60)

    def _label(self, surface: Surface, panel: int) -> None:
        layout, box = self.layout, self.panel_box(panel)
        for title in layout.panel_titles[self.panels[panel] :][:1]:
            size = 18 if box.width < 500 else 22
            write(surface, str(title), (box.centerx, box.top - 16), size, width=box.width)
        step = math.ceil(18 * self.rows / box.height)
        for row, label in list(enumerate(layout.row_labels[: self.rows]))[::step]:
            at = (box.left - 7, self.cell_box(panel, row, 0).centery)
            write(surface, str(label), at, 15, FAINT, anchor="midright", width=120)
        step = math.ceil(28 * self.columns / box.width)
        for column, label in list(enumerate(layout.column_labels[: self.columns]))[::step]:
            at = (self.cell_box(panel, 0, column).centerx, box.bottom + 13)
            write(surface, str(label), at, 15, FAINT, width=step * box.width / self.columns)
        if layout.column_title:
            at = (box.centerx, box.bottom + 14 + 23 * bool(layout.column_labels))
            write(surface, layout.column_title, at, 17, width=box.width)
        if layout.row_title:
            upright = pygame.transform.rotate(lettering(layout.row_title, 17), 90)
            surface.blit(upright, upright.get_rect(midleft=(box.left - self._left, box.centery)))


def _in_rows(count: int) -> Layout:
    columns = count if count <= 10 else 10 * math.ceil(math.sqrt(count) / 10)
    cells = np.arange(math.ceil(count / columns) * columns).reshape(-1, columns)
    return Layout(
        np.where(cells < count, cells, -1),
        np.array("."),
        row_labels=tuple(f"{first} +" for first in cells[:, 0]) if len(cells) > 1 else (),
        column_labels=tuple(map(str, range(columns))),
        column_title="state",
    )


def _chosen(panels: Sequence[int] | None, count: int) -> list[int]:
    chosen = list(range(count)) if panels is None else np.ravel(panels).tolist()
    if not chosen or not all(isinstance(panel, int) and 0 <= panel < count for panel in chosen):
        raise ValueError(f"panels is {panels!r}; it must list numbers from 0 to {count - 1}")
    if len(chosen) > MAX_PANELS:
        raise ValueError(
            f"{len(chosen):,} panels do not fit one picture; choose up to {MAX_PANELS} with panels="
        )
    return chosen
