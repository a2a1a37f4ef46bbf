"""A model as the arrays that other MDP libraries take.

They know nothing of ``done``, so an outcome that ends the episode leads to a state that pays
nothing for ever: its own successor if that is terminal, or else one extra, last state.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from pe_gym.arrays import Floats, Mask, owners
from pe_gym.errors import ModelError
from pe_gym.model.outcomes import Outcomes, terminal_states

MAX_DENSE_ENTRIES = 500_000_000


def toolbox_arrays(outcomes: Outcomes, rewards: Floats, sparse: bool) -> tuple[Any, Floats]:
    matrix, rewards, offered = _without_done(outcomes, rewards)
    n_states, n_actions = offered.shape
    # The toolbox wants every action in every state. A copy of an offered one changes no value,
    # and with a lower reward it is never chosen.
    actions = np.where(offered, np.arange(n_actions), offered.argmax(axis=1)[:, None])
    rows = np.arange(n_states)[:, None] * n_actions + actions
    rewards = rewards[rows] - ~offered * max(np.abs(outcomes.rewards).max(), 1.0)
    if sparse:
        return [matrix[column] for column in rows.T], rewards
    if n_actions * n_states**2 > MAX_DENSE_ENTRIES:
        raise ModelError(
            f"dense transitions would hold {n_actions * n_states**2:,} numbers; "
            f"the limit is {MAX_DENSE_ENTRIES:,}, so pass sparse=True"
        )
    return matrix[rows.T.ravel()].toarray().reshape(n_actions, n_states, n_states), rewards


def quantecon_arrays(outcomes: Outcomes, rewards: Floats) -> dict[str, Any]:
    matrix, rewards, offered = _without_done(outcomes, rewards)
    rows = np.flatnonzero(offered)
    states, actions = np.divmod(rows, outcomes.n_actions)
    return {"R": rewards[rows], "Q": matrix[rows], "s_indices": states, "a_indices": actions}


def _without_done(outcomes: Outcomes, rewards: Floats) -> tuple[Any, Floats, Mask]:
    """Transitions and rewards with row ``s * A + a``, and the ``(S, A)`` actions on offer."""
    n_actions, offsets, chances, successors, _, done = outcomes
    end = outcomes.n_states
    targets = np.where(done & ~terminal_states(outcomes)[successors], end, successors)
    rows, rewards = owners(offsets), rewards.ravel()
    offered = (np.diff(offsets) > 0).reshape(-1, n_actions)
    if (targets == end).any():
        rows = np.append(rows, end * n_actions + np.arange(n_actions))
        targets = np.append(targets, np.full(n_actions, end))
        chances = np.append(chances, np.ones(n_actions))
        rewards = np.append(rewards, np.zeros(n_actions))
        offered = np.vstack([offered, np.ones(n_actions, bool)])
    matrix: Any = csr_matrix((chances, (rows, targets)), shape=(offered.size, len(offered)))
    # The toolbox refuses a row that misses 1 by more than ten roundings.
    matrix.data /= np.repeat(matrix @ np.ones(len(offered)), np.diff(matrix.indptr))
    return matrix, rewards, offered
