"""``evaluate``: a policy's values, with a proven error bound."""

from collections.abc import Callable
from typing import Any, TypeVar

from pe_gym.adapters import as_model
from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError, PolicyError
from pe_gym.exact import horizon as horizons
from pe_gym.exact.policies import resolve_policy, timed_actions
from pe_gym.exact.problem import checked_method, initial_values, one_hot, policy_chain
from pe_gym.exact.result import Evaluation
from pe_gym.exact.sweeping import SWEEP_METHODS, Sweep, SweepOptions, SweepRun
from pe_gym.limits import checked_gamma, checked_horizon, checked_positive
from pe_gym.model import Model
from pe_gym.policy import TimedPolicy, action_probabilities
from pe_gym.solvers.linear.choosing import automatic_methods
from pe_gym.solvers.linear.direct import direct_methods
from pe_gym.solvers.linear.method import largest_finite
from pe_gym.solvers.linear.solving import Accuracy, solve_chain
from pe_gym.solvers.long_run.loops import Settled, settle_loops
from pe_gym.solvers.tolerance import Tolerance, scales

__all__ = ["METHODS", "Evaluation", "evaluate", "proven"]

METHODS = ("auto", "direct", *SWEEP_METHODS)

_Result = TypeVar("_Result", bound=Evaluation)


def evaluate(
    source: Any,
    policy: Any,
    *,
    gamma: float,
    method: str = "auto",
    tol: float = 1e-8,
    theta: float | None = None,
    horizon: int | None = None,
    order: Any = None,
    initial: Any = None,
    on_step: Callable[[Sweep], None] | None = None,
) -> Evaluation:
    """Solves v(s) = Σ π(a|s) Σ p(s', r|s, a) [r + γ v(s')] for an env, id, ``Model`` or table.

    The error bound is at most ``tol`` times the largest value or reward, or ``ConvergenceError``
    is raised. ``theta`` asks for the textbook stop, Δ < θ, instead. ``horizon`` counts only so
    many steps. ``order`` and ``initial`` set the order of sweeps and their first values, and
    ``on_step`` is called with each sweep.
    """
    gamma, tol = checked_gamma(gamma), checked_positive("tol", tol)
    method = checked_method(method, METHODS)
    model = as_model(source)
    accuracy = Accuracy(tol, model.largest_reward)
    policy = resolve_policy(model, policy, gamma)
    sweeping = theta is not None or order is not None or on_step is not None
    if horizon is not None or isinstance(policy, TimedPolicy):
        if sweeping or initial is not None:
            raise ValueError(
                "a horizon fixes the sweeps (two arrays, from 0, one for each step); "
                "leave out theta, order, initial and on_step"
            )
        return proven(_over_horizon(model, policy, gamma, horizon, accuracy), accuracy)
    if sweeping and method == "direct":
        raise ValueError(
            "theta, order and on_step apply to sweeps; use method='in_place' or 'two_array'"
        )

    probabilities = action_probabilities(model, policy)
    tolerance = Tolerance(tol)

    def result(
        settled: Settled, values: Floats, bound: float, method: str, sweeps: int = 0
    ) -> Evaluation:
        return Evaluation(
            model=model,
            gamma=gamma,
            probabilities=probabilities,
            values=values,
            error_bound=bound,
            method=method,
            sweeps=sweeps,
            loops=settled.loops,
            n_loops=settled.n_loops,
        )

    if sweeping or method in SWEEP_METHODS:
        method = "in_place" if method == "auto" else method
        run = SweepRun(
            model, probabilities, gamma, tolerance, SweepOptions(method, order, initial, theta)
        )
        last = run.followed(on_step) if on_step else run.last()
        swept = result(run.settled, last.values, last.error_bound, method, last.number)
        if error := run.sweeps.error(swept):
            raise error
        return swept
    settled = settle_loops(policy_chain(model, probabilities, gamma))
    methods = direct_methods if method == "direct" else automatic_methods
    start = None if initial is None else initial_values(model, initial)
    found = solve_chain(settled.chain, tolerance, methods, start)
    solved = result(settled, settled.completed(found.values), found.error_bound, found.method)
    if not found.proven:
        raise tolerance.unproven(found.bounds, scales(settled.chain, found.values), solved)
    return solved


def proven(result: _Result, accuracy: Accuracy) -> _Result:
    """The result, provided that its bound is as small as was asked."""
    bound = result.error_bound
    if bound <= accuracy.allowed(0) or bound <= accuracy.allowed(largest_finite(result.values)):
        return result
    raise ConvergenceError(
        f"the best error bound that could be proven is {bound:.3g}, but tol={accuracy.tol:g} "
        f"allows {accuracy.allowed(largest_finite(result.values)):.3g}; raise tol or lower gamma. "
        "The error's .result holds the values found",
        result,
    )


def _over_horizon(
    model: Model, policy: Any, gamma: float, horizon: int | None, accuracy: Accuracy
) -> Evaluation:
    horizon = checked_horizon(len(policy) if horizon is None else horizon)
    actions = None
    if isinstance(policy, TimedPolicy):
        if horizon > len(policy):
            raise PolicyError(
                f"the policy covers {len(policy):,} steps, but the horizon is {horizon:,}; "
                "solve for the longer horizon"
            )
        actions = timed_actions(model, policy)[:horizon]
        induction = horizons.follow_timed(model, actions, gamma)
        first = actions[0] if horizon else model.available.argmax(axis=1)
        probabilities = one_hot(model, first)
    else:
        probabilities = action_probabilities(model, policy)
        chain = policy_chain(model, probabilities, gamma)
        induction = horizons.follow(chain, gamma, horizon, accuracy)
    return Evaluation(
        model=model,
        gamma=gamma,
        probabilities=probabilities,
        method="backward_induction",
        sweeps=horizon,
        horizon=horizon,
        timed_actions=actions,
        **induction._asdict(),
    )
