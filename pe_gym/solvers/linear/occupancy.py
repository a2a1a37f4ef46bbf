"""Expected visits, ``x = start + γPᵀx``: the values' system, transposed."""

import numpy as np

from pe_gym.arrays import Floats, offsets_of, owners
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.certificate import Ledger
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.elimination import visits_by_elimination
from pe_gym.solvers.linear.method import Goal
from pe_gym.solvers.linear.solving import Ladder
from pe_gym.solvers.mdp import SMALL

_TOLERANCE = 1e-8


def occupancy(chain: Chain, start: Floats) -> Floats:
    """For a chain that always ends. The errors total at most 1e-8 of the longest episode."""
    if chain.n_states <= SMALL and (visits := visits_by_elimination(chain, start)) is not None:
        return visits
    n, sources = chain.n_states, owners(chain.offsets)
    order = np.argsort(chain.targets, kind="stable")
    leaving = chain.leak + np.bincount(sources, chain.chances, n)
    # The same form holds with flows reversed, though this "leak" can be negative.
    reversed_chain = Chain(
        offsets_of(np.bincount(chain.targets, minlength=n)).view(np.uint32),
        sources[order].view(np.uint32),
        chain.chances[order],
        leaving - np.bincount(chain.targets, chain.chances, n),
        chain.stay,
        start.copy(),
        start.copy(),
        chain.rounding,
    )
    ledger = Ledger(reversed_chain)
    # A residual is a wrong start: it adds at most its own mass times the longest episode.
    Ladder(reversed_chain).reduce(ledger, Goal(_TOLERANCE / 100 / n))
    blur = 4 * np.finfo(float).eps * np.abs(ledger.values).sum()
    if not np.abs(ledger.residual).sum() + blur <= _TOLERANCE:
        raise ConvergenceError(
            "episodes are too long for their visits to be counted accurately; give a horizon"
        )
    return np.maximum(ledger.values, 0)
