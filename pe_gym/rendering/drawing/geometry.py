"""Points and boxes, in pixels from the top left corner."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Point: TypeAlias = tuple[float, float]


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, centre: Point, width: float, height: float) -> "Box":
        return cls(centre[0] - width / 2, centre[1] - height / 2, width, height)

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def centre(self) -> Point:
        return self.at(0.5, 0.5)

    @property
    def side(self) -> float:
        """The shorter one."""
        return min(self.width, self.height)

    def at(self, across: float, down: float) -> Point:
        """The point at these shares of the width and the height."""
        return self.left + across * self.width, self.top + down * self.height

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom

    def inset(self, margin: float) -> "Box":
        return Box.around(self.centre, self.width - 2 * margin, self.height - 2 * margin)


class Places(Mapping[int, Box]):
    """The box of each observation in a picture, by its position. The first of several counts."""

    def __init__(self, positions: Any = (), boxes: Any = ()) -> None:
        self._positions = np.asarray(positions, np.int64)
        self._boxes = np.reshape(np.asarray(boxes, np.float64), (-1, 4))

    def moved(self, corner: Point, zoom: float = 1.0) -> "Places":
        return Places(self._positions, self._boxes * zoom + (*corner, 0, 0))

    def __add__(self, other: "Places") -> "Places":
        positions = np.append(self._positions, other._positions)
        return Places(positions, np.vstack([self._boxes, other._boxes]))

    def position_at(self, point: Point) -> int | None:
        within = point - self._boxes[:, :2]
        hits = np.flatnonzero(((within >= 0) & (within < self._boxes[:, 2:])).all(axis=1))
        return int(self._positions[hits[0]]) if hits.size else None

    def every(self, position: int) -> list[Box]:
        """In whole pixels, so that they can slice an image."""
        boxes = self._boxes[self._positions == position].round().astype(int).tolist()
        return [Box(left, top, max(wide, 1), max(high, 1)) for left, top, wide, high in boxes]

    def __getitem__(self, position: int) -> Box:
        for box in self.every(position):
            return box
        raise KeyError(position)

    def __iter__(self) -> Iterator[int]:
        return iter(dict.fromkeys(self._positions.tolist()))

    def __len__(self) -> int:
        return len(np.unique(self._positions))
