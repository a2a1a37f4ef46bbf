"""Undoes reward shaping at γ = 1.

Shaping adds ``φ(s) - φ(s')`` to each reward, which changes no choice. But it hides which steps pay
nothing, and the proof for very long episodes has to know them.
"""

import math

import numpy as np

from pe_gym.arrays import Floats, Mask, read_only
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.long_run.loops import BALANCE
from pe_gym.solvers.mdp import Mdp

_REFINEMENTS = 3


def unshaped(mdp: Mdp, rows: Mask) -> tuple[Mdp, Floats] | None:
    """The MDP in which these rows, none of which may end, pay nothing; and its potential φ.

    Each policy that ends is worth φ less there. None if no φ explains the rows' rewards.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsmr

    shape = len(rows), mdp.n_states
    moves = mdp.probabilities, mdp.successors.astype(np.int32), mdp.offsets.astype(np.int32)
    own = np.ones(len(rows)), mdp.owner, np.arange(len(rows) + 1)
    drops = (sparse.csr_array(own, shape) - sparse.csr_array(moves, shape))[np.flatnonzero(rows)]
    unit = float(mdp.magnitudes[rows].max())
    potential, most = np.zeros(mdp.n_states), 40 * math.isqrt(mdp.n_states)
    for _ in range(_REFINEMENTS):
        unexplained = (mdp.rewards[rows] - drops @ potential) / unit
        potential += (
            unit * lsmr(drops, unexplained, atol=1e-9, btol=1e-9, conlim=0, maxiter=most)[0]
        )
        rewards = action_values(mdp, 1.0, potential) - potential[mdp.owner]
        misfit = np.abs(rewards[rows]).max() / max(unit, np.abs(potential).max())
        if misfit <= BALANCE / 10:
            rewards[rows] = 0
            return mdp.paying(read_only(rewards)), potential
        if misfit > 1e-4:
            break
    return None
