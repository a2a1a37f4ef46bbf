"""Orders of a chain's states that suit its moves, however the states were numbered."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain

_HUB_DEGREE = 10  # times the mean


class Links(NamedTuple):
    """State ``s`` is linked to ``targets[offsets[s]:offsets[s + 1]]``."""

    offsets: Ints
    targets: Ints


def predecessors(chain: Chain) -> Links:
    back = Links(np.zeros(chain.n_states + 2, np.uint32), np.empty(len(chain.targets), np.uint32))
    _transpose(Links(chain.offsets, chain.targets), back)
    return Links(back.offsets[:-1], back.targets)


def outward_order(chain: Chain, goals: Mask) -> Ints:
    """The ``goals``, then the other states by the fewest moves that lead to one of them."""
    order, seen = np.empty(chain.n_states, np.uint32), goals.copy()
    count = np.count_nonzero(goals)
    order[:count] = np.flatnonzero(goals)
    none = Links(np.zeros(chain.n_states + 1, np.uint32), np.empty(0, np.uint32))
    _breadth_first(
        predecessors(chain), none, np.arange(len(goals), dtype=np.uint32), seen, order, count
    )
    return order


def narrow_order(chain: Chain) -> Ints:
    """Keeps linked states close together, after Cuthill and McKee.

    Hubs, such as the start to which every crash returns, would link everything, so they come last.
    """
    n, forth, back = chain.n_states, Links(chain.offsets, chain.targets), predecessors(chain)
    hubs = np.diff(forth.offsets + back.offsets) > _HUB_DEGREE * (2 * len(chain.targets) / n + 1)
    order, count = np.empty(n, np.uint32), n - np.count_nonzero(hubs)
    _breadth_first(forth, back, np.arange(n, dtype=np.uint32), hubs.copy(), order, 0)
    # A second search, from the far end of the first, has narrower levels.
    _breadth_first(forth, back, order[:count][::-1].copy(), hubs.copy(), order, 0)
    order[count:] = np.flatnonzero(hubs)
    return order


@Kernel
def _transpose(links: Links, back: Links) -> None:
    offsets, targets = links
    ends, sources = back
    for entry in range(len(targets)):
        ends[targets[entry] + 2] += 1
    for s in range(2, len(ends)):
        ends[s] += ends[s - 1]
    for s in range(len(offsets) - 1):
        for entry in range(offsets[s], offsets[s + 1]):
            place = ends[targets[entry] + 1]
            sources[place], ends[targets[entry] + 1] = s, place + 1


@Kernel
def _breadth_first(
    one: Links, other: Links, roots: Ints, seen: Mask, order: Ints, count: int
) -> None:
    """Extends ``order[:count]`` along both sets of links, and then from each root not yet seen."""
    head = next_root = 0
    while True:
        if head == count:
            while next_root < len(roots) and seen[roots[next_root]]:
                next_root += 1
            if next_root == len(roots):
                return
            order[count], seen[roots[next_root]] = roots[next_root], True
            count += 1
        s = order[head]
        head += 1
        for entry in range(one.offsets[s], one.offsets[s + 1]):
            if not seen[one.targets[entry]]:
                order[count], seen[one.targets[entry]] = one.targets[entry], True
                count += 1
        for entry in range(other.offsets[s], other.offsets[s + 1]):
            if not seen[other.targets[entry]]:
                order[count], seen[other.targets[entry]] = other.targets[entry], True
                count += 1
