"""How large an error may be, state by state.

A state's scale is the largest value, or expected absolute reward, among the states that it can
reach. Its value must be right to ``tol`` times that scale.
"""

from typing import NamedTuple, overload

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph.chains import reachable_maximum

NEGLIGIBLE = 1e-304
"""An error that is always allowed, since floats much smaller than this lose their digits."""


class Tolerance(NamedTuple):
    """Allows an error, or a residual, of ``tol`` times a scale, and at least ``floor``."""

    tol: float
    floor: float = NEGLIGIBLE

    @overload
    def allowed(self, scale: float) -> float: ...
    @overload
    def allowed(self, scale: Floats) -> Floats: ...
    def allowed(self, scale: float | Floats) -> float | Floats:
        if isinstance(scale, np.ndarray):
            return np.maximum(self.floor, self.tol * scale)
        return max(self.floor, self.tol * scale)

    def times(self, factor: float) -> "Tolerance":
        return Tolerance(self.tol * factor, self.floor * factor)

    def is_met(self, chain: Chain, values: Floats, bounds: Floats) -> bool:
        """Whether each of these finite values has a small enough bound."""
        return bool(
            (bounds <= self.allowed(own_sizes(chain, values))).all()
            or (bounds <= self.allowed(scales(chain, values))).all()
        )


def own_sizes(chain: Chain, values: Floats) -> Floats:
    """The larger of each state's own absolute value and expected absolute reward."""
    sizes: Floats = np.maximum(np.abs(values), chain.magnitudes)
    return sizes


def scales(chain: Chain, values: Floats) -> Floats:
    return reachable_maximum(chain.offsets, chain.targets, own_sizes(chain, values))
