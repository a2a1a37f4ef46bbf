"""From a Q-table to a policy."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.errors import PolicyError


def greedy(q: Any, *, epsilon: float = 0.0, ties: Literal["first", "split"] = "first") -> Any:
    """The ε-greedy policy of a Q-table, as action probabilities in the table's own form.

    ``q`` is an ``(S, A)`` array, or a dict from observation to a row. Ties go to the first action,
    as with ``argmax``, or are ``"split"`` evenly. ``-inf`` marks an action that is never taken.
    """
    if not 0 <= epsilon <= 1:
        raise PolicyError(f"epsilon is {epsilon!r}; it must be from 0 to 1")
    if ties not in ("first", "split"):
        raise PolicyError(f"ties is {ties!r}; it must be 'first' or 'split'")
    if not isinstance(q, Mapping):
        return _greedy_rows(q, epsilon, ties)
    policy = dict(zip(q, _greedy_rows(list(q.values()), epsilon, ties), strict=True)) if q else {}
    if isinstance(q, defaultdict) and q.default_factory is not None:
        unseen = _greedy_rows([q.default_factory()], epsilon, ties)[0]
        return defaultdict(unseen.copy, policy)
    return policy


def _greedy_rows(rows: Any, epsilon: float, ties: str) -> Floats:
    form = "a Q-table holds one row of action values for each observation"
    try:
        q = np.asarray(rows, np.float64)
    except (TypeError, ValueError) as error:
        raise PolicyError(f"the Q-table is not a table of numbers; {form}") from error
    if q.ndim != 2 or not q.size:
        raise PolicyError(f"the Q-table has shape {q.shape}; {form}")
    if np.isnan(q).any():
        row, action = np.argwhere(np.isnan(q))[0]
        raise PolicyError(f"q[{row}][{action}] is NaN; use -inf for an action that is never taken")
    best = q == q.max(axis=1, keepdims=True)
    explored = best | (q > -np.inf)
    if ties == "first":
        best = np.arange(q.shape[1]) == q.argmax(axis=1)[:, None]
    policy: Floats = (1 - epsilon) * best / best.sum(axis=1, keepdims=True)
    policy += epsilon * explored / explored.sum(axis=1, keepdims=True)
    return policy
