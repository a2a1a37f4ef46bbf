"""State elimination without subtraction, after Grassmann, Taksar and Heyman.

Every number is a sum, product or quotient of positive ones, so each keeps its relative accuracy
however long episodes are. The same two loops run on floats, for small and banded chains, and on
decimals, where the answer needs a bound that no residual can give.
"""

import decimal
from decimal import Decimal
from typing import Any

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.certificate import UNDERFLOW
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.direct import off_diagonal
from pe_gym.solvers.linear.method import Method
from pe_gym.solvers.tolerance import Tolerance

_DECIMAL_STEPS = 40_000_000
_DECIMALS = decimal.Context(prec=38, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def elimination(chain: Chain, steps_per_state: int, spare_steps: int) -> Method | None:
    """Eliminates states in their own order, or gives None as soon as that proves too costly."""
    factors = _factors(chain, steps_per_state, spare_steps)
    if factors is None:
        return None

    def solve(rewards: Floats, _: Tolerance) -> Floats:
        values = rewards.copy()
        _substitute(*factors, values)
        return values

    return Method("elimination", solve)


def visits_by_elimination(chain: Chain, start: Floats) -> Floats | None:
    """The expected visits to each state, from the same factors."""
    factors = _factors(chain, 0, 100_000_000)
    if factors is None:
        return None
    visits = start.copy()
    _substitute_transposed(*factors, visits)
    return visits if np.isfinite(visits).all() else None


def _factors(
    chain: Chain, steps_per_state: int, spare_steps: int
) -> tuple[Ints, Ints, Floats, Floats] | None:
    n = chain.n_states
    room = min(n * n, n * steps_per_state + spare_steps) + n
    bounds, pivots = np.zeros(2 * n + 1, np.uint32), np.empty(n)
    columns, shares = np.empty(room, np.uint32), np.empty(room)
    factor = _factor.for_work(5 * len(chain.targets) + min(n * n, spare_steps) // 10)
    budget, scratch = (steps_per_state, spare_steps), (np.empty(n), np.zeros(n))
    if not factor(*chain.moves, *budget, bounds, columns, shares, pivots, *scratch):
        return None
    return bounds, columns[: bounds[-1]], shares[: bounds[-1]], pivots


def eliminate_in_decimals(chain: Chain) -> tuple[Floats, Floats] | None:
    """Values and their error bounds, or None if the chain is too large for this."""
    n = chain.n_states
    if 10 * len(chain.targets) > _DECIMAL_STEPS:
        return None
    order = _narrow_order(chain)
    moves = off_diagonal(chain)[order][:, order]
    factors = [0] * (2 * n + 1), _Growing(), _Growing(), [0] * n
    magnitudes = chain.magnitudes + UNDERFLOW / EPSILON * (chain.magnitudes > 0)
    with decimal.localcontext(_DECIMALS):
        system = moves.indptr.tolist(), moves.indices.tolist(), _decimals(moves.data)
        leak = _decimals(chain.exit_probability[order])
        if not _factor.function(*system, leak, 0, _DECIMAL_STEPS, *factors, [0] * n, [0] * n):
            return None
        values, sizes = (
            _decimals(chain.rewards[order]),
            _decimals(magnitudes[order]),
        )
        _substitute.function(*factors, values)
        _substitute.function(*factors, sizes)
    # By the matrix-tree theorem each value is a ratio of sums of products that take one factor
    # from each row. The rounding in the n rows thus moves it by a relative 2n·rounding at most.
    # The decimals' own error, below 1e-20, is covered by the last term.
    relative = np.expm1((2 * n + 1) * chain.rounding * 1.001) + 2 * EPSILON
    values_found, sizes_found = np.array([values, sizes], float)[:, np.argsort(order)]
    return values_found, relative * sizes_found + UNDERFLOW * (sizes_found > 0)


class _Growing(dict[int, Any]):
    """Stands in for an array whose length is not known in advance."""


def _decimals(numbers: Floats) -> list[Decimal]:
    return list(map(Decimal, numbers.tolist()))


def _narrow_order(chain: Chain) -> Ints:
    """Keeps neighbours close, and puts last the hubs that would join everything."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = off_diagonal(chain)
    links = (links + links.T).tocsr()
    degrees = np.diff(links.indptr)
    hub = degrees > 10 * degrees.mean()
    rest = np.flatnonzero(~hub)
    narrow = reverse_cuthill_mckee(links[rest][:, rest], symmetric_mode=True)
    return np.concatenate([rest[narrow], np.flatnonzero(hub)])


@Kernel
def _factor(
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    leak: Floats,
    steps_per_state: int,
    steps: int,
    bounds: Ints,
    columns: Ints,
    shares: Floats,
    pivots: Floats,
    ending: Floats,
    row: Floats,
) -> bool:
    """Row ``s`` keeps its earlier states from ``bounds[2s]``, its later from ``bounds[2s + 1]``."""
    size = 0
    for s in range(len(leak)):
        lowest = highest = s
        for entry in range(offsets[s], offsets[s + 1]):
            target = targets[entry]
            row[target] += chances[entry]
            lowest, highest = min(lowest, target), max(highest, target)
        ends = leak[s]
        for earlier in range(lowest, s):
            chance = row[earlier]
            if chance:  # a move to an earlier state goes wherever that state goes
                row[earlier], columns[size], shares[size] = 0, earlier, chance
                size += 1
                ends += chance * ending[earlier]
                begin, end = bounds[2 * earlier + 1], bounds[2 * earlier + 2]
                for entry in range(begin, end):
                    row[columns[entry]] += chance * shares[entry]
                if begin < end:
                    highest = max(highest, columns[end - 1])
                    steps -= end - begin
        bounds[2 * s + 1], row[s] = size, 0
        leaving = ends
        for later in range(s + 1, highest + 1):
            if row[later]:
                leaving += row[later]
                columns[size], shares[size], row[later] = later, row[later], 0
                size += 1
        steps += steps_per_state - (highest - lowest)
        if steps < 0 or not leaving:
            return False
        for entry in range(bounds[2 * s + 1], size):
            shares[entry] /= leaving
        bounds[2 * s + 2], pivots[s], ending[s] = size, leaving, ends / leaving
    return True


@Kernel
def _substitute(
    bounds: Ints, columns: Ints, shares: Floats, pivots: Floats, values: Floats
) -> None:
    for s in range(len(values)):
        total = values[s]
        for entry in range(bounds[2 * s], bounds[2 * s + 1]):
            total += shares[entry] * values[columns[entry]]
        values[s] = total / pivots[s]
    for s in range(len(values) - 1, -1, -1):
        total = values[s]
        for entry in range(bounds[2 * s + 1], bounds[2 * s + 2]):
            total += shares[entry] * values[columns[entry]]
        values[s] = total


@Kernel
def _substitute_transposed(
    bounds: Ints, columns: Ints, shares: Floats, pivots: Floats, visits: Floats
) -> None:
    for s in range(len(visits)):
        for entry in range(bounds[2 * s + 1], bounds[2 * s + 2]):
            visits[columns[entry]] += shares[entry] * visits[s]
    for s in range(len(visits) - 1, -1, -1):
        visits[s] /= pivots[s]
        for entry in range(bounds[2 * s], bounds[2 * s + 1]):
            visits[columns[entry]] += shares[entry] * visits[s]
