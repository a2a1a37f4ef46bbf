"""Draws a lesson: the board on the left, a backup on the right and the keys below."""

from collections.abc import Sequence

import numpy as np
import pygame
from pygame import Rect, Surface

from pe_gym.rendering.board import Board
from pe_gym.rendering.colours import BAR_WIDTH, ColourScale
from pe_gym.rendering.digits import Digits, brief
from pe_gym.rendering.raster.canvas import ACCENT, FAINT, INK, PAPER, RULE, ink_on, lettering, write
from pe_gym.rendering.raster.painting import can_show_q, paint_q, paint_values, q_on_show
from pe_gym.rendering.raster.tiles import GROUND, draw_agent
from pe_gym.rendering.traces import method_name
from pe_gym.rendering.viewer.backup_diagram import draw_backup
from pe_gym.rendering.viewer.lesson import Lesson
from pe_gym.results import rounded_up

SMALLEST = (960, 600)
_MARGIN, _HEAD, _KEY_ROW, _BACKUP_WIDTH = 20, 116, 27, 400


class Screen:
    def __init__(self, lesson: Lesson, keys: Sequence[tuple[str, str]]) -> None:
        self.lesson, self._keys = lesson, keys
        self.showing_q = False
        self._boards: dict[tuple[tuple[int, int], int], Board] = {}
        layout = lesson.model.layout
        self._cells = None if layout is None or len(layout.cells) == 1 else layout.cells

    def position_at(self, point: tuple[int, int]) -> int | None:
        return self.board.position_at((point[0] - _MARGIN, point[1] - _HEAD))

    def box_of(self, position: int) -> Rect | None:
        box = self.board.box_of(position)
        return box and box.move(_MARGIN, _HEAD)

    def toggle_q(self) -> None:
        self.showing_q = not self.showing_q and can_show_q(self.board)
        if not can_show_q(self.board):
            self.lesson.message = "The cells are too small for a value for each action."

    def next_panel(self) -> None:
        """Selects a cell of the next panel, which brings that panel into view."""
        if self._cells is not None:
            later = np.roll(self._cells, -1 - self.board.panels[0], axis=0).ravel()
            self.lesson.selected = int(later[(later >= 0) & self.lesson.acting[later]][0])

    def draw(self, surface: Surface) -> None:
        lesson = self.lesson
        width, height = np.maximum(surface.get_size(), SMALLEST).tolist()
        surface.fill(PAPER)
        foot = self._draw_keys(surface, width, height)
        side = Rect(width - _BACKUP_WIDTH - _MARGIN, _MARGIN, _BACKUP_WIDTH, foot - 2 * _MARGIN)
        room = (side.left - 2 * _MARGIN - BAR_WIDTH, foot - _HEAD - _MARGIN)
        agent = lesson.episode[0][0] if lesson.episode else None
        focus = lesson.selected if agent is None else int(lesson.model.interface.index[agent])
        self._fit_board(room, focus)
        self._draw_heading(surface, side.left - 2 * _MARGIN)
        self._draw_board(surface)
        if (cell := self.box_of(focus)) is not None:
            if agent is None:
                pygame.draw.rect(surface, PAPER, cell.inflate(6, 6), 6, border_radius=6)
                pygame.draw.rect(surface, INK, cell.inflate(6, 6), 3, border_radius=6)
            else:
                draw_agent(surface, Rect(cell.topleft, (cell.width, cell.height * 0.76)))
        pygame.draw.line(surface, RULE, (side.left - 14, side.top), (side.left - 14, side.bottom))
        if lesson.acting[focus]:
            now, observation = (
                lesson.problem.at(lesson.values),
                lesson.model.distinct_observations[focus],
            )
            draw_backup(surface, side, now.explain(observation), now.value(observation))
        else:
            write(surface, "No episode acts in this cell.", side.topleft, 18, anchor="topleft")

    def _fit_board(self, room: tuple[int, int], focus: int) -> None:
        """Of several panels, only the one that holds the focus is shown."""
        panel = 0
        if self._cells is not None:
            holding = np.flatnonzero((self._cells == focus).any(axis=(1, 2)))
            panel = int(holding[0]) if holding.size else next(reversed(self._boards), ((), 0))[1]
        if (room, panel) not in self._boards:
            panels = None if self._cells is None else [panel]
            self._boards = {(room, panel): Board(self.lesson.model, room, panels)}
        self.board = self._boards[room, panel]

    def _draw_heading(self, surface: Surface, width: int) -> None:
        lesson, problem, sweep = self.lesson, self.lesson.problem, self.lesson.sweep
        if lesson.showing_exact:
            start = problem.exact.start_value
            status = "exact values" + ("" if start is None else f" · start value {brief(start)}")
        else:
            status = f"sweep {sweep.number:,} · true error {brief(problem.error(sweep.values), 3)}"
            if sweep.number:
                status += f" · Δ {brief(sweep.delta, 3)} · bound {rounded_up(sweep.error_bound)}"
        message = lesson.episode[0][1] if lesson.episode else lesson.message
        for text, y, size, colour in (
            (f"{problem.title} · {method_name(lesson.method, lesson.order)}", 16, 24, INK),
            (status, 52, 19, FAINT),
            (message, 82, 18, ACCENT),
        ):
            write(surface, text, (_MARGIN, y), size, colour, anchor="topleft", width=width)

    def _draw_board(self, surface: Surface) -> None:
        lesson, board = self.lesson, self.board
        problem, showing_q = lesson.problem, self.showing_q and can_show_q(board)
        now = problem.readings_at(lesson.values, with_q=showing_q)
        # The scale spans where the sweeps begin and end, so that it stands still as they run.
        span = [problem.readings]
        if not lesson.showing_exact:
            span.append(problem.readings_at(lesson.initial, with_q=showing_q))
        positions = board.cells[board.valued]
        numbers = [q_on_show(board, r) if showing_q else r.values[positions] for r in span]
        scale = ColourScale.spanning(np.concatenate(numbers), noise=now.noise)
        digits = Digits.suiting(numbers[0], now.noise)
        digits = digits.covering(q_on_show(board, now) if showing_q else now.values[positions])
        paint = paint_q if showing_q else paint_values
        place = surface.blit(paint(board, now, scale, digits), (_MARGIN, _HEAD))
        seen = lesson.model.distinct_observations
        if isinstance(seen, range) and board.cell_size[1] >= 48 and not showing_q:
            for position, cell in board.valued_cells():  # the backup names states by number
                corner = cell.move(place.topleft).inflate(-10, -6).topright
                under = surface.get_at((corner[0], corner[1] + 8))
                ink = ink_on((under.r, under.g, under.b))
                write(
                    surface, str(seen[position]), corner, 10 + cell.h // 40, ink, anchor="topright"
                )
        panel = board.panel_box(0)
        bar = Rect(place.right + 16, place.top + panel.top, BAR_WIDTH, max(panel.height, 240))
        scale.draw_bar(surface, bar, board.ground)

    def _draw_keys(self, surface: Surface, width: int, height: int) -> int:
        """Lists the keys along the foot, and tells where the list begins."""
        keys = [entry for entry in self._keys if entry[0] != "Tab" or self._cells is not None]
        placed, x, row = [], _MARGIN, 0
        for key, meaning in keys:
            cap = lettering(key, 14, bold=True).get_width() + 12
            length = cap + 6 + lettering(meaning, 15).get_width()
            if x + length > width - _MARGIN:
                x, row = _MARGIN, row + 1
            placed.append((key, meaning, Rect(x, row * _KEY_ROW, cap, 22)))
            x += length + 20
        top = height - (row + 1) * _KEY_ROW - 15
        surface.fill(GROUND, (0, top, width, height - top))
        for key, meaning, box in placed:
            box.move_ip(0, top + 10)
            pygame.draw.rect(surface, PAPER, box, border_radius=4)
            pygame.draw.rect(surface, FAINT, box, 1, border_radius=4)
            write(surface, key, box.center, 14, bold=True)
            write(surface, meaning, (box.right + 6, box.centery), 15, anchor="midleft")
        return top
