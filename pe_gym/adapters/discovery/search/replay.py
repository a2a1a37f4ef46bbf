"""Runs one ``reset()`` or ``step()`` from a saved state, and checks each role against it."""

import math
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from pe_gym.adapters.discovery.draws.chooser import Abandoned, Diverged, Plan
from pe_gym.adapters.discovery.draws.entropy import watching
from pe_gym.adapters.discovery.search.graph import Arrival, End
from pe_gym.adapters.discovery.search.masks import Masks
from pe_gym.adapters.discovery.search.outputs import interpreted
from pe_gym.adapters.discovery.snapshots.guards import NotConstant
from pe_gym.adapters.discovery.snapshots.memory import Key, Memory, Snapshot
from pe_gym.adapters.discovery.snapshots.roles import Role, Roles
from pe_gym.adapters.discovery.snapshots.sandbox import Sandbox
from pe_gym.adapters.discovery.snapshots.shadows import Count, Reads, Shadow, change_of, is_whole
from pe_gym.adapters.discovery.snapshots.slots import Slot
from pe_gym.errors import ModelError


class Node(NamedTuple):
    observation: Hashable
    key: Key


class Crash(ModelError):
    """The env's own code raised."""


class Replayer:
    """Numbers the states that it meets. ``first[n]`` and ``latest[n]`` are snapshots of node n."""

    def __init__(self, sandbox: Sandbox, roles: Roles, masks: Masks | None) -> None:
        sandbox.rewind()
        self._masks = masks
        self._sandbox, self._roles = sandbox, roles
        self._memory = Memory(sandbox.inventory, roles, sandbox.guard)
        self._reads = Reads()
        self._numbers: dict[Node, int] = {}
        self._clocks, self._counters = roles.having(Role.CLOCK), roles.having(Role.COUNTER)
        self._shadowed = roles.having(Role.IGNORED, Role.CLOCK, Role.COUNTER)
        self._excused = set(filter(roles.is_waived, self._clocks))
        self._known_counts: set[Slot] = set()
        self._origins: dict[Slot, Any] = {}
        self._rates: dict[Slot, int] = {}
        self.before_reset = self._memory.save()
        self.plays = 0
        self.nodes: list[Node] = []
        self.first: list[Snapshot] = []
        self.latest: list[Snapshot] = []
        self.alarms: set[tuple[Slot, int]] = set()
        """Thresholds that clocks have been compared with, for the caller to clear."""

    @contextmanager
    def calling(self, method: str, node: int | None = None) -> Iterator[None]:
        """Surrounds replays: watches for real draws, and gives any refusal its place."""
        if node is not None:
            method += f" at observation {reprlib.repr(self.nodes[node].observation)}"
        with naming(f"in {method}"), watching(self._sandbox.generators):
            try:
                yield
            except Diverged:
                raise self._roles.unrepeatable() from None

    def play(
        self, snapshot: Snapshot, action: int | None, time: int, shadows: bool, plan: Plan
    ) -> Arrival:
        """Takes ``action``, or with None resets, when the episode is ``time`` steps old."""
        self.plays += 1
        attempt = partial(self._play, snapshot, action, time, plan)
        try:
            return attempt(self._shadowed if shadows else ())
        except Crash:
            if time:  # the state may be one that cannot occur so late
                self._roles.promote(self._clocks)
            if shadows and not _crashes(attempt, ()):
                culprits = [slot for slot in self._shadowed if _crashes(attempt, [slot])]
                self._roles.promote(culprits or self._shadowed)
            raise

    def next_alarm(self, time: int) -> tuple[int, list[Slot]] | None:
        """The first later time at which a comparison of clocks changes, and those clocks."""
        self._roles.promote({slot for slot, _ in self.alarms if slot not in self._rates})
        due = []
        for slot, threshold in self.alarms:
            rate = self._rates[slot]
            crossing = math.ceil((threshold - (rate < 0) - int(self._origins[slot])) / rate)
            if crossing > time:
                due.append((crossing, slot))
        if not due:
            return None
        soonest = min(crossing for crossing, _ in due)
        return soonest, [slot for crossing, slot in due if crossing == soonest]

    def variety(self, nodes: Iterable[int]) -> dict[str, set[Hashable]]:
        """The values that each changing slot takes among these nodes."""
        columns = zip(*(self.nodes[node].key.exact for node in nodes), strict=True)
        labels = (slot.label for slot in self._memory.changing)
        return dict(zip(labels, map(set, columns), strict=True))

    def _play(
        self,
        snapshot: Snapshot,
        action: int | None,
        time: int,
        plan: Plan,
        shadowed: Collection[Slot],
    ) -> Arrival:
        reads, sandbox = self._reads, self._sandbox
        self._load(snapshot, time, shadowed)
        call = sandbox.reset if action is None else partial(sandbox.env.step, action)
        try:
            output = sandbox.chooser.run(call, plan)
            reads.values -= self._excused
            observation, reward, end = interpreted(output, is_reset=action is None)
            if self._masks is not None and end is End.GOES_ON:
                self._masks.note(observation, output[-1])
        except (ModelError, Abandoned):
            self._revise()
            raise
        except Exception as error:
            if "read-only" in str(error) and "arrays" in sandbox.guards:
                raise NotConstant("arrays") from error
            self._revise()
            raise Crash(f"it raised {type(error).__name__}: {error}") from error
        self._revise()
        self._roles.promote(self._miscounted(action, time, end, shadowed))
        key, after = self._memory.capture()
        self._roles.promote(reads.values)

        node = Node(observation, key)
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
            self.first.append(after)
            self.latest.append(after)
        elif end is End.GOES_ON and not time:
            self.latest[number] = after
        return Arrival(number, reward, end)

    def _load(self, snapshot: Snapshot, time: int, shadowed: Collection[Slot]) -> None:
        self._memory.restore(snapshot)
        self._reads.clear()
        self._known_counts.clear()
        if snapshot is not self.before_reset:
            for slot in self._clocks:
                slot.set(self._origins[slot] + time * self._rates.get(slot, 0))
        for slot in shadowed:
            value = slot.get()
            if self._roles.is_exact(slot, value):
                self._known_counts.add(slot)
            if self._roles.of[slot] is not Role.IGNORED:
                slot.set(Count(value, frozenset((slot,)), self._reads))
            elif self._memory.can_shadow(value):
                slot.set(Shadow(value, frozenset((slot,)), self._reads))

    def _revise(self) -> None:
        reads, roles = self._reads, self._roles
        periodic = (slot for slot, _ in reads.moduli if roles.of[slot] is Role.CLOCK)
        # A counter that is read below a low cap, as in min(steps, 3), can stay a counter.
        capped = reads.capped.intersection(self._counters) | self._known_counts
        counters = reads.values & capped
        roles.promote({*self._memory.changed_constants(), *(reads.values - counters), *periodic})
        for slot, modulus in reads.moduli:
            roles.widen(slot, modulus=modulus)
        for slot, threshold in reads.thresholds:
            if roles.of[slot] is Role.CLOCK:
                self.alarms.add((slot, threshold))
            else:
                roles.widen(slot, threshold=threshold)
        roles.promote(counters - self._known_counts)
        reads.values -= counters

    def _miscounted(
        self, action: int | None, time: int, end: End, shadowed: Collection[Slot]
    ) -> list[Slot]:
        """The clocks and counters that did not behave as such."""
        wrong = []
        for slot in self._counters:
            value = slot.get()
            change = change_of(value, slot)
            if not (is_whole(value) or (change is not None and change >= 0)):
                wrong.append(slot)
        for slot in self._clocks:
            value = slot.get()
            change = change_of(value, slot)
            if action is None:
                consulted = any(slot is compared for compared, _ in self._reads.thresholds)
                good = is_whole(value) and self._origins.setdefault(slot, value) == value
                good = good and not consulted
            elif slot not in shadowed:
                continue
            else:
                good = bool(change and self._rates.setdefault(slot, change) == change)
                good = good or end is End.TERMINATED or (end is End.TRUNCATED and time > 0)
            if not good:
                wrong.append(slot)
        return wrong


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise type(error)(f"{place}, {error}") from error.__cause__


def _crashes(attempt: Callable[[Collection[Slot]], Arrival], shadowed: Collection[Slot]) -> bool:
    try:
        attempt(shadowed)
    except Crash:
        return True
    return False
