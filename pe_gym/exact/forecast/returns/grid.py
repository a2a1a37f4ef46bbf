"""The distribution on a grid: each state holds a histogram of the return so far.

Each discounted reward is rounded to the grid, and each state keeps the least and greatest total
of that rounding over all the ways to reach it. The grid coarsens whenever the returns outgrow it.
"""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.exact.forecast.moments import Moments
from pe_gym.exact.forecast.returns.distribution import ReturnDistribution
from pe_gym.exact.forecast.returns.paying import PayingProcess
from pe_gym.progress import Progress

_UPDATES = 3_000_000_000
_ERROR_SOUGHT = 0.1
"""As a share of the standard deviation. Up to ``_MOST_EFFORT`` times the work is spent on it."""
_MOST_EFFORT = 25
_MOST_ENTRIES = 15_000_000
_LEAST_BINS, _MOST_BINS = 16, 1 << 17
_LEAST_DISCOUNT = 1e-6
_NEGLIGIBLE = 1e-24


class _Histograms(NamedTuple):
    """A row for each state that is reached, and a last one for episodes that have ended."""

    chances: Floats
    """The rows, end to end. Only the bins from ``firsts`` up to ``lasts`` are not zero."""
    firsts: Ints
    lasts: Ints
    least_error: Floats
    greatest_error: Floats


class _Shifts(NamedTuple):
    """For each move: its rows, its chance, how many bins it shifts, and the rounding in that."""

    origins: Ints
    targets: Ints
    chances: Floats
    bins: Ints
    errors: Floats


def on_grid(paying: PayingProcess, moments: Moments) -> ReturnDistribution | None:
    """None if the model is too large, or its episodes too long, for even a coarse grid."""
    found = _within_budget(paying, moments.mean, _UPDATES)
    if found is not None and moments.std > 0:
        too_wide = found.error / (_ERROR_SOUGHT * moments.std)
        if 2 < too_wide < 4 * _MOST_EFFORT:  # beyond that, it would still be of no use
            return _within_budget(paying, moments.mean, _UPDATES * min(too_wide, _MOST_EFFORT))
    return found


def _within_budget(paying: PayingProcess, mean: float, updates: float) -> ReturnDistribution | None:
    process, gamma, steps = paying.process, paying.gamma, paying.steps(_LEAST_DISCOUNT)
    if steps is None:
        return None
    end = int(process.reached.sum())
    work = (len(paying.done) + end) * max(steps, 1)
    width = min(int(updates // work), _MOST_ENTRIES // (end + 1), _MOST_BINS)
    if width < _LEAST_BINS:
        return None
    largest, rows = float(paying.sizes.max()), np.cumsum(process.reached) - 1
    origins = np.append(rows[process.origins], end)
    targets = np.append(np.where(paying.done, end, rows[process.moves.successors]), end)
    spacing = paying.spacing or math.ldexp(1.0, max(math.frexp(largest)[1] - 40, -1000))
    grid = _Grid(process.start[process.reached], width, spacing)
    with Progress("following returns", steps) as progress:
        for step in range(steps):
            moves = paying.at(step)
            chances, rewards = np.append(moves.probabilities, 1), np.append(moves.rewards, 0)
            grid.step(origins, targets, chances, gamma**step * rewards)
            progress.update(step)
    if grid.spacing == paying.spacing:  # every reward was a whole number of bins
        return ReturnDistribution.of(*grid.totals())
    cut_by_discount = steps != process.horizon and gamma**steps < _LEAST_DISCOUNT
    return grid.centred_on(mean, gamma**steps * largest / (1 - gamma) if cut_by_discount else 0.0)


class _Grid:
    """Bin ``i`` of every row stands for the return ``(offset + i) * spacing``."""

    def __init__(self, start: Floats, width: int, spacing: float) -> None:
        self.spacing, self._offset, self._width = spacing, 0.0, width
        n_rows = len(start) + 1
        self._now, self._next = (
            _Histograms(
                np.zeros(n_rows * width), *np.zeros((2, n_rows), np.int64), *np.zeros((2, n_rows))
            )
            for _ in range(2)
        )
        self._table[:-1, 0], self._now.lasts[:-1] = start, start > 0

    def step(self, origins: Ints, targets: Ints, chances: Floats, rewards: Floats) -> None:
        now = self._now
        made = (chances > 0) & (now.firsts < now.lasts)[origins]
        origins, targets = origins[made], targets[made]
        chances, rewards = chances[made], rewards[made]
        while True:
            bins = np.rint(rewards / self.spacing)
            lowest = (now.firsts[origins] + bins).min()
            if (now.lasts[origins] + bins).max() - lowest <= self._width:
                break
            self._coarsen()
        errors = bins * self.spacing - rewards
        shifts = _Shifts(origins, targets, chances, (bins - lowest).astype(np.int64), errors)
        work = (now.lasts - now.firsts)[origins].sum() + 10 * len(origins)
        _shift.for_work(work)(shifts, self._width, now, self._next)
        self._now, self._next, self._offset = self._next, now, self._offset + lowest

    def totals(self) -> tuple[Floats, Floats]:
        """Each bin's return and chance."""
        return (self._offset + np.arange(self._width)) * self.spacing, self._table.sum(axis=0)

    def centred_on(self, mean: float, still_to_come: float) -> ReturnDistribution:
        """Shifted to the true mean. ``still_to_come`` bounds what is yet to be paid."""
        now, (returns, chances) = self._now, self.totals()
        bias = float(chances @ returns) - mean
        errors = np.maximum(bias - now.least_error, now.greatest_error - bias)
        errors[:-1] += still_to_come
        error = float(errors[now.firsts < now.lasts].max() + 1e-14 * np.abs(returns).max())
        return ReturnDistribution.of(returns - bias, chances, error)

    @property
    def _table(self) -> Floats:
        return self._now.chances.reshape(-1, self._width)

    def _coarsen(self) -> None:
        """Joins each two bins at their midpoint."""
        now, table = self._now, self._table
        used, filled = int(now.lasts.max()), now.firsts < now.lasts
        joined = np.add.reduceat(table[:, :used], np.arange(0, used, 2), axis=1)
        table[:, :used] = 0
        table[:, : joined.shape[1]] = joined
        now.firsts[:], now.lasts[:] = now.firsts // 2, (now.lasts + 1) // 2 * filled
        now.least_error[:] -= self.spacing / 2
        now.greatest_error[:] += self.spacing / 2
        self._offset, self.spacing = (self._offset + 0.5) / 2, 2 * self.spacing


@Kernel
def _shift(shifts: _Shifts, width: int, now: _Histograms, later: _Histograms) -> None:
    """Empties ``now`` into ``later``, and trims each row's negligible ends."""
    origins, targets, chances, bins, errors = shifts
    table, firsts, lasts, least, greatest = later
    for row in range(len(firsts)):
        firsts[row], lasts[row], least[row], greatest[row] = width, 0, np.inf, -np.inf
    for move in range(len(origins)):
        origin, target, chance = origins[move], targets[move], chances[move]
        first, last = now.firsts[origin], now.lasts[origin]
        source = now.chances[origin * width + first : origin * width + last]
        first, last = first + bins[move], last + bins[move]
        destination = table[target * width + first : target * width + last]
        for i in range(len(source)):
            destination[i] += chance * source[i]
        firsts[target], lasts[target] = min(firsts[target], first), max(lasts[target], last)
        least[target] = min(least[target], now.least_error[origin] + errors[move])
        greatest[target] = max(greatest[target], now.greatest_error[origin] + errors[move])
    for row in range(len(firsts)):
        source = now.chances[row * width + now.firsts[row] : row * width + now.lasts[row]]
        for i in range(len(source)):
            source[i] = 0.0
        while firsts[row] < lasts[row] and table[row * width + firsts[row]] < _NEGLIGIBLE:
            table[row * width + firsts[row]] = 0.0
            firsts[row] += 1
        while firsts[row] < lasts[row] and table[row * width + lasts[row] - 1] < _NEGLIGIBLE:
            lasts[row] -= 1
            table[row * width + lasts[row]] = 0.0
        if firsts[row] >= lasts[row]:
            firsts[row] = lasts[row] = 0
