"""Aggregation multigrid with Notay's K-cycle, for chains that mix slowly, such as open grids.

A merged chain is again a chain, so setting up is a few passes and needs no matrix products.
"""

import math
from collections.abc import Callable

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.progress import Progress
from pe_gym.solvers.aggregation import coarsened
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.direct import sparse_lu
from pe_gym.solvers.elimination import elimination
from pe_gym.solvers.method import Goal, Method, largest
from pe_gym.solvers.triangles import triangles

_COARSEST = 400
_LEAST_SHRINKING = 0.6
_DIRECTIONS = 6
_PATIENCE = 150

_Solver = Callable[[Floats], Floats]


def multigrid(chain: Chain) -> Method | None:
    """None if merging states does not thin out the moves, as in a random graph."""
    level = _level(chain)
    return level and Method("multigrid", level.solve, patient=False)


def _level(chain: Chain) -> "_Level | None":
    coarse, group = coarsened(chain)
    if len(coarse.targets) > _LEAST_SHRINKING * len(chain.targets):
        return None
    if coarse.n_states == 0:
        return _Level(chain, group, 0, np.copy)
    if coarse.n_states > _COARSEST and (below := _level(coarse)):
        twice = 2.5 * len(coarse.targets) < len(chain.targets)
        return _Level(chain, group, coarse.n_states, lambda given: below.rough(given, twice))
    if coarse.n_states > max(20 * _COARSEST, chain.n_states // 8):
        return None
    exact = elimination(coarse, 0, 2_000_000) or sparse_lu(coarse)
    return exact and _Level(chain, group, coarse.n_states, lambda r: exact.solve(r, Goal(0)))


class _Level:
    def __init__(self, chain: Chain, group: Ints, n_groups: int, solve_below: _Solver) -> None:
        self._parts = triangles(chain.moves, 0.0)
        self._group, self._solve_below = group, solve_below
        self._coarse = np.zeros(n_groups + 1)
        self._steps, self._images = np.empty((2, _DIRECTIONS, chain.n_states))
        self._lengths = [0.0] * _DIRECTIONS
        self._change = np.empty(chain.n_states)

    def solve(self, rewards: Floats, goal: Goal) -> Floats:
        values, residual = np.zeros_like(rewards), rewards.copy()
        first = best = math.sqrt(_dot(residual, residual))
        with Progress("multigrid") as progress:
            for iteration in range(_PATIENCE):
                norm = self._descend(iteration % _DIRECTIONS, values, residual)
                # The largest entry is worth finding only once the average is small.
                near = goal.relative or norm <= goal.absolute * math.sqrt(len(values))
                if near and largest(residual) <= goal.at(largest(values) if goal.relative else 0):
                    break
                if iteration % 20 == 19:
                    if not norm < best / 4:
                        break
                    best = norm
                if not norm > 1e-15 * first:
                    break
                progress.update(note=f"residual {norm:.1e}")
        return values

    def rough(self, rewards: Floats, twice: bool) -> Floats:
        values = np.zeros_like(rewards)
        for slot in range(1 + twice):
            self._descend(slot, values, rewards)
        return values

    def _descend(self, slot: int, values: Floats, residual: Floats) -> float:
        """One cycle, then the step along it that leaves the least residual (GCR)."""
        parts, step, image = self._parts, self._steps[slot], self._images[slot]
        _relax_forward(*parts.earlier, parts.pivots, residual, step)
        self._coarse[:] = 0
        _restrict(*parts.later, parts.pivots, step, self._group, self._coarse)
        self._coarse[:-1], self._coarse[-1] = self._solve_below(self._coarse[:-1]), 0
        _relax_backward(*parts.later, *parts.earlier, self._group, self._coarse, step, self._change)
        _multiply(*parts.earlier, parts.pivots, self._change, residual, image)
        for earlier in range(slot):
            if self._lengths[earlier]:
                share = _dot(image, self._images[earlier]) / self._lengths[earlier]
                _combine(-share, self._steps[earlier], -share, self._images[earlier], step, image)
        self._lengths[slot] = length = _dot(image, image)
        share = _dot(image, residual) / length if length else 0.0
        _combine(share, step, -share, image, values, residual)
        return math.sqrt(_dot(residual, residual))


def _dot(first: Floats, second: Floats) -> float:
    return float(first @ second)


@Kernel
def _combine(a: float, step: Floats, b: float, image: Floats, moved: Floats, left: Floats) -> None:
    for s in range(len(step)):
        moved[s] += a * step[s]
        left[s] += b * image[s]


@Kernel
def _relax_forward(
    offsets: Ints, targets: Ints, shares: Floats, pivots: Floats, given: Floats, step: Floats
) -> None:
    for s in range(len(given)):
        total = given[s] / pivots[s]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * step[targets[entry]]
        step[s] = total


@Kernel
def _restrict(
    offsets: Ints,
    targets: Ints,
    shares: Floats,
    pivots: Floats,
    step: Floats,
    group: Ints,
    coarse: Floats,
) -> None:
    """After a forward pass, only the moves to later states are left in the residual."""
    for s in range(len(step)):
        total = 0.0
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * step[targets[entry]]
        coarse[group[s]] += total * pivots[s]


@Kernel
def _relax_backward(
    offsets: Ints,
    targets: Ints,
    shares: Floats,
    earlier_offsets: Ints,
    earlier_targets: Ints,
    earlier_shares: Floats,
    group: Ints,
    coarse: Floats,
    step: Floats,
    change: Floats,
) -> None:
    """Adds the coarse correction and relaxes; ``change`` is what relaxing then added."""
    for s in range(len(step) - 1, -1, -1):
        total = step[s]
        for entry in range(earlier_offsets[s], earlier_offsets[s + 1]):
            total += earlier_shares[entry] * coarse[group[earlier_targets[entry]]]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * step[targets[entry]]
        change[s] = total - step[s] - coarse[group[s]]
        step[s] = total


@Kernel
def _multiply(
    offsets: Ints,
    targets: Ints,
    shares: Floats,
    pivots: Floats,
    change: Floats,
    given: Floats,
    image: Floats,
) -> None:
    """``A · step``: after a backward pass, only the changes of earlier states are unmet."""
    for s in range(len(given)):
        total = 0.0
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * change[targets[entry]]
        image[s] = given[s] - total * pivots[s]
