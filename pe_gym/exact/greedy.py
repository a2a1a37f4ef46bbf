"""``greedy``: the policy that a Q-table, or an array of values, recommends."""

from typing import Any, Literal

import numpy as np

from pe_gym.adapters import as_model
from pe_gym.errors import PolicyError
from pe_gym.exact.problem import q_by_step
from pe_gym.limits import checked_gamma
from pe_gym.policy.greedy_policy import greedy_policy, values_by_state


def greedy(
    q: Any,
    source: Any = None,
    *,
    gamma: float | None = None,
    epsilon: float = 0.0,
    ties: Literal["first", "split"] = "first",
) -> Any:
    """The ε-greedy policy of a Q-table, as action probabilities.

    An array, with actions along its last axis, gives an array. A dict, by observation or by
    ``(observation, action)``, or a data frame gives a dict by observation. Ties go to the first
    action, as with ``argmax``, or are ``"split"`` evenly. ``-inf`` marks an action never taken.

    With ``source`` and ``gamma``, ``q`` is instead a value for each state, and the policy is
    greedy for one backup of those values.
    """
    if source is None and gamma is None:
        return greedy_policy(q, epsilon, ties)
    if source is None or gamma is None:
        raise PolicyError("to be greedy for values, give both: greedy(values, env, gamma=...)")
    model = as_model(source)
    interface = model.interface
    backed_up = q_by_step(model, checked_gamma(gamma))(0, values_by_state(q, interface))
    # An action that is offered ranks above one that is not, even if it is worth -inf.
    ranks = np.nan_to_num(interface.mean(backed_up), nan=np.finfo(float).min)
    ranks = np.where(interface.everywhere(model.available), ranks, -np.inf)
    return interface.observations.keyed(greedy_policy(ranks, epsilon, ties))
