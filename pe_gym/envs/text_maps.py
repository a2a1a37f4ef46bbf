"""Maps as text: rows of letters, and ``name = value`` settings in TOML."""

import reprlib
import tomllib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pe_gym.errors import ModelError
from pe_gym.limits import check_size


def read_map(desc: Any) -> tuple[NDArray[np.str_], dict[str, Any]]:
    """The ``(rows, columns)`` letters of a map, and the settings written with it."""
    if isinstance(desc, np.ndarray) and desc.ndim == 2 and desc.size:
        return desc.astype("U1"), {}
    lines = desc.splitlines() if isinstance(desc, str) else desc
    if not isinstance(lines, Sequence) or not all(isinstance(line, str) for line in lines):
        raise ModelError(f"the map is {reprlib.repr(desc)}; it must be text or a list of rows")
    try:
        # Other lines are blanked, not dropped, so that an error gives the line's true number.
        settings = tomllib.loads("\n".join(line.strip() * ("=" in line) for line in lines))
    except tomllib.TOMLDecodeError as error:
        raise ModelError(
            f"a setting of the map cannot be read: {error}; write it as in slip = 0.2"
        ) from error
    return _letters([line.strip() for line in lines if line.strip() and "=" not in line]), settings


def _letters(rows: list[str]) -> NDArray[np.str_]:
    if not rows:
        raise ModelError("the map has no rows; give lines of letters such as S..G")
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ModelError(
                f"row {index + 1} of the map has {len(row)} cells and row 1 has {len(rows[0])}; "
                "make them all the same length"
            )
    check_size(len(rows) * len(rows[0]), 1)
    return np.array(rows).view("U1").reshape(len(rows), -1)
