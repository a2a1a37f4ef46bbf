"""Numbers the merged states and writes their Model."""

from collections.abc import Hashable, Sequence
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery.search.graph import End, Graph, summed
from pe_gym.adapters.observations import in_order, range_of
from pe_gym.limits import check_size
from pe_gym.model import Model


def assembled(
    graph: Graph,
    observations: Sequence[Hashable],
    blocks: list[int],
    observation_space: spaces.Space[Any] | None,
    actions: range,
    reencodings: Sequence[Hashable] | None = None,
) -> Model:
    """One state for each observation comes first; states hidden behind them follow."""
    members, endings = _reached(graph, blocks)
    seen = dict.fromkeys(observations[node] for node in (*members.values(), *endings))
    if all(observations[node] is not None for node in members.values() if node in graph.rows):
        seen.pop(None, None)  # it is only ever the last of an episode, where it means nothing
    distinct = in_order(seen, observation_space, reencodings)
    if range_of(observation_space) not in (None, distinct):  # the env does not keep to its space
        observation_space = None
    check_size(len(distinct), len(actions))
    first = {observation: state for state, observation in enumerate(distinct)}
    shown, states, taken = list(distinct), {}, set()
    for block, node in sorted(members.items(), key=lambda member: member[1] not in graph.rows):
        observation = observations[node]
        if observation in taken or observation not in first:
            states[block] = len(shown)
            shown.append(observation if observation in first else distinct[-1])
        else:
            states[block] = first[observation]
            taken.add(observation)

    def successor(state: int, node: int, end: End) -> int:
        if end is End.TERMINATED:
            return first.get(observations[node], state)
        return states[blocks[node]]

    # A state that gets no rows of its own is terminal.
    table = [{a: [(1.0, s, 0.0, True)] for a in range(len(actions))} for s in range(len(shown))]
    for block, node in members.items():
        if graph.rows.get(node):
            table[states[block]] = {}
        for action, row in graph.rows.get(node, {}).items():
            chances = summed(
                ((successor(states[block], to, end), reward, end is End.TERMINATED), chance)
                for (to, reward, end), chance in row.items()
            )
            table[states[block]][action - actions.start] = [(p, *to) for to, p in chances.items()]
    start = summed((states[blocks[node]], chance) for node, chance in graph.starts[0].items())
    return Model(table, start=start).replace(
        observations=distinct if len(shown) == len(distinct) else shown,
        observation_space=observation_space,
        first_action=actions.start,
    )


def _reached(graph: Graph, blocks: list[int]) -> tuple[dict[int, int], list[int]]:
    """One node of each block that an episode can be in, and the nodes where episodes end."""
    members = {blocks[node]: node for node in graph.starts[0]}
    queue, endings = list(members.values()), []
    for node in queue:
        for row in graph.rows.get(node, {}).values():
            for to, _, end in row:
                if end is End.TERMINATED:
                    endings.append(to)
                elif blocks[to] not in members:
                    members[blocks[to]] = to
                    queue.append(to)
    return members, endings
