"""What the linear methods have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats


class Goal(NamedTuple):
    """A residual is small enough below ``absolute``, or below ``relative`` times the answer."""

    absolute: float
    relative: float = 0.0

    def at(self, size: float) -> float:
        return max(self.absolute, self.relative * size)


class Method(NamedTuple):
    """``solve(rewards, goal)`` approximates the values of one chain. It is never trusted."""

    name: str
    solve: Callable[[Floats, Goal], Floats]
    patient: bool = True
    """Whether it is worth another round after it has fallen short of a goal."""


def largest(numbers: Floats) -> float:
    """The largest magnitude, or NaN if there is one."""
    return float(max(numbers.max(), -numbers.min()))


def largest_finite(numbers: Floats) -> float:
    size = largest(numbers)
    return size if size < np.inf else float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0))
