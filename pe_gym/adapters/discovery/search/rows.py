"""The outcomes of each action in one state, shown to hold at any time and on any replay."""

from collections.abc import Hashable, Sequence
from functools import partial

from pe_gym.adapters.discovery.draws.branches import Brancher
from pe_gym.adapters.discovery.search.graph import Arrival, End, Row, summed
from pe_gym.adapters.discovery.search.replay import Replayer, naming
from pe_gym.adapters.discovery.snapshots.memory import Snapshot
from pe_gym.adapters.discovery.snapshots.roles import Role, Roles
from pe_gym.errors import ModelError

_MOST_REPLAYS = 20_000_000


class RowReader:
    def __init__(self, replayer: Replayer, brancher: Brancher, roles: Roles) -> None:
        self._replayer, self._brancher, self._roles = replayer, brancher, roles
        self._rows_read = self._branches_read = 0
        self._clock_limits: set[int | None] = set()

    @property
    def clock_limit(self) -> int | None:
        """The step at which the clocks truncate every row read so far."""
        return next(iter(self._clock_limits), None)

    def read(self, node: int, actions: Sequence[int]) -> dict[int, Row]:
        snapshot, rows = self._replayer.first[node], {}
        with self._replayer.calling("step()", node):
            for action in actions:
                rows[action] = self._row(snapshot, action)
                self._check_work(len(actions))
                self._check_later_times(snapshot, action, rows[action])
        return rows

    def confirm(self, node: int, rows: dict[int, Row]) -> None:
        """Once more, with no shadows, from the last of the snapshots that were taken as alike."""
        snapshot = self._replayer.latest[node]
        with self._replayer.calling("step()", node):
            for action, row in rows.items():
                if self._effects(self._row(snapshot, action, shadows=False)) != self._effects(row):
                    raise self._roles.unrepeatable()

    def _row(self, snapshot: Snapshot, action: int, time: int = 0, *, shadows: bool = True) -> Row:
        self._replayer.alarms.clear()
        play = partial(self._replayer.play, snapshot, action, time, shadows)
        with naming(f"with action {action}"):
            branches = self._brancher.branches(play)
        self._rows_read += 1
        self._branches_read += len(branches)
        return summed((branch.result, branch.chance * branch.gain) for branch in branches)

    def _check_work(self, n_actions: int) -> None:
        mean = self._branches_read / self._rows_read
        if (total := mean * n_actions * len(self._replayer.nodes)) > _MOST_REPLAYS:
            raise ModelError(
                f"its draws fall in about {mean:,.0f} ways, which makes over {total:,.0f} steps to "
                f"replay (the limit is {_MOST_REPLAYS:,}); write the table and pass Model(P)"
            )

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
                if all(map(self._roles.is_waived, clocks)):
                    raise ModelError(f"{clocks[0].label} changes the outcome; add it to state=")
                self._roles.promote(clock for clock in clocks if not self._roles.is_waived(clock))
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
