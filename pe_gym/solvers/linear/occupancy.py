"""Expected visits, ``x = start + γPᵀx``: the values' system, transposed.

A residual in that system is a wrong start. So it misplaces no more probability than its own total,
and adds no more visits than that total times the longest episode.
"""

from functools import cached_property

import numpy as np

from pe_gym.arrays import EPSILON, Floats, offsets_of, owners
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.certificate import ROUND_UP, UNDERFLOW
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph import chains as graph
from pe_gym.solvers.linear.elimination import visits_by_elimination
from pe_gym.solvers.linear.solving import approximate_values, longest_time
from pe_gym.solvers.tolerance import Tolerance

_AIM = 1e-10
_MOST_MISPLACED = 1e-6


class Visits:
    """``counts`` are the discounted steps taken from each state: ``inf`` in an endless loop.

    Every such loop of the chain must be one that episodes reach.
    """

    def __init__(self, chain: Chain, start: Floats) -> None:
        looping = np.zeros(chain.n_states, bool)
        if chain.exit_probability.min() == 0:
            labels, _ = graph.components(chain)
            looping = graph.closed_components(chain, labels)[labels]
        self._chain, self._start = chain.stopped_at(looping), start
        eliminated = visits_by_elimination(self._chain, start)
        self._finite = _by_iteration(self._chain, start) if eliminated is None else eliminated
        self.counts: Floats = np.where(looping, np.inf, self._finite)
        self.misplaced = self._residual if eliminated is None else 0.0
        """The probability that iterating left in the wrong place. Elimination subtracts nothing,
        so its counts keep their digits however small they are."""
        if not self.misplaced <= _MOST_MISPLACED:
            raise ConvergenceError(
                "episodes are too long for their visits to be counted accurately; give a horizon"
            )

    @cached_property
    def error_bound(self) -> float:
        """The errors of all finite counts total no more than this."""
        return self._residual * longest_time(self._chain) * ROUND_UP

    @cached_property
    def _residual(self) -> float:
        """The total size of the residual, with the rounding in it."""
        chain, counts, n = self._chain, self._finite, self._chain.n_states
        sources = owners(chain.offsets)
        flows = counts[sources] * chain.chances
        arriving = self._start + np.bincount(chain.targets, flows, n)
        leaving = counts * chain.exit_probability + np.bincount(sources, flows, n)
        rounding = chain.rounding + (np.bincount(chain.targets, minlength=n) + 4) * EPSILON
        total = (np.abs(arriving - leaving) + rounding * (arriving + leaving) + UNDERFLOW).sum()
        return float(total) * ROUND_UP


def occupancy(chain: Chain, start: Floats) -> Floats:
    """The visits to each state of a chain that always ends."""
    return Visits(chain, start).counts


def _by_iteration(chain: Chain, start: Floats) -> Floats:
    n, sources = chain.n_states, owners(chain.offsets)
    order = np.argsort(chain.targets, kind="stable")
    leaving = chain.exit_probability + np.bincount(sources, chain.chances, n)
    # The same form holds with flows reversed, though this exit probability can be negative.
    reversed_chain = Chain(
        offsets_of(np.bincount(chain.targets, minlength=n)).view(np.uint32),
        sources[order].view(np.uint32),
        chain.chances[order],
        leaving - np.bincount(chain.targets, chain.chances, n),
        chain.stay,
        start.copy(),
        start.copy(),
        chain.rounding,
    )
    return np.maximum(approximate_values(reversed_chain, Tolerance(0.0, _AIM / n)), 0)
