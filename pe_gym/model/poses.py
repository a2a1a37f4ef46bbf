"""Where a MiniGrid agent stands and faces in each state. Pictures draw from this."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Ints, read_only
from pe_gym.errors import ModelError


@dataclass(frozen=True, eq=False)
class Poses:
    """A stage is one arrangement of the objects, with what the agent carries."""

    cells: Ints
    """``(S, 2)``: each state's row and column, or -1 if it has no place."""
    directions: Ints
    """``(S,)``: 0 right, 1 down, 2 left, 3 up."""
    stages: Ints
    """``(S,)``: positions in ``stage_names`` and ``grids``."""
    stage_names: tuple[str, ...]
    grids: NDArray[np.uint8]
    """``(stages, columns, rows, 3)``: MiniGrid's own encoding of each stage."""

    def __post_init__(self) -> None:
        for name in ("cells", "directions", "stages", "grids"):
            array = np.array(getattr(self, name), np.uint8 if name == "grids" else np.int32)
            object.__setattr__(self, name, read_only(array))
        size = self.stages.shape
        if (
            len(size) != 1
            or (self.cells.shape, self.directions.shape) != ((*size, 2), size)
            or self.grids.ndim != 4
            or not self.stages.max(initial=0) < len(self.grids) == len(self.stage_names)
        ):
            raise ModelError("poses need a cell, a direction and a known stage for each state")

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__post_init__()  # arrays come out of a pickle writeable
