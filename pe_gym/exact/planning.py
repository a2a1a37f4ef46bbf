"""``solve``: an optimal policy that earns the values it reports."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pe_gym.adapters import as_model
from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.exact import problem
from pe_gym.exact.evaluation import evaluate, proven
from pe_gym.exact.playable import all_seeing, best_playable
from pe_gym.exact.policies import resolve_policy
from pe_gym.exact.solution import Solution, playable_policy
from pe_gym.exact.timed_planning import plan_backward
from pe_gym.limits import (
    MAX_HORIZON,
    checked_count,
    checked_gamma,
    checked_horizon,
    checked_positive,
)
from pe_gym.model import Model
from pe_gym.policy import action_probabilities
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import Accuracy
from pe_gym.solvers.planning.planner import Planner
from pe_gym.solvers.planning.policy_iteration import Step, last

__all__ = ["METHODS", "Iteration", "Solution", "iterations", "solve"]

METHODS = ("auto", "policy_iteration", "value_iteration", "modified_policy_iteration")

_DEFAULT_K = 20


@dataclass(frozen=True, eq=False)
class Iteration:
    """One iteration. ``error_bound`` bounds the distance from v*; at γ = 1 it is ``inf``.

    In policy iteration, ``values`` are those of ``policy``, and ``delta`` is what a greedy backup
    would add. In the other methods, ``policy`` made the backup that changed values by ``delta``.
    ``policy`` has an action for each state.
    """

    number: int
    values: Floats
    policy: Any
    delta: float
    error_bound: float


def solve(
    source: Any,
    *,
    gamma: float,
    method: str = "auto",
    tol: float = 1e-8,
    horizon: int | None = None,
    k: int | None = None,
    in_place: bool = False,
    initial: Any = None,
    initial_policy: Any = None,
    on_step: Callable[[Iteration], None] | None = None,
) -> Solution:
    """An optimal policy for an env, id, ``Model`` or table, with its values.

    ``k`` is the number of sweeps in each iteration of modified policy iteration, and ``in_place``
    makes those and value iteration's use one array. A method starts from ``initial`` values or
    from ``initial_policy``. With ``horizon`` the policy depends on the step. ``on_step`` is
    called with each iteration.
    """
    model, gamma = as_model(source), checked_gamma(gamma)
    accuracy = Accuracy(checked_positive("tol", tol), model.largest_reward)
    seen = all_seeing(model) if model.has_hidden_state else model
    if horizon is None:
        run = _Run(model, gamma, accuracy, method, k, in_place, initial, initial_policy)
        solution = run.solution(seen, on_step)
    else:
        problem.checked_method(method, METHODS)
        if in_place or any(option is not None for option in (k, initial, initial_policy, on_step)):
            raise ValueError(
                "a horizon is planned by backward induction; "
                "leave out k, in_place, initial, initial_policy and on_step"
            )
        solution = plan_backward(seen, gamma, checked_horizon(horizon))
    if seen is not model:
        solution = best_playable(model, proven(solution, accuracy), tol)
    return proven(solution, accuracy)


def iterations(
    source: Any,
    *,
    gamma: float,
    method: str = "policy_iteration",
    tol: float = 1e-8,
    k: int | None = None,
    in_place: bool = False,
    initial: Any = None,
    initial_policy: Any = None,
) -> Iterator[Iteration]:
    """Each iteration that ``solve`` makes before it settles ties and proves its answer."""
    model, gamma = as_model(source), checked_gamma(gamma)
    accuracy = Accuracy(checked_positive("tol", tol), model.largest_reward)
    return _Run(model, gamma, accuracy, method, k, in_place, initial, initial_policy).each()


class _Run:
    def __init__(
        self,
        model: Model,
        gamma: float,
        accuracy: Accuracy,
        method: str,
        k: int | None,
        in_place: bool,
        initial: Any,
        initial_policy: Any,
    ) -> None:
        self._model, self._method = model, problem.checked_method(method, METHODS)
        if self._method == "auto" and (k is not None or in_place):
            self._method = "value_iteration" if k is None else "modified_policy_iteration"
        if k is not None and self._method != "modified_policy_iteration":
            raise ValueError("k applies only to method='modified_policy_iteration'")
        if in_place and self._method == "policy_iteration":
            raise ValueError("in_place applies to value iteration and modified policy iteration")
        if initial is not None and initial_policy is not None:
            raise ValueError("give initial or initial_policy, not both")
        self._planner = planner = Planner(problem.mdp_of(model), gamma, accuracy)
        values = None if initial is None else problem.initial_values(model, initial)
        rows = None
        if initial_policy is not None:
            chances = action_probabilities(model, resolve_policy(model, initial_policy, gamma))
            rows = problem.rows_of(model, chances.argmax(axis=1))
            if chances.max(axis=1)[~model.terminal].min(initial=1) < 1:
                rows, values = None, _finite_values(model, chances, gamma)
        self._by_policies = self._method in ("auto", "policy_iteration")
        if self._by_policies:
            self._steps = planner.by_policies(values, rows, eager=self._method == "auto")
        else:
            k = 1 if self._method == "value_iteration" else _DEFAULT_K if k is None else k
            k = checked_count("k", k, most=MAX_HORIZON)
            self._steps = planner.by_values(values, rows, k, in_place)

    def each(self) -> Iterator[Iteration]:
        return (self._iteration(number, step) for number, step in enumerate(self._followed(), 1))

    def _followed(self, on_step: Callable[[Iteration], None] | None = None) -> Iterator[Step]:
        """The method's steps. If it gives up, the partial result is put in the caller's terms."""
        number = 0
        try:
            for number, step in enumerate(self._steps, 1):
                if on_step:
                    on_step(self._iteration(number, step))
                yield step
        except ConvergenceError as error:
            if isinstance(error.result, Step):
                error.result = self._iteration(number, error.result)
            raise

    def solution(self, model: Model, on_step: Callable[[Iteration], None] | None) -> Solution:
        step, count = last(self._followed(on_step), self._method.replace("_", " "))
        planner = self._planner
        plan = planner.conclude(step if self._by_policies else planner.polished(step))
        tied = plan.tied
        if not math.isfinite(largest(plan.values)):  # infinite values tie with their like
            q, own = (
                action_values(planner.mdp, planner.gamma, plan.values),
                plan.values[planner.mdp.owner],
            )
            tied = np.where(np.isfinite(own), tied, (q == own) | (np.isnan(q) & np.isnan(own)))
        actions = problem.actions_of(model, plan.policy)
        return Solution(
            model=model,
            gamma=planner.gamma,
            values=plan.values,
            error_bound=plan.error_bound,
            method="eager_policy_iteration" if self._method == "auto" else self._method,
            sweeps=0 if self._by_policies else count,
            iterations=count,
            probabilities=problem.one_hot(model, actions),
            policy=playable_policy(model, actions),
            optimal_actions=problem.by_action(model, tied, False),
            loops=plan.loops,
            n_loops=plan.n_loops,
        )

    def _iteration(self, number: int, step: Step) -> Iteration:
        planner, model = self._planner, self._model
        values, rows = planner.shown(step)
        bound = math.inf
        if planner.gamma < 1:
            rounding = planner.mdp.rounding * (model.largest_reward + largest(values) + step.delta)
            residual = step.delta * (1 if self._by_policies else planner.gamma) + rounding
            bound = residual / (1 - planner.gamma) * ROUND_UP
        actions = problem.actions_of(model, rows) + model.first_action
        return Iteration(number, values, actions, step.delta, bound)


def _finite_values(model: Model, chances: Floats, gamma: float) -> Floats:
    """A policy that acts at random starts a method from its values."""
    values = evaluate(model, chances, gamma=gamma).values
    return np.nan_to_num(values, posinf=0.0, neginf=0.0)
