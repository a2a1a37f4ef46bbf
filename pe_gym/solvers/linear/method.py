"""What the linear methods have in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.tolerance import Tolerance


class Method(NamedTuple):
    """``solve(rewards, goal)`` approximates the values of one chain. It is never trusted."""

    name: str
    solve: Callable[[Floats, Tolerance], Floats]
    patient: bool = True
    """Whether it is worth another round after it has fallen short of a goal."""


class ChainValues(NamedTuple):
    """The ``bounds`` always hold. ``proven`` says whether all of them meet the tolerance."""

    values: Floats
    bounds: Floats
    method: str
    proven: bool

    @property
    def error_bound(self) -> float:
        return float(self.bounds.max())


def renumbered(method: Method | None, order: Ints) -> Method | None:
    """For the original chain, a method made for the one whose states are in this ``order``."""
    if method is None:
        return None

    def solve(rewards: Floats, goal: Tolerance) -> Floats:
        values = np.empty_like(rewards)
        values[order] = method.solve(rewards.take(order), goal)
        return values

    return method._replace(solve=solve)


def pass_cost(chain: Chain) -> float:
    """The predicted cost of one pass over a chain. All costs are roughly in nanoseconds."""
    return 0.4 * len(chain.targets) + 2.5 * chain.n_states + 5000


def largest(numbers: Floats) -> float:
    """The largest magnitude, or NaN if there is one."""
    return float(max(numbers.max(), -numbers.min()))
