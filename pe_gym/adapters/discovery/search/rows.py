"""The outcomes of each action in one state, shown to hold at any time and on any replay."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, TypeAlias

from pe_gym.adapters.discovery.draws.branches import Brancher, Leaf
from pe_gym.adapters.discovery.draws.chooser import LongPath, Revisit
from pe_gym.adapters.discovery.search.checks import ClockUse
from pe_gym.adapters.discovery.search.clocks import ClockReader
from pe_gym.adapters.discovery.search.graph import NodeRows
from pe_gym.adapters.discovery.search.replay import ReadySnapshot, Replayer
from pe_gym.adapters.discovery.search.spreading import Spreader
from pe_gym.adapters.discovery.search.timed import at_first_step
from pe_gym.errors import ModelError

_MOST_REPLAYS = 20_000_000
_PLAIN = ()  # no shadows
_WIDE = 100  # outcomes of one action

_Rows: TypeAlias = dict[int, list[Leaf]]
_Uses: TypeAlias = dict[int, set[Any]]
"""For each action, what its replays did with the clocks."""


class RowReader:
    """Apart from spot checks, it relies on what earlier rows and the source have shown."""

    def __init__(self, replayer: Replayer, brancher: Brancher, outer_limit: int | None) -> None:
        self._replayer, self._brancher = replayer, brancher
        self._chooser = replayer.sandbox.chooser
        self._spreader = Spreader(replayer, brancher)
        self.clocks = ClockReader(replayer, outer_limit)
        self._rows_read = self.outcomes_read = 0
        self.draws_in_steps = False

    def read(self, node: int, actions: Sequence[int], spot_check: bool) -> NodeRows:
        replayer = self._replayer
        origin = replayer.origin(replayer.first[node])
        rows = None if self.draws_in_steps else self._certain(node, origin, actions, spot_check)
        rows = rows or self._uncertain(node, origin, actions, spot_check)
        self.outcomes_read += len(rows.actions)
        self._rows_read += len(actions)
        return rows

    def confirm(self, node: int, rows: NodeRows) -> None:
        """Once more, with no shadows, from the last of the snapshots that were taken as alike."""
        replayer = self._replayer
        origin = replayer.origin(replayer.latest[node], 0, _PLAIN)
        expected: dict[int, list[Leaf]] = {}
        for action, chance, target, reward, end in zip(*rows, strict=True):
            expected.setdefault(action, []).append(
                ((), chance, (target, at_first_step(reward), end))
            )
        for action, row in expected.items():
            try:
                again = self._row(origin, action, False)
                is_same = [leaf[1:] for leaf in again] == [leaf[1:] for leaf in row]
                if not (
                    is_same or _are_close(self.clocks.effects(again), self.clocks.effects(row))
                ):
                    raise replayer.roles.unrepeatable()
            except ModelError as error:
                raise replayer.located(error, node, action) from error.__cause__

    def check_work(self, n_actions: int, n_states: int) -> None:
        ways, again = self.outcomes_read / self._rows_read, self.clocks.replays / self._rows_read
        self._check_ways(ways, again, n_actions * n_states)

    def _check_ways(self, ways: float, again: float, rows: int) -> None:
        """Each row is replayed for its ``ways``, and ``again`` at other step counts."""
        if (total := (ways + again) * rows) > _MOST_REPLAYS:
            cause = f"its draws fall in about {ways:,.0f} ways"
            remedy = "write the table and pass Model(P)"
            if again > ways:
                cause = "it looks at its step count, so each step is replayed for every count"
                remedy = "if that changes nothing, name the attributes that matter in state="
            raise ModelError(
                f"{cause}, which makes over {total:,.0f} steps to replay "
                f"(the limit is {_MOST_REPLAYS:,}); {remedy}"
            )

    def _certain(
        self, node: int, origin: ReadySnapshot, actions: Sequence[int], spot_check: bool
    ) -> NodeRows | None:
        """One replay for each action. None if there is a draw."""
        play, chooser = self._replayer.play, self._chooser
        uses, harmless = self._replayer.checker.clock_uses, self.clocks.harmless
        arrivals, timed = [], {}
        try:
            for action in actions:
                uses.clear()
                arrivals.append(play(origin, action, (), None))
                if chooser.taken:
                    break
                if uses and (spot_check or not uses <= harmless):
                    timed[action] = set(uses)
        except (LongPath, Revisit):
            pass
        except ModelError as error:
            raise self._replayer.located(error, node, action) from error.__cause__
        self.draws_in_steps = bool(chooser.taken)
        if self.draws_in_steps:
            return None
        if not timed:
            return NodeRows(tuple(actions), (1.0,) * len(actions), *zip(*arrivals, strict=True))
        rows: _Rows = {a: [((), 1.0, to)] for a, to in zip(actions, arrivals, strict=True)}
        return self._over_time(node, origin, rows, timed, spot_check)

    def _uncertain(
        self, node: int, origin: ReadySnapshot, actions: Sequence[int], spot_check: bool
    ) -> NodeRows:
        rows, timed, uses = {}, {}, self._replayer.checker.clock_uses
        try:
            for action in actions:
                row = rows[action] = self._row(origin, action, spot_check)
                if len(row) > _WIDE and not self._rows_read:
                    self._check_ways(len(row), 0, len(actions) * len(self._replayer.keys))
                if uses and (spot_check or not uses <= self.clocks.harmless):
                    timed[action] = set(uses)
        except ModelError as error:
            raise self._replayer.located(error, node, action) from error.__cause__
        return self._over_time(node, origin, rows, timed, spot_check)

    def _over_time(
        self, node: int, origin: ReadySnapshot, rows: _Rows, timed: _Uses, spot_check: bool
    ) -> NodeRows:
        """Replays at other steps the rows that are ``timed``."""
        # Rows that go on come first, since they show the time limit.
        for action, uses in sorted(timed.items(), key=_always_ends):
            row_at = partial(self._row_at, origin, action, spot_check)
            try:
                rows[action] = self.clocks.over_time(rows[action], uses, row_at, spot_check)
            except ModelError as error:
                raise self._replayer.located(error, node, action) from error.__cause__
        entries = [(a, chance, *to) for a, row in rows.items() for _, chance, to in row]
        return NodeRows._make(zip(*entries, strict=True))

    def _row(self, origin: ReadySnapshot, action: int, spot_check: bool) -> list[Leaf]:
        self._replayer.checker.clock_uses.clear()
        if origin.shadowed is not _PLAIN and self._chooser.widest >= self._spreader.least_width:
            leaves = self._spreader.leaves(origin, action, spot_check)
            if leaves is not None:
                return leaves
            self._replayer.checker.clock_uses.clear()
        return self._brancher.leaves(
            partial(self._replayer.play, origin, action), thorough=spot_check
        )

    def _row_at(
        self, origin: ReadySnapshot, action: int, spot_check: bool, time: int
    ) -> list[Leaf]:
        return self._row(self._replayer.origin(origin.snapshot, time), action, spot_check)


def _always_ends(timed: tuple[int, set[Any]]) -> bool:
    return not any(ClockUse(*use).goes_on for use in timed[1])


def _are_close(one: dict[Hashable, float], other: dict[Hashable, float]) -> bool:
    """Chances that are multiplied in another order differ in their last bits."""
    return one.keys() == other.keys() and all(
        math.isclose(chance, other[key], rel_tol=1e-14) for key, chance in one.items()
    )
