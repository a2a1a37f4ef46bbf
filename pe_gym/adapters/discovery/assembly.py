"""Numbers the merged states and writes their Model."""

import reprlib
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery.search.graph import End, Graph, summed
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model import Model


def assembled(
    graph: Graph,
    observations: Sequence[Hashable],
    blocks: list[int],
    observation_space: spaces.Space[Any] | None,
    actions: range,
) -> Model:
    """One state for each observation comes first; states hidden behind them follow."""
    members, endings = _reached(graph, blocks)
    seen = [observations[node] for node in (*members.values(), *endings)]
    distinct = _in_order(seen, observation_space, len(actions))
    first = {observation: state for state, observation in enumerate(distinct)}
    shown, states, taken = list(distinct), {}, set()
    for block, node in sorted(members.items(), key=lambda member: member[1] not in graph.rows):
        observation = observations[node]
        if observation in taken:
            states[block] = len(shown)
            shown.append(observation)
        else:
            states[block] = first[observation]
            taken.add(observation)

    def successor(node: int, end: End) -> int:
        return first[observations[node]] if end is End.TERMINATED else states[blocks[node]]

    # A state that gets no rows of its own is terminal.
    table = [{a: [(1.0, s, 0.0, True)] for a in range(len(actions))} for s in range(len(shown))]
    for block, node in members.items():
        if graph.rows.get(node):
            table[states[block]] = {}
        for action, row in graph.rows.get(node, {}).items():
            chances = summed(
                ((successor(to, end), reward, end is End.TERMINATED), chance)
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


def _in_order(
    seen: list[Any], space: spaces.Space[Any] | None, n_actions: int
) -> Sequence[Hashable]:
    distinct = list(dict.fromkeys(seen))
    if not isinstance(space, spaces.Discrete):
        with suppress(TypeError):
            return sorted(distinct)
        return distinct
    check_size(int(space.n), n_actions)
    allowed = range(int(space.start), int(space.start + space.n))
    for observation in distinct:
        if observation not in allowed:
            raise ModelError(
                f"it shows the observation {reprlib.repr(observation)}, which is not in its "
                f"observation_space, {space}; correct the one or the other"
            )
    return allowed
