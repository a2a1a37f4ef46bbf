"""How large an error may be, state by state.

A state's scale is the largest value, or expected absolute reward, among the states that it can
reach. Its value must be right to ``tol`` times that scale.
"""

import math
from typing import NamedTuple, overload

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph.chains import reachable_maximum

NEGLIGIBLE = 1e-304
"""An error that is always allowed, since floats much smaller than this lose their digits."""

_NEAR_OVERFLOW = 1e290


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

    def unproven(self, bounds: Floats, scales: Floats, result: object) -> ConvergenceError:
        """The error for ``bounds`` that are too wide, with advice that fits the cause."""
        wide = ~(bounds <= self.allowed(scales)) | ~np.isfinite(scales)
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(np.where(wide, bounds / scales, 0), nan=np.inf, posinf=np.inf)
        worst = int(ratios.argmax())
        if not scales.max() < _NEAR_OVERFLOW:
            problem = "the values are too large for floating point; scale the rewards down"
        elif ratios[worst] < 0.01:
            # A looser tolerance takes other paths to its proof, so the advice leaves room.
            enough = 10.0 ** math.ceil(math.log10(max(ratios[worst], self.tol) * 3))
            problem = (
                f"the best error bound that could be proven for state {worst} is "
                f"{bounds[worst]:.3g}, but tol={self.tol:g} allows "
                f"{self.allowed(float(scales[worst])):.3g}; raise tol to {enough:g}"
            )
        else:
            problem = (
                "episodes are too long for the values to be proven; "
                "use a lower gamma, such as 0.999, or a horizon"
            )
        return ConvergenceError(f"{problem}. The error's .result holds the values found", result)


def own_sizes(chain: Chain, values: Floats) -> Floats:
    """The larger of each state's own absolute value and expected absolute reward."""
    sizes: Floats = np.maximum(np.abs(values), chain.magnitudes)
    return sizes


def scales(chain: Chain, values: Floats) -> Floats:
    return reachable_maximum(chain.offsets, chain.targets, own_sizes(chain, values))
