"""The exact distribution, by listing each state and return so far that episodes can have."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints
from pe_gym.exact.forecast.returns.distribution import ReturnDistribution
from pe_gym.exact.forecast.returns.paying import PayingProcess
from pe_gym.progress import Progress

_SPARE_BRANCHES = 3_000_000
_BRANCHES_A_MOVE = 2
_SAME = 1e-13
"""Returns this close, relative to their size, differ only in the order of their sums."""


class _Listing(NamedTuple):
    states: Ints
    returns: Floats
    chances: Floats


def by_listing(paying: PayingProcess) -> ReturnDistribution | None:
    """None as soon as the returns prove too many."""
    span = paying.span(least_discount=EPSILON)
    if span is None:
        return None
    start, least = paying.process.start, paying.sizes.min(where=paying.sizes > 0, initial=np.inf)
    live = _Listing(np.flatnonzero(start), np.zeros(np.count_nonzero(start)), start[start > 0])
    ended, budget, discount = [], _SPARE_BRANCHES, 1.0
    with Progress("listing returns", span.steps) as progress:
        for step in range(span.steps):
            moves, discount = paying.at(step), paying.gamma**step
            moves = moves.keep(moves.probabilities > 0)
            counts = np.diff(moves.offsets)[live.states]
            budget = min(
                budget + _BRANCHES_A_MOVE * len(moves.done), _SPARE_BRANCHES + len(moves.done)
            )
            if (budget := budget - int(counts.sum())) < 0:
                return None
            parents = np.repeat(np.arange(len(counts)), counts)
            made = (
                np.arange(len(parents))
                + (moves.offsets[live.states + 1] - counts.cumsum())[parents]
            )
            after = _merged(
                np.where(moves.done[made], -1, moves.successors[made]),
                live.returns[parents] + discount * moves.rewards[made],
                live.chances[parents] * moves.probabilities[made],
                least * discount,
            )
            n_ended = int(np.searchsorted(after.states, 0))
            ended.append([column[:n_ended].copy() for column in after[1:]])
            live = _Listing(after.states[n_ended:], *(column[n_ended:] for column in after[1:]))
            progress.update(step)
    returns, chances = map(np.concatenate, zip(*ended, live[1:], strict=True))
    return ReturnDistribution.of(
        *_merged(np.zeros(len(returns), int), returns, chances, least * discount)[1:]
    )


def _merged(states: Ints, returns: Floats, chances: Floats, least_reward: float) -> _Listing:
    """Sorted, with one entry for each state and return."""
    order = np.lexsort((returns, states))
    states, returns = states[order], returns[order]
    new = np.ones(len(order), bool)
    new[1:] = np.diff(returns) > _SAME * (np.abs(returns[1:]) + least_reward)
    new[1:] |= states[1:] != states[:-1]
    firsts = np.flatnonzero(new)
    return _Listing(states[firsts], returns[firsts], np.add.reduceat(chances[order], firsts))
