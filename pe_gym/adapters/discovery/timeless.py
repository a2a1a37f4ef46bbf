"""Takes a step count back out of the state, where it was looked at but changed nothing."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from pe_gym.adapters.discovery.graph import Arrival, End, Graph, Row, summed
from pe_gym.adapters.discovery.replay import Node

_View = TypeVar("_View", bound=Hashable)
_UNEXPLORED = -1


def without_step_count(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """One node for all times, if every row is the same at every step. Otherwise ``graph``."""
    counting = _step_counts(graph, nodes)

    def timeless(node: int) -> Hashable:
        observation, key = nodes[node]
        return observation, tuple(part for i, part in enumerate(key.exact) if i not in counting)

    earliest = {timeless(node): node for node in reversed(graph.rows)}
    endings: dict[Hashable, int] = {}

    def moved(arrival: Arrival) -> Arrival:
        if arrival.end is End.TERMINATED:
            ending = endings.setdefault(nodes[arrival.node].observation, arrival.node)
            return arrival._replace(node=ending)
        return arrival._replace(node=earliest.get(timeless(arrival.node), _UNEXPLORED))

    def shown(arrival: Arrival) -> Hashable:
        return nodes[arrival.node].observation, arrival.reward, arrival.end is End.TERMINATED

    merged: dict[int, dict[int, Row]] = {}
    for node, rows in graph.rows.items():
        first = earliest[timeless(node)]
        if any(arrival.end is End.TRUNCATED for row in rows.values() for arrival in row):
            # What the env holds after its last step cannot matter.
            alike = first in merged and _viewed(rows, shown) == _viewed(merged[first], shown)
        else:
            now = _viewed(rows, moved)
            explored = all(to.node != _UNEXPLORED for row in now.values() for to in row)
            alike = explored and merged.setdefault(first, now) == now
        if not alike:
            return graph
    starts = [summed((earliest[timeless(n)], p) for n, p in s.items()) for s in graph.starts]
    return dataclasses.replace(graph, rows=merged, starts=starts, cut_at=None)


def _viewed(
    rows: dict[int, Row], view: Callable[[Arrival], _View]
) -> dict[int, dict[_View, float]]:
    return {a: summed((view(to), p) for to, p in row.items()) for a, row in rows.items()}


def _step_counts(graph: Graph, nodes: Sequence[Node]) -> set[int]:
    """The places in a key whose value depends on the step alone."""
    steps = [graph.depths[node] for node in graph.rows]
    columns = zip(*(nodes[node].key.exact for node in graph.rows), strict=True)
    return {
        place
        for place, column in enumerate(columns)
        if len(set(zip(steps, column, strict=True))) == len(set(steps)) == len(set(column)) > 1
    }
