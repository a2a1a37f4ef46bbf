"""``greedy``: from a Q-table in any form to a policy."""

from typing import Any, Literal

from pe_gym.errors import PolicyError
from pe_gym.policy.forms import entries_of, numeric_array, policy_errors, unwrapped
from pe_gym.policy.greedy_rows import greedy_rows
from pe_gym.policy.written.entries import as_written


def greedy(q: Any, *, epsilon: float = 0.0, ties: Literal["first", "split"] = "first") -> Any:
    """The ε-greedy policy of a Q-table, as action probabilities.

    An array, with actions along its last axis, gives an array. A dict, by observation or by
    ``(observation, action)``, or a data frame gives a dict by observation. Ties go to the first
    action, as with ``argmax``, or are ``"split"`` evenly. ``-inf`` marks an action never taken.
    """
    array = numeric_array(q)
    if array is None:
        with policy_errors("the Q-table"):
            table, _ = unwrapped(q, q_table=True)
            return as_written(entries_of(table, None, q_table=True, typed=True), epsilon, ties)
    if array.ndim < 2 or not array.size:
        raise PolicyError(
            f"the Q-table has shape {array.shape}; "
            "a Q-table holds one row of action values for each observation"
        )
    return greedy_rows(array.astype(float), epsilon, ties)
