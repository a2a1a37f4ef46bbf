"""The direct solve of ``(I - γP) v = r``, by sparse LU."""

from typing import Any

from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.method import Method


def off_diagonal(chain: Chain) -> Any:
    """The chain's moves between different states, as a SciPy matrix of its own."""
    from scipy import sparse

    parts = chain.chances.copy(), chain.targets.astype("int32"), chain.offsets.astype("int32")
    moves = sparse.csr_array(parts, shape=(chain.n_states, chain.n_states))
    moves.sum_duplicates()
    return moves


def sparse_lu(chain: Chain) -> Method | None:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    moves = off_diagonal(chain)
    matrix = sparse.diags_array(chain.exit_probability + moves.sum(axis=1)) - moves
    try:
        # An M-matrix needs no pivoting, which leaves the ordering free to limit fill.
        factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except (RuntimeError, MemoryError):  # singular in floating point, or filled in
        return None
    return Method("direct", lambda rewards, _: factors.solve(rewards))
