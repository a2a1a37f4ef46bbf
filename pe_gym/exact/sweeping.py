"""Textbook sweeps, one at a time or to the end, each with its error bound."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pe_gym.adapters import as_model
from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.exact.policies import resolve_policy
from pe_gym.exact.problem import checked_method, initial_values, policy_chain, sweep_order
from pe_gym.limits import checked_gamma, checked_positive
from pe_gym.model import Model
from pe_gym.policy import action_probabilities
from pe_gym.progress import Progress
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import Accuracy, longest_time, solve_chain
from pe_gym.solvers.long_run.loops import Settled, settle_loops
from pe_gym.solvers.pacing import Pace
from pe_gym.solvers.textbook.policy_evaluation import Sweeper

SWEEP_METHODS = ("in_place", "two_array")


@dataclass(frozen=True, eq=False)
class Sweep:
    """The values after sweep ``number``, the largest change Δ in it, and a bound on their error."""

    number: int
    values: Floats
    delta: float
    error_bound: float


def sweeps(
    source: Any,
    policy: Any,
    *,
    gamma: float,
    method: str = "in_place",
    order: Any = None,
    initial: Any = None,
    theta: float | None = None,
    tol: float = 1e-8,
) -> Iterator[Sweep]:
    """Each sweep of iterative policy evaluation, up to the one at which ``evaluate`` would stop."""
    model, gamma = as_model(source), checked_gamma(gamma)
    probabilities = action_probabilities(model, resolve_policy(model, policy, gamma))
    settled = settle_loops(policy_chain(model, probabilities, gamma))
    method = checked_method(method, SWEEP_METHODS)
    return SweepRun(model, settled, gamma, method, order, initial, theta, tol).each()


class SweepRun:
    """Sweeps until Δ < ``theta`` if that is given, or else until the bound meets ``tol``."""

    def __init__(
        self,
        model: Model,
        settled: Settled,
        gamma: float,
        method: str,
        order: Any,
        initial: Any,
        theta: float | None,
        tol: float,
    ) -> None:
        self._theta = None if theta is None else checked_positive("theta", theta)
        self._accuracy = Accuracy(checked_positive("tol", tol), model.largest_reward)
        values = initial_values(model, initial)
        if settled.n_loops:
            values[settled.known] = 0
        self._sweeper = Sweeper(
            settled.chain, values, method == "in_place", sweep_order(model, order)
        )
        self._settled, self._gamma = settled, gamma
        self._time = longest_time(settled.chain)
        self._pace = Pace(self._sweeper.updates, self._time)
        self._bound, self._goal = math.inf, self._theta or math.inf
        self._finished = False
        self.failure: str | None = None

    def each(self) -> Iterator[Sweep]:
        yield from self._singly()
        if self.failure:
            raise ConvergenceError(self.failure, self._latest())

    def followed(self, on_step: Callable[[Sweep], None]) -> Sweep:
        """Like ``last``, but one sweep at a time."""
        for sweep in self._singly():
            on_step(sweep)
        return self._latest()

    def last(self) -> Sweep:
        with Progress("sweeping") as progress:
            while not self._finished:
                # Batches grow slowly, so that a short run stays interpreted.
                self._advance(1 + self._sweeper.count // 2)
                progress.update(note=f"sweep {self._sweeper.count:,}, bound {self._bound:.1e}")
        return self._latest()

    def _singly(self) -> Iterator[Sweep]:
        while not self._finished:
            self._advance(1)
            yield self._latest()

    def _latest(self) -> Sweep:
        sweeper = self._sweeper
        values = self._settled.completed(sweeper.values)
        return Sweep(sweeper.count, values, sweeper.delta, self._bound)

    def _advance(self, most: int) -> None:
        sweeper, gamma = self._sweeper, self._gamma
        # A batch must not run past the first sweep that could be the last, however v grows.
        growth = min(most, self._time) * sweeper.delta if self._theta is None else 0.0
        ceiling = self._accuracy.allowed(sweeper.size + growth) / self._time / max(gamma, 1e-300)
        floor = sweeper.rounding(sweeper.size + growth)
        sweeper.run(most, self._theta or 1.01 * max(ceiling, floor))
        if sweeper.size < 1e-280 and not sweeper.chain.magnitudes.any():
            sweeper.values[:] = sweeper.size = sweeper.delta = 0  # all that is left of `initial`
        # After a sweep of either kind, no residual exceeds γΔ.
        rounding = sweeper.rounding(sweeper.size + sweeper.delta)
        residual = gamma * sweeper.delta + rounding
        self._bound = residual * self._time * ROUND_UP if residual else 0.0
        if self._theta is not None:
            self._finished = sweeper.delta < self._theta
        else:
            allowed = self._accuracy.allowed(sweeper.size)
            self._goal = allowed / self._time
            if self._bound > allowed and gamma * sweeper.delta <= rounding / 50:
                self._bound_by_solving(allowed)
            self._finished |= self._bound <= allowed
        overflowed = not math.isfinite(self._bound) and not math.isfinite(largest(sweeper.values))
        if overflowed or (
            not self._finished and self._pace.hopeless(sweeper.count, sweeper.delta, self._goal)
        ):
            self._give_up(self._pace.needed or math.inf)

    def _bound_by_solving(self, allowed: float) -> None:
        """Once Δ is lost in rounding it proves no more, so measure against a proven solve."""
        exact = solve_chain(
            self._settled.chain, self._accuracy._replace(tol=self._accuracy.tol / 2)
        )
        distance = largest(exact.values - self._sweeper.values)
        self._bound = min(self._bound, (distance + exact.error_bound) * ROUND_UP)
        if not self._bound <= allowed:
            self._give_up(math.inf)

    def _give_up(self, needed: float) -> None:
        self._finished = True
        outlook = f"would need about {needed:.0e}" if needed < math.inf else "will not get closer"
        self.failure = (
            f"after {self._sweeper.count:,} sweeps the error bound is {self._bound:.3g}, and "
            f"sweeps {outlook} (episodes last up to {self._time:.3g} steps); use method='auto'"
        )
