"""Textbook sweeps, one at a time or to the end, each with its error bound."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pe_gym.adapters import as_model
from pe_gym.arrays import Floats, read_only
from pe_gym.errors import ModelError
from pe_gym.exact.policies import resolve_policy
from pe_gym.exact.problem import (
    by_row,
    checked_method,
    initial_values,
    mdp_of,
    policy_chain,
    sweep_order,
)
from pe_gym.limits import checked_gamma, checked_positive
from pe_gym.model import Model
from pe_gym.policy import read_policy
from pe_gym.progress import Progress
from pe_gym.solvers.long_run.loops import settle_loops
from pe_gym.solvers.textbook.policy_evaluation import Dynamics
from pe_gym.solvers.textbook.sweep_bounds import BoundedSweeps, SweepProblem
from pe_gym.solvers.tolerance import Tolerance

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
    tolerance = Tolerance(checked_positive("tol", tol))
    options = SweepOptions(checked_method(method, SWEEP_METHODS), order, initial, theta)
    if model.clock is not None:
        raise ModelError(
            "this model's rewards depend on the step, so it has no fixed point to sweep towards; "
            "use evaluate, which counts the steps up to the time limit"
        )
    probabilities = read_policy(resolve_policy(model, policy, gamma), model.interface).stationary()
    return SweepRun(model, probabilities, gamma, tolerance, options).each()


class SweepOptions(NamedTuple):
    """As the caller gave them."""

    method: str
    order: Any
    initial: Any
    theta: float | None


class SweepRun:
    """A run of sweeps on a model. States whose totals the graph settles are left out of it."""

    def __init__(
        self,
        model: Model,
        probabilities: Floats,
        gamma: float,
        tolerance: Tolerance,
        options: SweepOptions,
    ) -> None:
        theta = None if options.theta is None else checked_positive("theta", options.theta)
        values, states = initial_values(model, options.initial), sweep_order(model, options.order)
        self.settled = settled = settle_loops(policy_chain(model, probabilities, gamma))
        if settled.n_loops:
            values[settled.known], states = 0, states[~settled.known[states]]
        dynamics, pi = Dynamics(*mdp_of(model).arrays), read_only(by_row(model, probabilities))
        in_place = options.method == "in_place"
        problem = SweepProblem(dynamics, pi, gamma, in_place, states, settled.chain)
        self.sweeps = BoundedSweeps(problem, values, theta, tolerance)

    def each(self) -> Iterator[Sweep]:
        yield from self._singly()
        if error := self.sweeps.error(self._latest()):
            raise error

    def followed(self, on_step: Callable[[Sweep], None]) -> Sweep:
        """Like ``last``, but one sweep at a time."""
        for sweep in self._singly():
            on_step(sweep)
        return self._latest()

    def last(self) -> Sweep:
        """The last sweep, whether or not it is accurate enough."""
        run = self.sweeps
        with Progress("sweeping") as progress:
            while run.bounds is None:
                run.advance(1 + run.count // 2)  # batches grow, so a short run stays interpreted
                progress.update(note=f"sweep {run.count:,}, bound {run.error_bound:.1e}")
        return self._latest()

    def _singly(self) -> Iterator[Sweep]:
        while self.sweeps.bounds is None:
            self.sweeps.advance(1)
            yield self._latest()

    def _latest(self) -> Sweep:
        run = self.sweeps
        return Sweep(run.count, self.settled.completed(run.values), run.delta, run.error_bound)
