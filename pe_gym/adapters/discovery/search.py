"""Searches outward from the resets, until every state that an episode can reach is listed."""

import math
import reprlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from pe_gym.adapters.discovery.branches import Branch, Brancher
from pe_gym.adapters.discovery.chooser import Diverged
from pe_gym.adapters.discovery.entropy import watching
from pe_gym.adapters.discovery.memory import Snapshot
from pe_gym.adapters.discovery.replay import Arrival, End, Replayer
from pe_gym.adapters.discovery.roles import Role, Roles
from pe_gym.adapters.discovery.sandbox import Sandbox
from pe_gym.adapters.wrappers import tightest
from pe_gym.errors import ModelError
from pe_gym.progress import Progress

_Key = TypeVar("_Key", bound=Hashable)
Row = dict[Arrival, float]

_REPLAYED_AT_ONCE = 10
_FULL_RESET_BUDGET = 2000
_MOST_STARTS = 64
_PATIENCE = 3000  # states explored past a time limit, in the hope that they run out


def summed(pairs: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    groups = defaultdict(list)
    for key, chance in pairs:
        groups[key].append(chance)
    return {key: math.fsum(chances) for key, chances in groups.items()}


def unrepeatable(roles: Roles) -> ModelError:
    hint = "state= leaves out something that matters, or " if roles.named is not None else ""
    return ModelError(
        f"replays differ, so {hint}it has a source of randomness or memory that was not "
        "captured; draw from self.np_random, and keep the state in attributes"
    )


@dataclass(frozen=True)
class Request:
    actions: Callable[[Hashable], Sequence[int]]
    """Those on offer at an observation."""
    time_limit: int | None
    """Of the wrappers that are not replayed."""
    max_states: int


@dataclass
class Graph:
    """Nodes are the replayer's. One with no rows is where the time ran out."""

    rows: dict[int, dict[int, Row]] = field(default_factory=dict)
    starts: list[dict[int, float]] = field(default_factory=list)
    """After a first reset, then any others that earlier episodes can cause."""
    time_limit: int | None = None
    """The step at which the replayed layers truncate."""
    cut_at: int | None = None
    """The step after which nothing is modelled, because the state itself counts the steps."""
    dropped: float = 0.0


class Search:
    def __init__(self, sandbox: Sandbox, roles: Roles, replayer: Replayer, request: Request):
        self._sandbox, self._roles, self._replayer = sandbox, roles, replayer
        self._request = request
        self._brancher = Brancher(sandbox.chooser)
        self._graph = Graph()
        self._queue: list[int] = []
        self._depths: dict[int, int] = {}
        self._graded = True  # whether each state occurs at one step only
        self._clock_limits: set[int | None] = set()
        self._first_resets: list[Branch[Arrival]] = []
        self._known_resets: set[Branch[Arrival]] = set()
        self._within_limit = 0
        self._resets_checked = 0

    def run(self, progress: Progress) -> Graph:
        graph, replayer = self._graph, self._replayer
        with self._place("reset()"):
            self._first_resets = self._branches(replayer.before_reset, None, shadows=False)
            if self._branches(replayer.before_reset, None, shadows=False) != self._first_resets:
                raise unrepeatable(self._roles)
        self._add_start(self._first_resets)
        for done, node in enumerate(self._queue):
            progress.update(done, f"{done:,} of {len(self._queue):,} states found so far")
            if self._is_endless(node):
                break
            self._expand(node)
            if done < _REPLAYED_AT_ONCE:
                self._replay(node)
            self._check_resets()
        self._settle_time_limit()
        for done, node in enumerate(graph.rows):
            progress.update(done, f"checking {done:,} of {len(graph.rows):,} states")
            self._replay(node)
        graph.dropped = self._brancher.dropped
        return graph

    def memory_across_episodes(self) -> ModelError:
        first, *others = map(self._replayer.variety, self._graph.starts)
        kept = [label for label in first if any(other[label] != first[label] for other in others)]
        return ModelError(
            f"it has memory across episodes ({', '.join(kept[:4]) or 'in its reset'}), so each "
            "episode is another MDP; have reset() clear it, or remove the wrapper that keeps it"
        )

    @contextmanager
    def _place(self, call: str, node: int | None = None) -> Iterator[None]:
        try:
            with watching(self._sandbox.generators):
                try:
                    yield
                except Diverged:
                    raise unrepeatable(self._roles) from None
        except ModelError as error:
            if node is not None:
                call += f" at observation {reprlib.repr(self._replayer.nodes[node].observation)}"
            raise ModelError(f"in {call}, {error}") from error.__cause__

    def _branches(
        self, snapshot: Snapshot, action: int | None, time: int = 0, *, shadows: bool = True
    ) -> list[Branch[Arrival]]:
        self._replayer.alarms.clear()
        return self._brancher.branches(
            partial(self._replayer.play, snapshot, action, time, shadows)
        )

    def _row(self, snapshot: Snapshot, action: int, time: int = 0, *, shadows: bool = True) -> Row:
        try:
            branches = self._branches(snapshot, action, time, shadows=shadows)
        except ModelError as error:
            raise ModelError(f"with action {action}, {error}") from error.__cause__
        return summed((branch.result, branch.chance * branch.gain) for branch in branches)

    def _reach(self, node: int, depth: int) -> None:
        if node not in self._depths:
            self._depths[node] = depth
            self._queue.append(node)
        self._graded &= self._depths[node] == depth

    def _expand(self, node: int) -> None:
        snapshot, rows = self._replayer.first[node], {}
        with self._place("step()", node):
            for action in self._request.actions(self._replayer.nodes[node].observation):
                rows[action] = self._row(snapshot, action)
                self._check_later_times(snapshot, action, rows[action])
        self._graph.rows[node] = rows
        for row in rows.values():
            for arrival in row:
                if arrival.end is End.GOES_ON:
                    self._reach(arrival.node, self._depths[node] + 1)

    def _check_later_times(self, snapshot: Snapshot, action: int, row: Row) -> None:
        """Shows that the clocks change nothing in this row, until they truncate it."""
        time, limit = 0, None
        going = any(arrival.end is End.GOES_ON for arrival in row)
        while limit is None and (alarm := self._replayer.next_alarm(time)):
            time, clocks = alarm
            later = self._row(snapshot, action, time)
            if going and all(arrival.end is not End.GOES_ON for arrival in later):
                limit = time + 1
            if self._effects(later, last=bool(limit)) != self._effects(row, last=bool(limit)):
                for clock in filter(self._roles.is_waived, clocks):
                    raise ModelError(f"{clock.label} changes the outcome; add it to state=")
                self._roles.promote(clocks)
        if going:
            self._clock_limits.add(limit)
            if len(self._clock_limits) > 1:
                self._roles.promote(self._roles.having(Role.CLOCK))

    def _effects(self, row: Row, *, last: bool = False) -> dict[Hashable, float]:
        """A row without what cannot matter: ignored slots, and all slots once the episode ends."""

        def effect(arrival: Arrival) -> Hashable:
            observation, key = self._replayer.nodes[arrival.node]
            if last or arrival.end is End.TERMINATED:
                return observation, arrival.reward, arrival.end is End.TERMINATED
            return observation, arrival.reward, arrival.end, key.exact

        return summed((effect(arrival), chance) for arrival, chance in row.items())

    def _replay(self, node: int) -> None:
        """Once more, with no shadows, from the last of the snapshots that were taken as alike."""
        snapshot = self._replayer.latest[node]
        with self._place("step()", node):
            for action, row in self._graph.rows[node].items():
                if self._effects(self._row(snapshot, action, shadows=False)) != self._effects(row):
                    raise unrepeatable(self._roles)

    def _add_start(self, branches: list[Branch[Arrival]]) -> None:
        self._known_resets.update(branch._replace(gain=1.0) for branch in branches)
        start = summed((branch.result.node, branch.chance * branch.gain) for branch in branches)
        if start not in self._graph.starts:
            self._graph.starts.append(start)
            if len(self._graph.starts) > _MOST_STARTS:
                raise self.memory_across_episodes()
            for node in start:
                self._reach(node, 0)

    def _check_resets(self) -> None:
        """Resets from each new state: along every branch at first, then along one in turn."""
        replayer, first = self._replayer, self._first_resets
        while (node := self._resets_checked) < len(replayer.nodes):
            self._resets_checked += 1
            if node * len(first) >= _FULL_RESET_BUDGET:
                play = partial(replayer.play, replayer.first[node], None, 0, True)
                with self._place("reset()"):
                    branch = self._brancher.follow(play, first[node % len(first)].path)
                if branch in self._known_resets:
                    continue
            with self._place("reset()"):
                branches = self._branches(replayer.first[node], None)
            self._add_start(branches)

    def _is_endless(self, node: int) -> bool:
        """Whether to stop at the time limit. Raises if there are too many states even so."""
        found, most = len(self._queue), self._request.max_states
        limit = tightest(self._request.time_limit, *self._clock_limits)
        if limit and self._graded and self._depths[node] >= limit:
            self._within_limit = self._within_limit or len(self._graph.rows)
            if found > min(most, self._within_limit + _PATIENCE):
                self._graph.cut_at = limit
                return True
        if found > most:
            variety = self._replayer.variety(self._queue)
            widest = max(variety, key=lambda label: len(variety[label]), default=None)
            cause = f" ({widest} takes {len(variety[widest]):,} values)" if widest else ""
            raise ModelError(
                f"it has more than max_states = {most:,} states{cause}; call discover() with a "
                "larger max_states, or with state= naming the attributes that matter"
            )
        return False

    def _settle_time_limit(self) -> None:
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
        graph.time_limit = tightest(own, *self._clock_limits)
