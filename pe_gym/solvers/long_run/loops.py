"""At γ = 1: the loops that a chain never leaves, and what they make of each state's total."""

from dataclasses import dataclass

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask, offsets_of
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph import chains as graph
from pe_gym.solvers.linear.solving import Accuracy, solve_chain

BALANCE = 1e-12
"""A loop is balanced if its gains and losses agree to this fraction, as 0.1 + 0.2 and 0.3 do."""

_GAINS, _LOSES = 1, 2
_TOTALS = np.array([0.0, np.inf, -np.inf, np.nan])
_LOOPS_NAMED = 8


@dataclass(frozen=True)
class Loop:
    """States that the policy never leaves. ``total`` is 0, ``inf``, ``-inf`` or NaN."""

    states: tuple[int, ...]
    total: float


@dataclass(frozen=True, eq=False)
class Settled:
    """``known`` states are in a loop or have no finite total; ``chain`` always ends."""

    chain: Chain
    known: Mask
    totals: Floats
    loops: tuple[Loop, ...] = ()
    n_loops: int = 0

    def completed(self, values: Floats) -> Floats:
        return np.where(self.known, self.totals, values) if self.n_loops else values.copy()


def settle_loops(chain: Chain) -> Settled:
    ends = Settled(chain, np.zeros(0, bool), np.zeros(0))
    if chain.leak.min() > 0:
        return ends
    labels, order = graph.components(chain)
    closed = graph.closed_components(chain, labels)
    if not closed.any():
        return ends
    pays = np.abs(chain.rewards) > chain.rounding * chain.magnitudes
    marks = np.zeros(len(closed), np.int32)
    marks[labels[pays & (chain.rewards > 0)]] |= _GAINS
    marks[labels[pays & (chain.rewards < 0)]] |= _LOSES
    marks[~closed] = 0
    members = offsets_of(np.bincount(labels))

    def states_of(label: int) -> Ints:
        return np.sort(order[members[label] : members[label + 1]])

    for label in np.flatnonzero(marks == _GAINS | _LOSES).tolist():
        marks[label] = _net_sign(chain, states_of(label))
    reached = graph.reaching(chain, labels, order, marks)[labels]
    known = closed[labels] | (reached > 0)
    # The loops that pay come first, then the largest: a summary has room for few.
    found = np.flatnonzero(closed)
    named = found[np.lexsort((-np.diff(members)[found], marks[found] == 0))][:_LOOPS_NAMED]
    loops = tuple(Loop(tuple(states_of(k).tolist()), float(_TOTALS[marks[k]])) for k in named)
    return Settled(chain.stopped_at(known), known, _TOTALS[reached], loops, len(found))


def _net_sign(chain: Chain, states: Ints) -> int:
    """Compares what a loop gains and what it loses between two visits to its first state."""
    begins = chain.offsets[states].astype(np.int64)
    counts = chain.offsets[states + 1] - begins
    offsets = offsets_of(counts)
    entries = np.arange(offsets[-1]) + np.repeat(begins - offsets[:-1], counts)
    targets, chances = np.searchsorted(states, chain.targets[entries]), chain.chances[entries]
    home = targets == 0
    leak = np.add.reduceat(chances * home, offsets[:-1])
    offsets = offsets_of(np.add.reduceat(~home, offsets[:-1], dtype=np.int32))
    moves = offsets.view(np.uint32), targets[~home].astype(np.uint32), chances[~home], leak
    rewards = chain.rewards[states]
    lap = Chain(*moves, chain.stay[states], rewards, chain.magnitudes[states], chain.rounding)
    for tol in (1e-6, BALANCE / 10):
        gains, losses = (
            solve_chain(lap.paying(np.maximum(signed, 0)), Accuracy(tol, 0.0))
            for signed in (rewards, -rewards)
        )
        net, turnover = gains.values[0] - losses.values[0], gains.values[0] + losses.values[0]
        doubt = gains.error_bound + losses.error_bound
        if abs(net) > doubt + BALANCE * turnover:
            return _GAINS if net > 0 else _LOSES
    if doubt <= 1000 * BALANCE * turnover:
        return _GAINS | _LOSES
    raise ConvergenceError(
        f"cannot tell whether the endless loop through state {states[0]} gains or loses; "
        "use a gamma below 1, or a horizon"
    )
