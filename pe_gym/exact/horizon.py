"""Values over a fixed number of steps, by backward induction."""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.exact.problem import mdp_of, rows_of
from pe_gym.limits import MAX_UPDATES
from pe_gym.model import Model
from pe_gym.progress import Progress
from pe_gym.solvers.backup import Margin, action_values, improve
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import Accuracy, longest_time
from pe_gym.solvers.long_run.loops import settle_loops
from pe_gym.solvers.textbook.policy_evaluation import Sweeper

_ANY_CHANGE = 5e-324


class Induction(NamedTuple):
    """``values`` with the whole horizon to go, and ``next_values`` with one step fewer."""

    values: Floats
    next_values: Floats
    error_bound: float


def check_work(horizon: int, updates_per_step: int) -> None:
    if horizon * updates_per_step > MAX_UPDATES:
        raise ValueError(
            f"horizon is {horizon:,}; on a model of this size the limit is "
            f"{MAX_UPDATES // updates_per_step:,}"
        )


def effective_steps(horizon: int, gamma: float) -> float:
    """How many times one step's error can add up."""
    return min(horizon, 1 / (1 - gamma) if gamma < 1 else math.inf) * ROUND_UP


def follow(chain: Chain, gamma: float, horizon: int, accuracy: Accuracy) -> Induction:
    """From zero, two-array sweep ``k`` gives exactly the values with ``k`` steps to go."""
    sweeper = Sweeper(chain, np.zeros(chain.n_states), in_place=False, order=None)
    check_work(horizon, sweeper.updates)
    with Progress("backward induction", horizon) as progress:
        while sweeper.count < horizon and (sweeper.delta or not sweeper.count):
            sweeper.run(horizon - sweeper.count, _ANY_CHANGE)
            progress.update(sweeper.count)
    rounding = sweeper.rounding(sweeper.peak)
    bound = rounding * effective_steps(horizon, gamma)
    if bound > accuracy.allowed(sweeper.size):  # errors stop adding up when the episode ends
        settled = settle_loops(chain)
        if not settled.n_loops or not chain.magnitudes[settled.known].any():
            bound = min(bound, rounding * longest_time(settled.chain) * ROUND_UP)
    finite = math.isfinite(largest(sweeper.values))
    return Induction(sweeper.values, sweeper.spare, bound if finite else math.inf)


def follow_timed(model: Model, actions: Ints, gamma: float) -> Induction:
    mdp = mdp_of(model)
    check_work(len(actions), len(mdp.done))
    values = later = np.zeros(model.n_states)
    peak = 0.0
    with Progress("backward induction", len(actions)) as progress:
        for done, chosen in enumerate(actions[::-1]):
            values, later = action_values(mdp, gamma, values)[rows_of(model, chosen)], values
            peak = max(largest(values), peak)
            progress.update(done)
    rounding = mdp.rounding * (model.largest_reward + peak)
    return Induction(values, later, rounding * effective_steps(len(actions), gamma))


def best_values(model: Model, gamma: float, horizon: int) -> Floats:
    """The optimal values over a horizon, without keeping the policy."""
    mdp = mdp_of(model)
    check_work(horizon, len(mdp.done))
    values, spare = np.zeros((2, model.n_states))
    policy = mdp.rows[:-1].astype(np.int32)
    with Progress("backward induction", horizon) as progress:
        for done in range(horizon):
            if not improve(mdp, gamma, values, spare, policy, Margin(0.0)).delta:
                break
            values, spare = spare, values
            progress.update(done)
    return values
