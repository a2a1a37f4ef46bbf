"""Takes a step count back out of the state, where it was looked at but changed nothing."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from pe_gym.adapters.discovery.search.graph import Arrival, End, Graph, Row, summed
from pe_gym.adapters.discovery.search.merging import merged_blocks
from pe_gym.adapters.discovery.search.replay import Node

_View = TypeVar("_View", bound=Hashable)
_Place = tuple[int, ...]
_UNEXPLORED = -1


def without_step_count(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """One node for all times, if every row is the same at every step. Otherwise ``graph``."""
    counting = _step_counts(graph, nodes)

    @cache
    def timeless(node: int) -> Hashable:
        observation, key = nodes[node]
        return observation, tuple(leaf for leaf in _leaves(key.exact) if leaf[0] not in counting)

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
        if _truncates(rows):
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


def closed_at_truncation(
    graph: Graph, observations: list[Hashable]
) -> tuple[Graph, list[Hashable]]:
    """Settles what follows the env's own truncation, where a count has stopped growing.

    If the last step is like an earlier one, the env could go on. Otherwise, as with a penalty for
    running out of time, it must not repeat: it leads to new nodes, which have no rows.
    """
    last = {node for node, rows in graph.rows.items() if _truncates(rows)}
    if not last:
        return graph, observations
    blocks = merged_blocks(graph, observations)
    if {blocks[node] for node in last} <= {blocks[node] for node in graph.rows.keys() - last}:
        return dataclasses.replace(graph, cut_at=None), observations

    def stopped(arrival: Arrival) -> Arrival:
        return arrival._replace(node=arrival.node + len(observations))

    rows = graph.rows | {node: _viewed(graph.rows[node], stopped) for node in last}
    return dataclasses.replace(graph, rows=rows), observations * 2


def _truncates(rows: dict[int, Row]) -> bool:
    return any(arrival.end is End.TRUNCATED for row in rows.values() for arrival in row)


def _viewed(
    rows: dict[int, Row], view: Callable[[Arrival], _View]
) -> dict[int, dict[_View, float]]:
    return {a: summed((view(to), p) for to, p in row.items()) for a, row in rows.items()}


def _step_counts(graph: Graph, nodes: Sequence[Node]) -> set[_Place]:
    """The places in a key whose value depends on the step alone."""
    steps = [graph.depths[node] for node in graph.rows]
    columns = defaultdict(list)
    for node in graph.rows:
        for place, value in _leaves(nodes[node].key.exact):
            columns[place].append(value)
    return {
        place
        for place, column in columns.items()
        if len(column) == len(steps)
        and len(set(zip(steps, column, strict=True))) == len(set(steps)) == len(set(column)) > 1
    }


def _leaves(parts: tuple[Hashable, ...], place: _Place = ()) -> Iterator[tuple[_Place, Hashable]]:
    """A count may be one field of a dataclass, or one item of a list or dict."""
    for index, part in enumerate(parts):
        if type(part) is tuple and part:
            yield from _leaves(part, (*place, index))
        else:
            yield (*place, index), part
