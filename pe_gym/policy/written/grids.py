"""Policies drawn in the shape of the map, as arrows, letters, words or action numbers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from pe_gym.model import Interface
from pe_gym.policy.written.entries import Entries
from pe_gym.policy.written.words import DIRECTION_NAMES, DIRECTIONS, NO_ACTION, action_in, folded
from pe_gym.sheets import SAMPLE_ROWS, Sheet


def map_shape(interface: Interface | None) -> tuple[int, ...] | None:
    """``(rows, columns)``, if numbered states stand on one map of more than one column."""
    if interface is None or interface.layout is None or not interface.observations.numbered:
        return None
    panels, *shape = interface.layout.cells.shape
    return tuple(shape) if panels == 1 and shape[1] > 1 else None


def on_the_map(answers: Any, place: Callable[[int], str], interface: Interface | None) -> Entries:
    """Entries from one answer for each cell of the map, in reading order."""
    if interface is None or interface.layout is None:
        return Entries(answers, place)
    cells = interface.layout.cells.ravel()
    if np.array_equal(cells, np.arange(len(interface.observations))):
        return Entries(answers, place)
    used = np.flatnonzero(cells >= 0).tolist()
    keys = [interface.observations.keys[position] for position in cells[used].tolist()]
    kept = answers[used] if isinstance(answers, np.ndarray) else [answers[cell] for cell in used]
    return Entries(kept, lambda entry: place(used[entry]), keys)


def grid_entries(sheet: Sheet, interface: Interface | None) -> Entries | None:
    """The entries of a sheet that is a picture of the map, or None if it is a table."""
    shape = map_shape(interface)
    is_cell = _is_drawn if _is_picture(sheet, interface) else _is_numbered
    if is_cell is _is_numbered and (shape is None or len(sheet.rows) > shape[0] + SAMPLE_ROWS):
        return None
    rows = [_cells(row, interface) for row in sheet.rows]
    top = next((i for i, row in enumerate(rows) if all(map(is_cell, row))), len(rows))
    rows, lines = rows[top:], sheet.lines[top:]
    width = max(map(len, rows), default=0)
    if is_cell is _is_numbered and (len(rows), width) != shape:
        return None

    for row, line in zip(rows, lines, strict=True):
        if stray := [cell for cell in row if not is_cell(cell)]:
            raise ValueError(
                f"line {line}: {stray[0][:40]!r} is not an arrow; use ← ↓ → ↑, < v > ^ or L D R U"
            )
        # A spreadsheet keeps an empty cell in its place. Other text would lose it.
        if len(row) < width and not (sheet.delimiter != " " and len(sheet.rows[-1]) > 1):
            raise ValueError(
                f"line {line}: this row has {len(row)} cells and another has {width}; "
                "write . where there is no action"
            )
    if shape is not None and (len(rows), width) != shape and len(rows) > 1:
        raise ValueError(
            f"line {lines[0]}: the grid has {len(rows)} rows of {width}, "
            f"but the map has {shape[0]} rows of {shape[1]}"
        )

    def place(cell: int) -> str:
        return f"line {lines[cell // width]}, column {cell % width + 1}"

    cells = [cell for row in rows for cell in row + [""] * (width - len(row))]
    meanings = _meanings(set(cells), interface)
    answers = [meanings[cell] for cell in cells]
    return on_the_map(answers, place, interface if (len(rows), width) == shape else None)


def _is_picture(sheet: Sheet, interface: Interface | None) -> bool:
    """Whether most rows hold several arrows and nothing else."""
    sample = [_cells(row, interface) for row in sheet.rows[-SAMPLE_ROWS:]]
    drawn = [row for row in sample if len(row) > 1 and all(map(_is_drawn, row))]
    numbered = any(cell[:1].isdecimal() for cell in sample[-1][:1])
    return bool(drawn) and not numbered and (2 * len(drawn) >= len(sample) or sample[-1] in drawn)


def _cells(row: list[str], interface: Interface | None) -> list[str]:
    """Cells may also be written with nothing between them, as in ``LUUU``."""
    word = row[0]
    if len(row) > 1 or folded(word) in DIRECTIONS or word.casefold() in NO_ACTION:
        return row
    is_word = word.isalpha() and word.istitle() and "v" not in word
    if is_word or (interface and not word.isdecimal() and action_in(word, interface) is not None):
        return row
    return list(word.replace("\ufe0f", ""))


def _is_drawn(cell: str) -> bool:
    return cell.casefold() in NO_ACTION or bool(_directions(cell))


def _is_numbered(cell: str) -> bool:
    return cell.casefold() in NO_ACTION or cell.isdecimal()


def _directions(cell: str) -> list[str]:
    """A cell's direction, or its several arrows."""
    return _split_directions(cell) if len(cell) < 9 else []


@cache
def _split_directions(cell: str) -> list[str]:
    word = folded(cell)
    if word in DIRECTIONS:
        return [word]
    arrows = all(sign in DIRECTIONS and (sign == "v" or not sign.isalpha()) for sign in word)
    return list(word) if arrows else []


def _meanings(cells: set[str], interface: Interface | None) -> dict[str, Any]:
    words = {word for cell in cells for word in _directions(cell)}
    # S is south among compass letters. Among any other arrows it only marks the start.
    compass = bool(words & set("new")) or words == {"s"}
    meanings: dict[str, Any] = {}
    for cell in cells:
        moves = {DIRECTIONS[word] for word in _directions(cell) if compass or word != "s"}
        names = sorted(DIRECTION_NAMES[move] for move in moves)
        if len(names) > 1:
            meanings[cell] = dict.fromkeys(names, 1 / len(names))
        elif names or cell.isdecimal() or cell == "?":
            meanings[cell] = names[0] if names else cell
        else:
            # Nobody stands on a cliff, but CliffWalking's table wants an action there.
            meanings[cell] = "up" if interface is None and cell in ("C", "c") else None
    return meanings
