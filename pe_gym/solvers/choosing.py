"""Which linear methods to try on a chain, cheapest first. Each is set up only when reached."""

from collections.abc import Iterator

from pe_gym.solvers.chain import Chain
from pe_gym.solvers.direct import sparse_lu
from pe_gym.solvers.elimination import elimination
from pe_gym.solvers.mdp import SMALL
from pe_gym.solvers.method import Method

_SMALL_STEPS = 1_000_000
_BANDED_STEPS = 24
_QUICK_LEAK = 3e-4
_LU_ALWAYS_FITS = 10_000


def direct_methods(chain: Chain) -> Iterator[Method | None]:
    if chain.n_states <= SMALL and (method := elimination(chain, 0, _SMALL_STEPS)):
        yield method._replace(name="direct")
    yield sparse_lu(chain)


def automatic_methods(chain: Chain) -> Iterator[Method | None]:
    if chain.n_states <= SMALL:
        yield from direct_methods(chain)
        return
    from pe_gym.solvers.acyclic import single_pass
    from pe_gym.solvers.aggregation import reversibility
    from pe_gym.solvers.incomplete_lu import incomplete_lu
    from pe_gym.solvers.multigrid import multigrid
    from pe_gym.solvers.two_array import shifted_sweeps

    yield elimination(chain, _BANDED_STEPS, 1000)
    yield single_pass(chain)
    yield shifted_sweeps(chain)
    diffusive = chain.leak.mean() < _QUICK_LEAK and reversibility(chain) > 0.99
    if not diffusive:
        yield incomplete_lu(chain, patience=64)
    yield (hierarchy := multigrid(chain))
    if diffusive:
        yield incomplete_lu(chain, patience=64)
    # Where merging states does not thin the moves, factors would fill in.
    factorable = hierarchy is not None or chain.n_states <= _LU_ALWAYS_FITS
    del hierarchy
    if factorable:
        yield sparse_lu(chain)
    yield incomplete_lu(chain, patience=2000)
    if not factorable and len(chain.targets) <= 3 * chain.n_states:  # close to a tree
        yield sparse_lu(chain)
