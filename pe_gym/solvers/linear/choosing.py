"""Which linear methods to try on a chain, cheapest first. Each is set up only when reached."""

from collections.abc import Iterator

from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.direct import (
    LONGEST_FACTORISATION,
    cheapest_factorisation,
    direct_methods,
)
from pe_gym.solvers.linear.elimination import elimination
from pe_gym.solvers.linear.method import Method, renumbered
from pe_gym.solvers.linear.ordering import narrow_order
from pe_gym.solvers.linear.sparse_lu import sparse_lu
from pe_gym.solvers.mdp import SMALL, scatters

_BANDED_STEPS = 24
_QUICK_LEAK = 3e-4
_COMPENSATION = 0.9999  # all of it would let a pivot reach zero
_SAFE_COMPENSATION = 0.85


def automatic_methods(chain: Chain, greedy: bool = False) -> Iterator[Method | None]:
    """A ``greedy`` policy's chain flows one way, which suits relaxing better than merging."""
    if chain.n_states <= SMALL:
        yield from direct_methods(chain)
        return
    from pe_gym.solvers.linear.acyclic import single_pass
    from pe_gym.solvers.linear.aggregation import reversibility
    from pe_gym.solvers.linear.incomplete_lu import incomplete_lu
    from pe_gym.solvers.linear.multigrid import multigrid
    from pe_gym.solvers.linear.two_array import shifted_sweeps

    yield elimination(chain, _BANDED_STEPS, 1000)
    yield single_pass(chain)
    yield shifted_sweeps(chain)
    local = not scatters(chain.offsets, chain.targets)
    diffusive = chain.exit_probability.mean() < _QUICK_LEAK and reversibility(chain) > 0.99
    if greedy:
        yield incomplete_lu(chain, 400, _SAFE_COMPENSATION * local)
    elif not diffusive:
        yield incomplete_lu(chain, 64, _COMPENSATION * local)
    yield (hierarchy := multigrid(chain, thinning=True))
    # Where merging states does not thin the moves, factors would fill in.
    factorable = hierarchy is not None
    del hierarchy
    if diffusive:
        yield incomplete_lu(chain, 64, _COMPENSATION * local)
    if factorable:
        yield sparse_lu(chain)
    yield incomplete_lu(chain, 2000, 0.0)
    if not factorable:  # dense clusters that seldom meet
        yield multigrid(chain, thinning=False)
    if not factorable:
        order = narrow_order(chain)
        cheapest = cheapest_factorisation(chain.restricted_to(order))
        if cheapest.cost <= LONGEST_FACTORISATION:
            yield renumbered(cheapest.build(), order)
