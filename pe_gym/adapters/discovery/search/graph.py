"""What a search finds: states as numbered nodes, and where each action leads."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias, TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class End(IntEnum):
    GOES_ON = 0
    TERMINATED = 1
    TRUNCATED = 2


GOES_ON, TERMINATED, TRUNCATED = End


Arrival: TypeAlias = tuple[int, Any, End]
"""Where a call led, what it paid, and whether it ended the episode.

The place is a node. After termination only the observation matters, so it is ``~observation``.
"""


class NodeRows(NamedTuple):
    """The outcomes of all actions in one node, as columns."""

    actions: tuple[int, ...]
    chances: tuple[float, ...]
    targets: tuple[int, ...]
    rewards: tuple[Any, ...]
    ends: tuple[End, ...]


@dataclass
class Graph:
    """A node that is reached but has no rows is where the time ran out."""

    rows: dict[int, NodeRows] = field(default_factory=dict)
    depths: dict[int, int] = field(default_factory=dict)
    """The first step at which each node can occur."""
    is_graded: bool = True
    """Whether each node occurs at one step only."""
    starts: list[dict[int, float]] = field(default_factory=list)
    """After a first reset, then any others that earlier episodes can cause."""
    views: list[tuple[int, tuple[bool, ...] | None]] = field(default_factory=list)
    """What the player has in each node: the number of its observation, and its action mask."""
    time_limit: int | None = None
    """The step at which the replayed layers truncate."""
    terminates_at_limit: bool = False
    """Whether the env reports that step as ``terminated``, so that nothing follows it."""
    cut_at: int | None = None
    """The step after which nothing is modelled, because the state itself counts the steps."""
    resumptions: list[dict[int, float]] = field(default_factory=list)
    """In a task that never ends, the other starts that a later reset can give."""
    dropped: float = 0.0


def summed(pairs: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    groups = defaultdict(list)
    for key, chance in pairs:
        groups[key].append(chance)
    return {key: math.fsum(chances) for key, chances in groups.items()}
