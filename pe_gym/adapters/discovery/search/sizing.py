"""Early signs that a search would end with too many states."""

import sys
from collections.abc import Callable, Collection, Sequence
from random import Random

from pe_gym.adapters.discovery.draws.chooser import Path
from pe_gym.adapters.discovery.search.graph import GOES_ON
from pe_gym.adapters.discovery.search.replay import Replayer
from pe_gym.adapters.discovery.snapshots.memory import Snapshot
from pe_gym.adapters.discovery.snapshots.shadows import unwrapped
from pe_gym.errors import ModelError

_MOST_MISSES = 200  # steps in a row that find no new state
_MOST_GROWTH = 4096  # bytes by which a snapshot may swell, as when the env keeps a history
_WEIGH_EVERY = 64  # states


def dive(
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
