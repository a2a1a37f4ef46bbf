"""Merges states that no sequence of actions can tell apart (probabilistic bisimulation)."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from pe_gym.adapters.discovery.search.graph import End, Graph, summed


def comparable(chances: Iterable[tuple[Hashable, float]]) -> Hashable:
    """A distribution without its last few bits, which depend on the order of the draws."""
    parts = ((key, *math.frexp(chance)) for key, chance in summed(chances).items())
    return frozenset((key, math.ldexp(round(m * 2**48), e - 48)) for key, m, e in parts)


def merged_blocks(graph: Graph, observations: Sequence[Hashable]) -> list[int]:
    """A block number for each node. Blocks start as observations, and split until they agree."""
    numbers: dict[Hashable, int] = {}
    blocks = [
        numbers.setdefault((seen, node in graph.rows), len(numbers))
        for node, seen in enumerate(observations)
    ]
    sizes = Counter(blocks)
    predecessors = defaultdict(set)
    for node, rows in graph.rows.items():
        for row in rows.values():
            for arrival in row:
                predecessors[arrival.node].add(node)

    def behaviour(node: int) -> Hashable:
        return tuple(
            comparable(
                (((observations[to],) if end is End.TERMINATED else blocks[to], reward), chance)
                for (to, reward, end), chance in row.items()
            )
            for row in graph.rows[node].values()
        )

    # Only a node whose successor has moved can have changed, so long chains cost no more.
    agreed: dict[int, Hashable] = {}
    doubtful = set(graph.rows)
    while doubtful:
        groups: dict[int, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for node in sorted(doubtful):
            if sizes[blocks[node]] > 1:
                groups[blocks[node]][behaviour(node)].append(node)
        doubtful = set()
        for block, parts in groups.items():
            if sum(map(len, parts.values())) == sizes[block]:
                agreed[block] = max(parts.items(), key=lambda part: len(part[1]))[0]
            for conduct, nodes in parts.items():
                if conduct != agreed[block]:
                    new = len(sizes)
                    agreed[new], sizes[new] = conduct, len(nodes)
                    sizes[block] -= len(nodes)
                    for node in nodes:
                        blocks[node] = new
                        doubtful |= predecessors[node]
    return blocks
