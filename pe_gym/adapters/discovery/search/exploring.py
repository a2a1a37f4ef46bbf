"""Searches outward from the resets, until every state that an episode can reach is listed."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery.draws.branches import Brancher
from pe_gym.adapters.discovery.draws.chooser import Plan
from pe_gym.adapters.discovery.search.graph import End, Graph
from pe_gym.adapters.discovery.search.masks import Masks
from pe_gym.adapters.discovery.search.replay import Replayer, naming
from pe_gym.adapters.discovery.search.rows import RowReader
from pe_gym.adapters.discovery.search.starts import StartReader
from pe_gym.adapters.discovery.snapshots.roles import Role, Roles
from pe_gym.adapters.wrappers import tightest
from pe_gym.errors import ModelError
from pe_gym.progress import Progress

_WARM_UP_STEPS = 16
_CONFIRMED_AT_ONCE = 10  # so that stray randomness is refused early
_PATIENCE = 10_000  # replays past a time limit, in the hope that the states run out
_DEPTH = 2000  # steps after which a search that seems unbounded gives up
_STATES_PER_STEP = 50  # so that a larger max_states goes deeper
_STATES_PER_OBSERVATION = 100


@dataclass(frozen=True)
class Request:
    actions: Callable[[Hashable], Sequence[int]]
    """Those on offer at an observation."""
    time_limit: int | None
    """Of the wrappers that are not replayed."""
    max_states: int
    observation_space: spaces.Space[Any] | None
    masks: Masks | None = None


class Search:
    """Breadth first, under one assignment of roles."""

    def __init__(self, replayer: Replayer, brancher: Brancher, roles: Roles, request: Request):
        self._replayer, self._brancher, self._roles = replayer, brancher, roles
        self._request = request
        self._reader = RowReader(replayer, brancher, roles)
        self._graph = Graph()
        self._queue: list[int] = []
        self._depths = self._graph.depths
        self._graded = True  # whether each state occurs at one step only
        self._plays_within_limit = 0
        self._deepest = max(_DEPTH, request.max_states // _STATES_PER_STEP)

    def run(self, progress: Progress) -> Graph:
        graph = self._graph
        self._warm_up()
        resets = StartReader(self._replayer, self._brancher, self._roles)
        self._take_starts(resets)
        for done, node in enumerate(self._queue):
            progress.update(done, f"{done:,} of the {len(self._queue):,} states found so far")
            if self._is_endless(node):
                break
            self._expand(node)
            if done < _CONFIRMED_AT_ONCE:
                self._reader.confirm(node, graph.rows[node])
            self._take_starts(resets)
        self._settle_time_limit()
        for done, (node, rows) in enumerate(graph.rows.items()):
            progress.update(done, f"checking {done:,} of {len(graph.rows):,} states")
            self._reader.confirm(node, rows)
        graph.dropped = self._brancher.dropped
        return graph

    def _actions_at(self, node: int) -> Sequence[int]:
        return self._request.actions(self._replayer.nodes[node].observation)

    def _warm_up(self) -> None:
        """A few steps revise most roles, before there is much work to throw away."""
        replayer, plan = self._replayer, Plan((), Random(0))
        with replayer.calling("reset()"):
            node, _, end = replayer.play(replayer.before_reset, None, 0, False, plan)
        for turn in range(_WARM_UP_STEPS):
            if end is not End.GOES_ON or turn == self._request.time_limit:
                break
            actions = self._actions_at(node)
            action = actions[turn // 2 % len(actions)]
            with replayer.calling("step()", node), naming(f"with action {action}"):
                node, _, end = replayer.play(replayer.first[node], action, 0, True, plan)

    def _take_starts(self, resets: StartReader) -> None:
        resets.reset_from_new_states()
        for start in resets.starts[len(self._graph.starts) :]:
            self._graph.starts.append(start)
            for node in start:
                self._reach(node, 0)

    def _reach(self, node: int, depth: int) -> None:
        if node not in self._depths:
            self._depths[node] = depth
            self._queue.append(node)
        self._graded &= self._depths[node] == depth

    def _expand(self, node: int) -> None:
        self._graph.rows[node] = self._reader.read(node, self._actions_at(node))
        for row in self._graph.rows[node].values():
            for arrival in row:
                if arrival.end is End.GOES_ON:
                    self._reach(arrival.node, self._depths[node] + 1)

    def _is_endless(self, node: int) -> bool:
        """Whether to stop at the time limit. Raises if there are too many states even so."""
        found, most = len(self._queue), self._request.max_states
        limit = tightest(self._request.time_limit, self._reader.clock_limit)
        if limit and self._graded and self._depths[node] >= limit:
            self._plays_within_limit = self._plays_within_limit or self._replayer.plays
            tired = self._replayer.plays > self._plays_within_limit + _PATIENCE
            # Numbered observations run out in the end, unless they hide a count.
            space = self._request.observation_space
            numbered = isinstance(space, spaces.Discrete) and found <= 2 * space.n
            if found > most or (tired and not numbered):
                self._graph.cut_at = limit
                return True
        if found > most:
            raise self._too_many(f"it has more than max_states = {most:,} states")
        if self._depths[node] > self._deepest and not (limit and self._graded):
            if self._seems_unbounded():
                raise self._too_many(f"it still reaches new states after {self._deepest:,} steps")
            self._deepest *= 2
        return False

    def _seems_unbounded(self) -> bool:
        """A long road that shows where it is has an end, and so has a count that is compared."""
        seen = {self._replayer.nodes[node].observation for node in self._queue}
        hidden = len(self._queue) > _STATES_PER_OBSERVATION * len(seen)
        space = self._request.observation_space
        unbounded = isinstance(space, spaces.Box) and not space.is_bounded()
        return (hidden or unbounded) and not self._roles.having(Role.COUNTER)

    def _too_many(self, finding: str) -> ModelError:
        variety = self._replayer.variety(self._queue)
        widest = max(variety, key=lambda label: len(variety[label]), default=None)
        cause = f" ({widest} takes {len(variety[widest]):,} values)" if widest else ""
        return ModelError(
            f"{finding}{cause}; call discover() with a larger max_states, or with state= naming "
            "the attributes that matter"
        )

    def _settle_time_limit(self) -> None:
        """Truncation that no clock accounts for must still come at one step for all."""
        graph, depths = self._graph, self._depths
        if graph.cut_at is not None:
            graph.rows = {n: rows for n, rows in graph.rows.items() if depths[n] < graph.cut_at}
        steps: dict[End, set[int]] = {end: set() for end in End}
        for node, rows in graph.rows.items():
            for row in rows.values():
                for arrival in row:
                    steps[arrival.end].add(depths[node] + 1)
        own = min(steps[End.TRUNCATED], default=None)
        if own is not None:
            if not self._graded or max(steps[End.GOES_ON], default=0) >= own:
                raise ModelError(
                    "it truncates episodes at no fixed step, and a model holds only a time limit; "
                    "report an ending that depends on the state as terminated"
                )
            graph.cut_at = own
        graph.time_limit = tightest(own, self._reader.clock_limit)
