"""Stops a search that has too many states, as early as that can be known."""

import sys
from collections.abc import Callable, Collection, Sequence
from random import Random

from gymnasium import spaces

from pe_gym.adapters.discovery.draws.chooser import Path
from pe_gym.adapters.discovery.search.graph import GOES_ON, Graph, NodeRows
from pe_gym.adapters.discovery.search.replay import Replayer
from pe_gym.adapters.discovery.search.starts import ONE_LAYOUT
from pe_gym.adapters.discovery.snapshots.memory import Snapshot
from pe_gym.adapters.discovery.snapshots.shadows import unwrapped
from pe_gym.errors import ModelError

_PATIENCE = 10_000  # replays past a time limit, in the hope that the states run out
_DEPTH = 2000  # steps after which a search that seems unbounded gives up
_STATES_PER_STEP = 50  # so that a larger max_states goes deeper
_STATES_PER_OBSERVATION = 100
_FIRST_DIVE = 30_000  # replays
_MOST_MISSES = 200  # steps in a row that find no new state
_MOST_GROWTH = 4096  # bytes by which a snapshot may swell, as when the env keeps a history
_WEIGH_EVERY = 64  # states


class SizeLimits:
    def __init__(self, replayer: Replayer, graph: Graph, max_states: int) -> None:
        self._replayer, self._graph, self._most = replayer, graph, max_states
        self._plays_within_limit = 0
        self._next_dive = _FIRST_DIVE
        self._deepest = max(_DEPTH, max_states // _STATES_PER_STEP)
        self._found_at_cut = 0

    def check(
        self,
        queue: list[int],
        done: int,
        limit: int | None,
        actions_at: Callable[[int], Sequence[int]],
    ) -> None:
        """Cuts the graph at the time limit if it has no other end. Raises if that is no help."""
        replayer, graph, most = self._replayer, self._graph, self._most
        depth = graph.depths[queue[done]]
        is_bounded = limit is not None and graph.is_graded
        if (
            graph.cut_at is None
            and is_bounded
            and depth >= (limit or 0)
            and self._is_endless(queue)
        ):
            graph.cut_at, self._found_at_cut = limit, len(queue)
        found: Collection[int] = queue
        if len(queue) <= most and replayer.plays > self._next_dive and not is_bounded:
            with replayer.guarded():
                found = _dive(replayer, queue, actions_at, most)
            self._next_dive = 4 * replayer.plays
        if len(found) > most + self._found_at_cut:
            raise self._too_many(f"it has more than max_states = {most:,} states", found)
        if depth > self._deepest and not is_bounded:
            if self._seems_unbounded(queue):
                finding = f"it still reaches new states after {self._deepest:,} steps"
                raise self._too_many(finding, queue)
            self._deepest *= 2

    def check_layouts(self, starts: Collection[int], rows_of: Callable[[int], NodeRows]) -> None:
        """Reads one layout first, to refuse early if all of them would have too many states."""
        snapshots = self._replayer.first
        others = {snapshots[node][1].number for node in starts}
        queue, found = [min(starts)], {min(starts)}
        with self._replayer.guarded():
            for node in queue:
                others.discard(snapshots[node][1].number)
                if not others:
                    return
                if len(found) * (len(others) + 1) > self._most:
                    raise ModelError(
                        f"its {len(others) + 1:,} layouts would have more than max_states = "
                        f"{self._most:,} states; {ONE_LAYOUT}"
                    )
                rows = rows_of(node)
                for target, end in zip(rows.targets, rows.ends, strict=True):
                    if end is GOES_ON and target not in found:
                        found.add(target)
                        queue.append(target)

    def _is_endless(self, queue: list[int]) -> bool:
        """For a search that has gone past the time limit."""
        plays, space = self._replayer.plays, self._replayer.observer.space
        self._plays_within_limit = self._plays_within_limit or plays
        # Numbered observations run out in the end, unless they hide a count.
        numbered = isinstance(space, spaces.Discrete) and len(queue) <= 2 * space.n
        tired = plays > self._plays_within_limit + _PATIENCE
        return len(queue) > self._most or (tired and not numbered)

    def _seems_unbounded(self, queue: list[int]) -> bool:
        """A long road that shows where it is has an end, and so has a count that is compared."""
        seen = {self._replayer.keys[node][0] for node in queue}
        hidden = len(queue) > _STATES_PER_OBSERVATION * len(seen)
        space = self._replayer.observer.space
        unbounded = isinstance(space, spaces.Box) and not space.is_bounded()
        return (hidden or unbounded) and not self._replayer.memory.counters

    def _too_many(self, finding: str, nodes: Collection[int]) -> ModelError:
        variety = self._replayer.variety(nodes)
        widest = max(variety, key=lambda label: len(variety[label]), default=None)
        cause = f" ({widest} takes {len(variety[widest]):,} values)" if widest else ""
        layouts = f". Or {ONE_LAYOUT}" if len(self._graph.starts[0]) > 1 else ""
        return ModelError(
            f"{finding}{cause}; cap what grows without end, or call discover() with a larger "
            f"max_states, or with state= naming the attributes that matter{layouts}"
        )


def _dive(
    replayer: Replayer, known: Sequence[int], actions_at: Callable[[int], Sequence[int]], most: int
) -> Collection[int]:
    """``known``, and states further on, until there are more than ``most`` or they run out.

    A search takes a replay for each action and outcome to find a state. This repeats whichever
    step last found one, so where states have no end it takes about one replay for each.
    """
    found, node, rng = set(known), known[-1], Random(0)
    chooser, heaviest = replayer.sandbox.chooser, _weight(replayer.first[node]) + _MOST_GROWTH
    action, misses = 0, 1
    path: Path = ()
    while len(found) <= most and misses < _MOST_MISSES:
        offered = actions_at(node)
        if misses or action not in offered:
            action, path = rng.choice(offered), ()
        try:
            arrival = replayer.try_play(replayer.origin(replayer.first[node]), action, path, rng)
        except ModelError as error:
            raise replayer.located(error, node, action) from error.__cause__
        if arrival is None or arrival[2] is not GOES_ON or arrival[0] in found:
            misses += 1
            continue
        node, path, misses = arrival[0], tuple(chooser.taken), 0
        found.add(node)
        if len(found) % _WEIGH_EVERY == 0 and _weight(replayer.first[node]) > heaviest:
            break
    return found


def _weight(snapshot: Snapshot) -> int:
    values, objects, records = snapshot
    containers = [item for _, item, _ in (*objects.contents, *records[0])]
    return sum(map(sys.getsizeof, [*map(unwrapped, values), *containers]))
