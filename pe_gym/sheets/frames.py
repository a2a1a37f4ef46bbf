"""Data frames and lists of dicts as sheets. pandas is recognised without being imported."""

import sys
from typing import Any

from pe_gym.sheets.sheet import Sheet


def is_frame(thing: Any) -> bool:
    return "pandas" in sys.modules and isinstance(thing, sys.modules["pandas"].DataFrame)


def is_series(thing: Any) -> bool:
    return "pandas" in sys.modules and isinstance(thing, sys.modules["pandas"].Series)


def sheet_of_frame(frame: Any) -> tuple[list[str], Sheet]:
    """The header and the rows that ``to_csv`` would write, with the index in front."""
    index, names = frame.index, list(frame.index.names)
    if None in names:  # unnamed levels are the parts of one label
        names, labels = [""], [index.tolist()]
    else:
        labels = [index.get_level_values(level).tolist() for level in range(len(names))]
    cells = frame.astype(object).where(frame.notna(), "")
    columns = [*labels, *(column.tolist() for _, column in cells.items())]
    rows = [[str(cell).strip() for cell in row] for row in zip(*columns, strict=True)]
    header = [str(name).strip() for name in (*names, *frame.columns)]
    if not rows or frame.columns.empty:
        raise ValueError("the data frame is empty")
    return header, Sheet(rows, list(range(len(rows))), ";", "row")


def sheet_of_records(records: Any) -> tuple[list[str], Sheet]:
    """``[{"state": 0, "action": 2}, ...]`` is a table, with a row for each record."""
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) * len(records) > 10 * sum(map(len, records)):
        raise ValueError("the records have different fields; give each the same ones")
    rows = [[str(record.get(name, "")).strip() for name in names] for record in records]
    return list(map(str, names)), Sheet(rows, list(range(len(rows))), ";", "entry")
