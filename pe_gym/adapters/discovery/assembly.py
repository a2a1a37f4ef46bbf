"""Numbers the merged states and writes their Model."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pe_gym.adapters.discovery.search.graph import Graph, summed
from pe_gym.adapters.discovery.search.timed import TimedReward, at_first_step, variance_of
from pe_gym.adapters.observations import in_order, range_of
from pe_gym.arrays import Ints, offsets_of
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model import Model
from pe_gym.model.clock import Clock
from pe_gym.model.outcomes import Outcomes, validated

_MOST_CLOCK_REWARDS = 200_000_000


class StateOrder(NamedTuple):
    """One state for each observation comes first; states hidden behind them follow."""

    distinct: Sequence[Hashable]
    shown: Sequence[Hashable]
    """The observation of each state."""
    nodes: list[int | None]
    """A node that each state stands for. None for an observation in which no episode acts."""
    states: Ints
    """The state of each target of the graph, or -1 for a last observation that has none."""


def ordered_states(
    graph: Graph,
    blocks: list[int],
    observations: Sequence[Hashable],
    space: Any,
    reencodings: Sequence[Hashable] | None,
) -> StateOrder:
    members, endings = _reached(graph, blocks)
    numbers = dict.fromkeys([*(graph.views[node][0] for node in members.values()), *endings])
    acting = {graph.views[node][0] for node in members.values() if node in graph.rows}
    # Outside these, None is the last observation of an episode, where it means nothing.
    numbers = {n: None for n in numbers if n in acting or observations[n] is not None}
    distinct = in_order([observations[n] for n in numbers], space, reencodings)
    position = dict(zip(distinct, range(len(distinct)), strict=True))
    first = {n: position[observations[n]] for n in numbers}

    nodes: list[int | None] = [None] * len(distinct)
    hidden, states = [], {~n: state for n, state in first.items()}
    for block, node in sorted(members.items(), key=lambda member: member[1] not in graph.rows):
        state = first.get(graph.views[node][0])
        if state is None or nodes[state] is not None:
            hidden.append(distinct[-1 if state is None else state])
            state = len(nodes)
            nodes.append(None)
        states[block], nodes[state] = state, node
    shown = [*distinct, *hidden] if hidden else distinct
    return StateOrder(distinct, shown, nodes, np.array([states.get(block, -1) for block in blocks]))


def assembled(
    graph: Graph, order: StateOrder, space: Any, n_actions: int, time_limit: int | None
) -> Model:
    check_size(len(order.nodes), n_actions)
    outcomes, rewards, paid = _outcomes(graph, order, n_actions)
    variances = np.array(list(map(variance_of, rewards)))
    start = summed((int(order.states[node]), chance) for node, chance in graph.starts[0].items())
    masks = [None if node is None else graph.views[node][1] for node in order.nodes]
    return Model(validated(outcomes), start=start).replace(
        observations=order.shown,
        # An env may not keep to its space.
        observation_space=space if range_of(space) in (None, order.distinct) else None,
        time_limit=time_limit,
        clock=_clock(rewards, paid, time_limit, graph.terminates_at_limit),
        reward_variances=variances[paid] if variances[paid].any() else None,
        action_masks=[_allowed(mask, n_actions) for mask in masks] if any(masks) else None,
    )


def _outcomes(graph: Graph, order: StateOrder, n_actions: int) -> tuple[Outcomes, list[Any], Ints]:
    """The table; each distinct reward; and which of those each outcome pays."""
    ended = range(n_actions), (1.0,) * n_actions, (0,) * n_actions, (0.0,) * n_actions
    tables = [graph.rows.get(-1 if node is None else node, ended) for node in order.nodes]
    counts = [len(table[0]) for table in tables]

    def column(position: int) -> Any:
        return chain.from_iterable([table[position] for table in tables])

    rewards = list(dict.fromkeys(column(3)))
    numbers = dict(zip(rewards, range(len(rewards)), strict=True))
    paid = np.fromiter(map(numbers.__getitem__, column(3)), np.int64)
    sources = np.repeat(np.arange(len(tables)), counts)
    targets = np.fromiter(column(2), np.int64)
    is_idle = np.repeat([table is ended for table in tables], counts)  # a state with no rows
    successors = order.states[targets]
    successors = np.where(is_idle | (successors < 0), sources, successors)
    rows = sources * n_actions + np.fromiter(column(0), np.int64)
    chances = np.fromiter(column(1), np.float64)
    done = is_idle | (targets < 0)

    kept, chances = _sum_repeats(rows, (successors * 2 + done) * len(rewards) + paid, chances)
    first_rewards = np.array(list(map(at_first_step, rewards)))
    offsets = offsets_of(np.bincount(rows[kept], minlength=len(tables) * n_actions))
    columns = chances, successors[kept], first_rewards[paid[kept]], done[kept]
    return Outcomes(n_actions, offsets, *columns), rewards, paid[kept]


def _sum_repeats(rows: Ints, effects: Ints, chances: Any) -> tuple[Ints, Any]:
    """The first of each row's outcomes with one effect, in order, and their total chances."""
    order = np.lexsort((effects, rows))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (np.diff(rows[order]) != 0) | (np.diff(effects[order]) != 0)
    totals = np.add.reduceat(chances[order].astype(np.longdouble), np.flatnonzero(is_first))
    firsts, totals = order[is_first][totals > 0], totals[totals > 0]
    back = np.lexsort((firsts, rows[firsts]))
    return firsts[back], totals[back].astype(np.float64)


def _clock(rewards: list[Any], paid: Ints, time_limit: int | None, is_final: bool) -> Clock | None:
    """A model whose time limit ``is_final`` needs a clock too, which keeps values within it."""
    timed = np.array([type(reward) is TimedReward for reward in rewards])
    entries = np.flatnonzero(timed[paid])
    if time_limit is None or not (len(entries) or is_final):
        return None
    if not len(entries):
        return Clock(np.array([0]), np.full((time_limit, 1), rewards[paid[0]]))
    if len(entries) * time_limit > _MOST_CLOCK_REWARDS:
        raise ModelError(
            f"the rewards of {len(entries):,} outcomes depend on the step, for {time_limit:,} "
            f"steps, and the limit is {_MOST_CLOCK_REWARDS:,} in all; shorten the time limit"
        )
    table = np.column_stack([rewards[n].by_step[:time_limit] for n in np.flatnonzero(timed)])
    return Clock(entries, table[:, (np.cumsum(timed) - 1)[paid[entries]]])


def _allowed(mask: tuple[bool, ...] | None, n_actions: int) -> tuple[bool, ...]:
    return mask if mask is not None and any(mask) else (True,) * n_actions


def _reached(graph: Graph, blocks: list[int]) -> tuple[dict[int, int], list[int]]:
    """One node of each block that an episode can be in, and the observations that end episodes."""
    members = {blocks[node]: node for node in graph.starts[0]}
    queue, endings, met = list(members.values()), [], set()
    for node in queue:
        for target in graph.rows[node].targets if node in graph.rows else ():
            if target not in met:
                met.add(target)
                if target < 0:
                    endings.append(~target)
                elif blocks[target] not in members:
                    members[blocks[target]] = target
                    queue.append(target)
    return members, endings
