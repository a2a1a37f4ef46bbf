"""Value iteration, and modified policy iteration, of which it is the case k = 1."""

import math
from collections.abc import Iterator

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.backup import Margin, improve
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.linear.solving import Accuracy
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.pacing import Pace
from pe_gym.solvers.planning.policy_iteration import Step
from pe_gym.solvers.textbook.policy_evaluation import Sweeper

_OVERHEAD = 10_000  # one iteration's Python, counted in updates


def value_iteration(
    mdp: Mdp, gamma: float, accuracy: Accuracy, values: Floats, k: int, in_place: bool
) -> Iterator[Step]:
    """Each iteration is one greedy sweep, then ``k - 1`` sweeps that evaluate its policy."""
    policy = mdp.rows[:-1].astype(np.int32)
    pace = Pace(k * len(mdp.done) + _OVERHEAD, 1 / (1 - gamma) if gamma < 1 else math.inf)
    for number in range(1, 2**62):
        new, policy = values.copy(), policy.copy()
        delta, size, _ = improve(mdp, gamma, new if in_place else values, new, policy, Margin(0.0))
        yield Step(new, policy, delta)
        # At γ = 1 no Δ proves anything; the proof comes from evaluating the policy afterwards.
        goal = accuracy.allowed(size) * (1 - gamma if gamma < 1 else 1.0)
        if gamma * delta <= max(goal, mdp.rounding * size, 1e-300):
            return
        if gamma == 1:
            # Δ stays flat while values cross the model. After that, a crawl is left to the finish.
            if number > 2 * mdp.n_states and pace.hopeless(number, delta, goal):
                return
        elif pace.hopeless(number, delta, goal):
            raise ConvergenceError(
                f"after {number:,} iterations values still change by {delta:.3g}, too slowly to "
                "settle within the limit on work; use method='auto'",
                Step(new, policy, delta),
            )
        values = new
        if k > 1:
            sweeper = Sweeper(chain_of(mdp, policy, gamma), new.copy(), in_place, None)
            while sweeper.count < k - 1:
                sweeper.run(k - 1 - sweeper.count, 0.0)
            values = sweeper.values
