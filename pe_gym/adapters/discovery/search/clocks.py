"""Finds how a row changes with the step count: not at all, or in its rewards alone."""

import math
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from gymnasium.wrappers import TimeLimit

from pe_gym.adapters.discovery.draws.branches import Leaf
from pe_gym.adapters.discovery.search.checks import ClockUse
from pe_gym.adapters.discovery.search.graph import GOES_ON, TERMINATED, TRUNCATED, Arrival, summed
from pe_gym.adapters.discovery.search.replay import Replayer
from pe_gym.adapters.discovery.search.timed import TimedRewards, variance_of
from pe_gym.adapters.discovery.snapshots.shadows import LOW_CAP, Formula
from pe_gym.adapters.discovery.snapshots.variables import Variable
from pe_gym.adapters.wrappers import tightest
from pe_gym.arrays import Floats
from pe_gym.errors import ModelError

_LONGEST_SCAN = 100_000  # steps at which one row is replayed
_LONGEST_FORMULA = 2_000_000  # steps for which one reward is computed


class _Period(NamedTuple):
    """From ``start`` until the next period, each outcome of a row pays its entry in ``rewards``."""

    start: int
    rewards: list[Any]
    clocks: Collection[Variable]
    """Those that brought it on."""


class ClockReader:
    """Rows are read at step 0. This replays them at each later step that could differ."""

    def __init__(self, replayer: Replayer, outer_limit: int | None) -> None:
        self._replayer, self._roles, self._checker = replayer, replayer.roles, replayer.checker
        self._outer_limit = outer_limit
        self._limits: set[int | None] = set()
        self._limit_is_envs_own = False
        self.harmless: set[ClockUse] = set()
        """Uses that the source and one replay have shown to do nothing but truncate."""
        self._columns: dict[Hashable, Floats] = {}
        self._rewards: dict[Hashable, Any] = {}
        self._timed_rewards = TimedRewards()
        self.terminating: set[Variable] = set()
        """The clocks that report the limit as ``terminated``."""
        self.replays = 0

    @property
    def limit(self) -> int | None:
        """The step at which the clocks truncate every row read so far."""
        return next(iter(self._limits), None)

    def over_time(
        self, row: list[Leaf], uses: set[Any], row_at: Callable[[int], list[Leaf]], spot_check: bool
    ) -> list[Leaf]:
        """``row``, with a ``TimedReward`` wherever the step matters. Other effects are promoted."""
        periods = [_Period(0, _rewards_of(row), ())]
        is_open_ended = False
        if spot_check or not {(*use[:3], False) for use in uses} <= self.harmless:
            is_open_ended = self._scan(row, uses, row_at, periods)
        formulas = [x for period in periods for x in period.rewards if type(x) is Formula]
        if len(periods) == 1 and not formulas:
            return row

        horizon, last = tightest(self._outer_limit, self.limit), periods[-1]
        is_open_ended |= Formula in map(type, last.rewards)
        clocks = {*last.clocks, *(clock for formula in formulas for clock in _clocks_in(formula))}
        if horizon is None or horizon > _LONGEST_FORMULA:
            self._promote(clocks)
        # A small counter keeps its meaning past a wrapper's limit, which a clock cannot.
        suits_counter = not min(LOW_CAP, horizon - 1) <= last.start < horizon
        if suits_counter and not (is_open_ended or self._limit_is_envs_own):
            self._roles.promote(clock for clock in clocks if not self._roles.is_waived(clock))
        starts = tuple(period.start for period in periods)
        by_outcome = zip(*(period.rewards for period in periods), strict=True)
        return [
            (path, chance, (target, self._timed(starts, rewards, horizon, clocks), end))
            for (path, chance, (target, _, end)), rewards in zip(row, by_outcome, strict=True)
        ]

    def effects(self, row: list[Leaf], *, is_last: bool = False) -> dict[Hashable, float]:
        """A row without what cannot matter: ignored variables, and any state after the end."""
        return summed(((self._move(to, is_last), to[1]), chance) for _, chance, to in row)

    def _scan(
        self,
        row: list[Leaf],
        uses: set[Any],
        row_at: Callable[[int], list[Leaf]],
        periods: list[_Period],
    ) -> bool:
        """Adds a period at each change of reward. True if the clocks are read to the end."""
        first_uses = [ClockUse(*use) for use in uses]
        goes_on = any(use.goes_on for use in first_uses)
        time, limit, now = 0, None, first_uses
        while limit is None and (due := self._next_time(now, time)):
            time, clocks = due
            later = row_at(time)
            now = [ClockUse(*use) for use in self._checker.clock_uses]
            self.replays += len(later)
            if goes_on and all(leaf[2][2] is not GOES_ON for leaf in later):
                limit = time + 1
                self._limit_is_envs_own = not all(isinstance(x.owner, TimeLimit) for x in clocks)
                later = self._as_truncated(row, later, limit, clocks)
            rewards = self._rewards_if_alike(row, later, is_last=limit is not None)
            if rewards is None:
                self._promote(clocks)
            elif rewards != periods[-1].rewards:
                periods.append(_Period(time, rewards, clocks))
        if goes_on:
            self._limits.add(limit)
            if len(self._limits) > 1:
                self._roles.promote(self._replayer.memory.clocks)
        if len(periods) == 1:
            self.harmless.update(x._replace(pays=False) for x in first_uses if _only_truncates(x))
        return any(use.reads for use in now)

    def _next_time(self, uses: list[ClockUse], time: int) -> tuple[int, set[Variable]] | None:
        """The next step at which these uses could have another result, and by which clocks."""
        origins, rates = self._checker.origins, self._checker.rates
        read = {clock for use in uses for clock in use.reads}
        alarms = {(x.variable, n) for use in uses for x in use.comparisons for n in x.thresholds}
        self._roles.promote({*read, *(clock for clock, _ in alarms)} - rates.keys())
        due = []
        for clock, threshold in alarms:
            rate = rates[clock]
            crossing = math.ceil((threshold - (rate < 0) - int(origins[clock])) / rate)
            if crossing > time:
                due.append((crossing, clock))
        soonest = min((crossing for crossing, _ in due), default=None)
        if read:
            end = tightest(self._outer_limit, self.limit) or (soonest and soonest + 1)
            if not end or end > _LONGEST_SCAN:
                self._roles.promote(read)
            elif time + 1 < end:
                return time + 1, read | {clock for crossing, clock in due if crossing == time + 1}
        if soonest is None:
            return None
        return soonest, {clock for crossing, clock in due if crossing == soonest}

    def _rewards_if_alike(
        self, row: list[Leaf], later: list[Leaf], is_last: bool
    ) -> list[Any] | None:
        """What each outcome of ``row`` pays in ``later``; None if more than that has changed."""
        now, then = ([(p, self._move(to, is_last)) for _, p, to in x] for x in (row, later))
        if now == then:
            return _rewards_of(later)
        if self.effects(later, is_last=is_last) == self.effects(row, is_last=is_last):
            return _rewards_of(row)
        return None

    def _as_truncated(
        self, row: list[Leaf], last: list[Leaf], limit: int, clocks: set[Variable]
    ) -> list[Leaf]:
        """Many envs end with ``done = steps >= limit``, which is a time limit in all but name."""
        if tightest(self._outer_limit, limit) != limit or len(row) != len(last):
            return last
        keys, leaves = self._replayer.keys, []
        for (_, _, (target, _, end)), leaf in zip(row, last, strict=True):
            path, chance, (ending, reward, last_end) = leaf
            if end is GOES_ON and last_end is TERMINATED and ~ending == keys[target][0]:
                self.terminating.update(clocks)
                leaf = path, chance, (target, reward, TRUNCATED)
            leaves.append(leaf)
        return leaves

    def _move(self, arrival: Arrival, is_last: bool) -> Hashable:
        target, _, end = arrival
        if end is TERMINATED:
            return target
        key = self._replayer.keys[target]
        if not is_last:
            return key[:-1], end
        return (key[0],)

    def _timed(
        self, starts: tuple[int, ...], rewards: tuple[Any, ...], horizon: int, clocks: set[Variable]
    ) -> Any:
        """One outcome's reward: a ``TimedReward``, or a number if it never changes."""
        if (starts, rewards, horizon) not in self._rewards:
            by_step = np.empty(horizon)
            try:
                for start, stop, reward in zip(starts, (*starts[1:], None), rewards, strict=True):
                    column = self._column(reward, horizon) if type(reward) is Formula else None
                    by_step[start:stop] = reward if column is None else column[start:stop]
            except (ArithmeticError, TypeError, ValueError):  # at a step when it cannot be paid
                self._promote(clocks)
            timed = self._timed_rewards.of_means(by_step, set(map(variance_of, rewards)))
            self._rewards[starts, rewards, horizon] = (
                self._promote(clocks) if timed is None else timed
            )
        return self._rewards[starts, rewards, horizon]

    def _column(self, formula: Formula, horizon: int) -> Floats:
        if (formula, horizon) not in self._columns:
            self._columns[formula, horizon] = np.array(self._values(formula, horizon), np.float64)
        return self._columns[formula, horizon]

    def _values(self, term: Any, horizon: int) -> list[Any]:
        """By the env's own operations in its own order, so that every bit is the same."""
        if type(term) is Formula:
            return list(map(term.operation, *(self._values(x, horizon) for x in term.operands)))
        if type(term) is not Variable:
            return [term] * horizon
        if term not in self._checker.rates:
            self._roles.promote([term])
        origin, rate = self._checker.origins[term], self._checker.rates[term]
        return [origin + time * rate for time in range(horizon)]

    def _promote(self, clocks: Collection[Variable]) -> NoReturn:
        self._roles.promote(clock for clock in clocks if not self._roles.is_waived(clock))
        raise ModelError(f"{min(x.label for x in clocks)} changes the outcome; add it to state=")


def _rewards_of(row: list[Leaf]) -> list[Any]:
    return [arrival[1] for _, _, arrival in row]


def _only_truncates(use: ClockUse) -> bool:
    return not use.reads and all(x.only_truncates or not x.thresholds for x in use.comparisons)


def _clocks_in(term: Any) -> list[Variable]:
    if type(term) is Formula:
        return [clock for operand in term.operands for clock in _clocks_in(operand)]
    return [term] if type(term) is Variable else []
