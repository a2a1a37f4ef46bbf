"""Searches outward from the resets, until every state that an episode can reach is listed."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery import minigrid
from pe_gym.adapters.discovery.draws.branches import Brancher
from pe_gym.adapters.discovery.draws.chooser import MAX_BRANCHES, TooManyPaths
from pe_gym.adapters.discovery.search.graph import (
    GOES_ON,
    TERMINATED,
    TRUNCATED,
    Graph,
    NodeRows,
    summed,
)
from pe_gym.adapters.discovery.search.masks import LegalActions
from pe_gym.adapters.discovery.search.merging import comparable
from pe_gym.adapters.discovery.search.replay import RESET, Replayer
from pe_gym.adapters.discovery.search.rows import RowReader
from pe_gym.adapters.discovery.search.sizing import dive
from pe_gym.adapters.discovery.search.starts import (
    ONE_LAYOUT,
    Start,
    StartReader,
    memory_across_episodes,
    resetting,
)
from pe_gym.adapters.discovery.snapshots.explicit import Incomplete
from pe_gym.adapters.wrappers import tightest
from pe_gym.errors import ModelError
from pe_gym.model.numbering import Numbering
from pe_gym.progress import Progress

_WARM_UP_STEPS = 16
_ONE_AT_A_TIME = 10  # states that are checked at once, so that stray randomness is refused early
_BATCH = 256  # states
_CONFIRMED_OUTCOMES = 2000  # that are all replayed twice; after them, a sample of the states is
_SAMPLE = 64  # one state in so many
_FIRST_DIVE = 30_000  # replays
_MOST_STARTS = 64  # that differ, and yet may turn out to behave alike
_MOST_START_OUTCOMES = 100_000
_FEW_TIMED_STATES = 20_000  # up to which a count that terminates is state, as the env has it
_PATIENCE = 10_000  # replays past a time limit, in the hope that the states run out
_DEPTH = 2000  # steps after which a search that seems unbounded gives up
_STATES_PER_STEP = 50  # so that a larger max_states goes deeper
_STATES_PER_OBSERVATION = 100


@dataclass(frozen=True)
class Request:
    actions: Numbering
    observation_space: spaces.Space[Any] | None
    time_limit: int | None
    """Of the wrappers that are not replayed."""
    max_states: int
    offered: Callable[[Hashable], Sequence[int]] | None = None
    """The indices of the actions to try at an observation."""
    obeys_masks: bool = False


class Search:
    """Breadth first, under one assignment of roles."""

    def __init__(self, replayer: Replayer, request: Request, progress: Progress) -> None:
        self._replayer, self._request, self._progress = replayer, request, progress
        self._brancher = Brancher(replayer.sandbox.chooser)
        self._reader = RowReader(replayer, self._brancher, request.time_limit)
        self._legal = LegalActions() if request.obeys_masks else None
        self._graph = Graph()
        self._queue: list[int] = []
        self._done = 0
        self._to_confirm: list[int] = []
        self._terminates = False
        self._graded = True  # whether each state occurs at one step only
        self._plays_within_limit = 0
        self._next_dive = _FIRST_DIVE
        self._deepest = max(_DEPTH, request.max_states // _STATES_PER_STEP)

    def run(self) -> Graph:
        graph, replayer = self._graph, self._replayer
        with replayer.guarded():
            resets = self._first_reset()
        footprint = self._footprint(resets.first)
        if minigrid.is_minigrid(replayer.sandbox.env):
            self._check_layouts(resets.first)
        self._add_start(resets.first)
        # A reset could hide what set_state leaves undone, so there the resets wait.
        self._explore(None if replayer.sandbox.explicit else resets)
        if self._footprint(resets.first) != footprint:
            raise Incomplete
        clocks = self._reader.clocks
        if len(graph.rows) * (clocks.limit or 0) <= _FEW_TIMED_STATES:
            replayer.roles.promote(x for x in clocks.terminating if not replayer.roles.is_waived(x))
        self._terminates |= bool(clocks.terminating)
        if not self._terminates and not self._stays_within(resets):
            resets.begin_again()
            self._terminates = True
        if self._terminates:
            self._explore(resets)
        self._settle_time_limit()
        self._confirm()
        if self._reader.draws_in_steps and minigrid.reseeders(replayer.sandbox.env):
            raise ModelError(
                "ReseedWrapper makes the draws in step() repeat in every episode, so they have no "
                "probabilities; remove it and pass reset_seed=, which fixes only the layout"
            )
        graph.views = [key[:2] for key in replayer.keys]
        graph.dropped = self._brancher.dropped
        return graph

    def _first_reset(self) -> StartReader:
        chooser, env = self._replayer.sandbox.chooser, self._replayer.sandbox.env
        self._warm_up()
        if not minigrid.is_minigrid(env):
            return StartReader(self._replayer, self._brancher, math.inf)
        chooser.most_paths = minigrid.MOST_RESET_PATHS
        try:
            return StartReader(self._replayer, self._brancher, minigrid.MOST_LAYOUTS)
        except TooManyPaths:
            raise ModelError(f"it has too many layouts to read them all; {ONE_LAYOUT}") from None
        finally:
            chooser.most_paths = MAX_BRANCHES

    def _warm_up(self) -> None:
        """A few steps revise most roles, before there is much work to throw away."""
        replayer, rng = self._replayer, Random(0)
        with resetting(replayer):
            node, _, end = replayer.play(
                replayer.origin(replayer.before_reset, 0, ()), RESET, (), rng
            )
        for turn in range(_WARM_UP_STEPS):
            if end is not GOES_ON or turn == self._request.time_limit:
                break
            actions = self._actions_at(node)
            action = actions[turn // 2 % len(actions)]
            try:
                node, _, end = replayer.play(replayer.origin(replayer.first[node]), action, (), rng)
            except ModelError as error:
                raise replayer.located(error, node, action) from error.__cause__

    def _explore(self, resets: StartReader | None) -> None:
        """Resets from later states are tried only once some episode is known to end."""
        while True:
            with self._replayer.guarded():
                self._expand_batch()
                if resets is not None and self._terminates:
                    for _, start in resets.after_new_nodes():
                        self._add_start(start)
            done, found = self._done, len(self._queue)
            if done <= _ONE_AT_A_TIME:
                self._confirm(keep=True)
            self._progress.update(done, f"{done:,} of the {found:,} states found so far")
            if self._graph.cut_at is not None or done == found or self._is_endless():
                return

    def _expand_batch(self) -> None:
        queue, depths, most = self._queue, self._graph.depths, self._request.max_states
        stop = self._done + (1 if self._done < _ONE_AT_A_TIME else _BATCH)
        while self._done < min(stop, len(queue)) and len(queue) <= most:
            node = queue[self._done]
            self._done += 1
            rows, depth = self._rows_of(node), depths[node] + 1
            for target, end in zip(rows.targets, rows.ends, strict=True):
                if end is TERMINATED:
                    self._terminates = True
                elif end is GOES_ON and (self._graded or target not in depths):
                    self._reach(target, depth)

    def _rows_of(self, node: int) -> NodeRows:
        known = self._graph.rows
        if node not in known:
            spot_check = len(known) % _SAMPLE == 0
            is_early = self._reader.outcomes_read < _CONFIRMED_OUTCOMES
            known[node] = self._reader.read(node, self._actions_at(node), spot_check)
            if spot_check or is_early or self._replayer.roles.on_trust:
                self._to_confirm.append(node)
        return known[node]

    def _actions_at(self, node: int) -> Sequence[int]:
        if self._legal is None and self._request.offered is None:
            return range(len(self._request.actions))
        seen, mask = self._replayer.keys[node][:2]
        observation = self._replayer.observer.keys[seen]
        if self._legal is not None:
            return self._legal.at(observation, mask)
        assert self._request.offered is not None
        return self._request.offered(observation)

    def _add_start(self, start: Start) -> None:
        starts = self._graph.starts
        if start not in starts:
            starts.append(start)
            too_many = len(starts) > min(_MOST_STARTS, 2 + _MOST_START_OUTCOMES // len(start))
            if too_many or self._seen_at(start) != self._seen_at(starts[0]):
                raise memory_across_episodes(self._replayer, starts)
            for node in start:
                self._reach(node, 0)

    def _seen_at(self, start: Start) -> Hashable:
        return comparable((self._replayer.keys[node][0], chance) for node, chance in start.items())

    def _reach(self, node: int, depth: int) -> None:
        if node in self._graph.depths:
            self._graded &= self._graph.depths[node] == depth
        else:
            self._graph.depths[node] = depth
            self._queue.append(node)

    def _stays_within(self, resets: StartReader) -> bool:
        """Whether every later reset leaves a task that never ends among the states found.

        Under a time limit there are later episodes, so each must start where the last stopped.
        """
        keys, graph = self._replayer.keys, self._graph
        is_limited = tightest(self._request.time_limit, self._reader.clocks.limit) is not None
        found = {keys[node][:-1]: node for node in graph.rows}
        resumptions = []
        with self._replayer.guarded():
            for node, start in resets.after_new_nodes():
                in_place = {keys[other][0] for other in start} == {keys[node][0]}
                if all(keys[other][:-1] in found for other in start) and (
                    in_place or not is_limited
                ):
                    resumptions.append(summed((found[keys[n][:-1]], p) for n, p in start.items()))
                elif node in graph.rows:
                    return False
        graph.resumptions = resumptions
        return True

    def _confirm(self, *, keep: bool = False) -> None:
        """With ``keep``, checks only the newest node, which is checked again at the end."""
        nodes = self._to_confirm[-1:] if keep else self._to_confirm
        for done in range(0, len(nodes), _BATCH):
            self._progress.update(done, f"checking {done:,} of {len(nodes):,} states")
            with self._replayer.guarded():
                for node in filter(self._graph.rows.__contains__, nodes[done : done + _BATCH]):
                    self._reader.confirm(node, self._graph.rows[node])

    def _footprint(self, start: Start) -> Hashable:
        explicit = self._replayer.sandbox.explicit
        if explicit is None:
            return None
        self._replayer.visit(min(start))
        return explicit.footprint()

    def _check_layouts(self, start: Start) -> None:
        """Reads one layout first, to refuse early if all of them would have too many states."""
        snapshots, most = self._replayer.first, self._request.max_states
        others = {snapshots[node][1].number for node in start}
        queue, found = [min(start)], {min(start)}
        with self._replayer.guarded():
            for node in queue:
                others.discard(snapshots[node][1].number)
                if not others:
                    return
                if len(found) * (len(others) + 1) > most:
                    raise ModelError(
                        f"its {len(others) + 1:,} layouts would have more than max_states = "
                        f"{most:,} states; {ONE_LAYOUT}"
                    )
                rows = self._rows_of(node)
                onward = (to for to, end in zip(rows.targets, rows.ends, strict=True) if not end)
                new = [target for target in dict.fromkeys(onward) if target not in found]
                found.update(new)
                queue += new

    def _is_endless(self) -> bool:
        """Whether to stop at the time limit. Raises if there are too many states even so."""
        replayer, queue, most = self._replayer, self._queue, self._request.max_states
        depth = self._graph.depths[queue[self._done]]
        limit = tightest(self._request.time_limit, self._reader.clocks.limit)
        is_bounded = limit is not None and self._graded
        if limit is not None and is_bounded and depth >= limit:
            self._plays_within_limit = self._plays_within_limit or replayer.plays
            tired = replayer.plays > self._plays_within_limit + _PATIENCE
            # Numbered observations run out in the end, unless they hide a count.
            space = self._request.observation_space
            numbered = isinstance(space, spaces.Discrete) and len(queue) <= 2 * space.n
            if len(queue) > most or (tired and not numbered):
                self._graph.cut_at = limit
                return True
        found: Collection[int] = queue
        if len(queue) <= most and replayer.plays > self._next_dive and not is_bounded:
            with replayer.guarded():
                found = dive(replayer, queue, self._actions_at, most)
            self._next_dive = 4 * replayer.plays
        if len(found) > most:
            raise self._too_many(f"it has more than max_states = {most:,} states", found)
        if depth > self._deepest and not is_bounded:
            if self._seems_unbounded():
                finding = f"it still reaches new states after {self._deepest:,} steps"
                raise self._too_many(finding, queue)
            self._deepest *= 2
        self._reader.check_work(len(self._request.actions), len(queue))
        return False

    def _seems_unbounded(self) -> bool:
        """A long road that shows where it is has an end, and so has a count that is compared."""
        seen = {self._replayer.keys[node][0] for node in self._queue}
        hidden = len(self._queue) > _STATES_PER_OBSERVATION * len(seen)
        space = self._request.observation_space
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

    def _settle_time_limit(self) -> None:
        """Truncation that no clock accounts for must still come at one step for all."""
        graph, depths = self._graph, self._graph.depths
        if graph.cut_at is not None:
            graph.rows = {n: rows for n, rows in graph.rows.items() if depths[n] < graph.cut_at}
        truncating = (depths[n] + 1 for n, rows in graph.rows.items() if TRUNCATED in rows.ends)
        own = min(truncating, default=None)
        if own is not None:
            going = (depths[n] + 1 for n, rows in graph.rows.items() if GOES_ON in rows.ends)
            if not self._graded or max(going, default=0) >= own:
                raise ModelError(
                    "it truncates episodes at no fixed step, and a model holds only a time limit; "
                    "report an ending that depends on the state as terminated"
                )
            graph.cut_at = own
        graph.time_limit = tightest(own, self._reader.clocks.limit)
        graph.terminates_at_limit = bool(self._reader.clocks.terminating)
