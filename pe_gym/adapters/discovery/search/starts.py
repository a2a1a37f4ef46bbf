"""Where episodes start, and whether that depends on how the one before went."""

from functools import partial

from pe_gym.adapters.discovery.draws.branches import Branch, Brancher
from pe_gym.adapters.discovery.search.graph import Arrival, summed
from pe_gym.adapters.discovery.search.replay import Replayer
from pe_gym.adapters.discovery.snapshots.roles import Roles
from pe_gym.errors import ModelError

_FULL_RESET_BUDGET = 3000  # replays
_MOST_STARTS = 64


class StartReader:
    """``starts[0]`` follows a first reset. Any others follow resets from later states."""

    def __init__(self, replayer: Replayer, brancher: Brancher, roles: Roles) -> None:
        self._replayer, self._brancher = replayer, brancher
        self.starts: list[dict[int, float]] = []
        self._known: set[Branch[Arrival]] = set()
        self._checked = 0
        play, plays = partial(replayer.play, replayer.before_reset, None, 0, False), replayer.plays
        with replayer.calling("reset()"):
            self._first = brancher.branches(play)
            self._cost = replayer.plays - plays
            self._add(self._first)
            if not all(brancher.follow(play, branch.path) in self._known for branch in self._first):
                raise roles.unrepeatable()

    def reset_from_new_states(self) -> None:
        """Along every branch of the reset at first, then along one branch for each in turn."""
        replayer = self._replayer
        while (node := self._checked) < len(replayer.nodes):
            self._checked += 1
            play = partial(replayer.play, replayer.first[node], None, 0, True)
            path = self._first[node % len(self._first)].path
            thorough = self._checked * self._cost <= _FULL_RESET_BUDGET
            with replayer.calling("reset()"):
                if thorough or self._brancher.follow(play, path) not in self._known:
                    self._add(self._brancher.branches(play))
            if len(self.starts) > _MOST_STARTS:
                raise memory_across_episodes(replayer, self.starts)

    def _add(self, branches: list[Branch[Arrival]]) -> None:
        self._known.update(branch._replace(gain=1.0) for branch in branches)
        start = summed((branch.result.node, branch.chance * branch.gain) for branch in branches)
        if start not in self.starts:
            self.starts.append(start)


def memory_across_episodes(replayer: Replayer, starts: list[dict[int, float]]) -> ModelError:
    first, *others = map(replayer.variety, starts)
    kept = [label for label in first if any(other[label] != first[label] for other in others)]
    return ModelError(
        f"it has memory across episodes ({', '.join(kept[:4]) or 'in its reset'}), so each "
        "episode is another MDP; have reset() clear it, or remove the wrapper that keeps it"
    )
