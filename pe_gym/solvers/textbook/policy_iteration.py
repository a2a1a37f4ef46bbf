"""Policy iteration, as in section 4.3 of Sutton and Barto.

    Loop:
        V ← the values of π
        For each state s:
            π(s) ← argmax_a Σ_{s', r} p(s', r | s, a) [r + γ V(s')]
    until no state has changed its action

This is the code that runs for ``method="policy_iteration"``.
"""

from collections.abc import Callable, Iterator

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.solvers.backup import Step, action_values
from pe_gym.solvers.graph.reach import made_to_end
from pe_gym.solvers.mdp import Mdp

_ROUNDING = 1e-13


def policy_iteration(
    mdp: Mdp, gamma: float, pi: Ints, evaluate: Callable[[Ints], tuple[Floats, Floats]]
) -> Iterator[Step]:
    """Yields each policy with its values. ``evaluate`` gives those, and a bound on each error."""
    while True:
        v, errors = evaluate(pi)
        q = action_values(mdp, gamma, v)
        yield Step(v, pi, delta=float(np.abs(mdp.best(q) - v).max()))

        # Only a change that is surely for the better is made. Otherwise two equally good actions
        # could take turns for ever (the book's exercise 4.4).
        doubt = _error_of_q(mdp, gamma, v, errors)
        better = q - doubt > (q + doubt)[pi][mdp.owner]
        best = q + doubt >= mdp.best(q - doubt)[mdp.owner]
        improved = np.where(mdp.any_row(better), mdp.first_row(better & best), pi)
        if gamma == 1:  # a policy that never ends would have no values
            improved = made_to_end(mdp, improved, pi)
        if np.array_equal(improved, pi):
            return
        pi = improved


def _error_of_q(mdp: Mdp, gamma: float, v: Floats, errors: Floats) -> Floats:
    rounded_rewards = mdp.paying(_ROUNDING * mdp.magnitudes)
    return action_values(rounded_rewards, gamma, errors + _ROUNDING * np.abs(v))
