"""Where each observation stands on a map. Text and pictures both draw from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Ints, read_only
from pe_gym.errors import ModelError

Move = tuple[int, int]
LEFT, DOWN, RIGHT, UP = (0, -1), (1, 0), (0, 1), (-1, 0)
_PICTURES = ("map", "graph", "chart")


@dataclass(frozen=True, eq=False)
class Layout:
    """One or more panels of the same grid.

    ``cells[panel, row, column]`` is a position in ``model.distinct_observations`` (for most envs,
    the state), or -1 for none. ``tiles`` has the same shape and one letter a cell: ``S`` start,
    ``G`` goal, ``H`` hole, ``C`` cliff, ``#`` wall, anything else plain. ``moves[action]`` is the
    action's ``(rows down, columns right)``, or None if it is no move.

    ``wind`` is the cells by which each column pushes moves up. ``drawn_as`` is the picture that
    suits the task best: ``"map"``, ``"graph"``, or ``"chart"``, whose axes are labelled by
    ``column_title`` (or else ``row_title``) and ``action_title``.
    """

    cells: Ints
    tiles: NDArray[np.str_]
    moves: tuple[Move | None, ...] = ()
    panel_titles: tuple[str, ...] = ()
    row_labels: tuple[str, ...] = ()
    column_labels: tuple[str, ...] = ()
    row_title: str = ""
    column_title: str = ""
    action_title: str = ""
    wind: tuple[int, ...] = ()
    drawn_as: str = "map"

    def __post_init__(self) -> None:
        cells = np.array(self.cells, ndmin=3)
        if cells.ndim != 3 or cells.dtype.kind not in "iu" or not cells.size:
            raise ModelError("a layout's cells must be whole numbers, as (rows, columns) or panels")
        try:
            tiles = np.broadcast_to(np.array(self.tiles, "U1"), cells.shape)
        except ValueError as error:
            raise ModelError(f"a layout's tiles must match its cells, {cells.shape}") from error
        if self.drawn_as not in _PICTURES:
            raise ModelError(f"drawn_as is {self.drawn_as!r}; it must be one of {_PICTURES}")
        if len(self.wind) not in (0, cells.shape[2]):
            raise ModelError(f"a layout's wind must list {cells.shape[2]} numbers, one a column")
        object.__setattr__(self, "cells", read_only(cells))
        object.__setattr__(self, "tiles", tiles)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__post_init__()  # arrays come out of a pickle writeable

    @classmethod
    def grid(cls, rows: Any, moves: Sequence[Move | None] = (), **details: Any) -> Self:
        """States in reading order, on a ``(rows, columns)`` shape or on a map of letters."""
        if isinstance(rows, tuple) and all(isinstance(side, int | np.integer) for side in rows):
            tiles = np.full(rows, ".")
        elif isinstance(rows, np.ndarray) and rows.ndim == 2:
            tiles = rows.astype("U1")
        elif len(set(map(len, rows))) == 1:
            tiles = np.array([list(row) for row in rows], "U1")
        else:
            raise ModelError("the rows of a layout's map must all have the same length")
        return cls(np.arange(tiles.size).reshape(tiles.shape), tiles, tuple(moves), **details)
