"""The best policy over a fixed number of steps, by backward induction."""

from collections.abc import Callable

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.exact.horizon import check_work, effective_steps
from pe_gym.exact.problem import actions_of, by_action, mdp_of, one_hot
from pe_gym.exact.solution import Solution, playable_policy
from pe_gym.limits import MAX_TIMED_POLICY_ENTRIES
from pe_gym.model import Model
from pe_gym.progress import Progress
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.policy_iteration import TIE

Merit = Callable[[int, Floats], Floats]
"""From a step and the q of each row, the numbers by which to rank the rows."""


def plan_backward(model: Model, gamma: float, horizon: int, merit: Merit | None = None) -> Solution:
    mdp = mdp_of(model)
    check_work(horizon, 10 * len(mdp.done))
    if horizon * model.n_states > MAX_TIMED_POLICY_ENTRIES:
        raise ValueError(
            f"horizon is {horizon:,}; a policy for each step of this model allows at most "
            f"{MAX_TIMED_POLICY_ENTRIES // model.n_states:,}"
        )
    actions = np.empty((horizon, model.n_states), np.min_scalar_type(-model.n_actions))
    values = later = lengths = np.zeros(model.n_states)
    tied: Mask = np.ones(len(mdp.rewards), bool)
    rows: Ints = mdp.rows[:-1]
    timing = mdp.paying(np.full(len(tied), -1.0)) if gamma == 1 and merit is None else None
    peak = conceded = 0.0
    with Progress("backward induction", horizon) as progress, np.errstate(all="ignore"):
        for step in reversed(range(horizon)):
            q = action_values(mdp, gamma, values)
            tied = _ties(
                mdp, q if merit is None else merit(step, q), mdp.magnitudes * (merit is None)
            )
            rows = mdp.first_row(tied)
            if timing is not None:  # among equal values, end soonest
                times = np.where(tied, action_values(timing, 1.0, lengths), -np.inf)
                rows = mdp.first_row(_ties(mdp, times, timing.magnitudes))
                lengths = times[rows]
            values, later = q[rows], values
            actions[step] = actions_of(model, rows)
            peak = max(largest(values), peak)
            conceded = gamma * conceded + (largest(mdp.best(q) - values) if merit is None else 0)
            progress.update(horizon - step)
    rounding = mdp.rounding * (model.largest_reward + peak) * effective_steps(horizon, gamma)
    return Solution(
        model=model,
        gamma=gamma,
        values=values,
        next_values=later,
        error_bound=2 * rounding + conceded,
        method="backward_induction",
        horizon=horizon,
        sweeps=horizon,
        iterations=horizon,
        probabilities=one_hot(model, actions_of(model, rows)),
        timed_actions=actions,
        policy=playable_policy(model, actions),
        optimal_actions=by_action(model, tied, False),
    )


def _ties(mdp: Mdp, merits: Floats, magnitudes: Floats) -> Mask:
    best = mdp.best(merits)[mdp.owner]
    return ~(merits < best - TIE / 100 * (np.abs(best) + magnitudes))
