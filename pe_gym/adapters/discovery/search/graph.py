"""What a search finds: states as numbered nodes, and where each action leads."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeAlias, TypeVar

_Key = TypeVar("_Key", bound=Hashable)


class End(Enum):
    GOES_ON = auto()
    TERMINATED = auto()
    TRUNCATED = auto()


class Arrival(NamedTuple):
    node: int
    reward: float
    end: End


Row: TypeAlias = dict[Arrival, float]


@dataclass
class Graph:
    """A node that is reached but has no rows is where the time ran out."""

    rows: dict[int, dict[int, Row]] = field(default_factory=dict)
    depths: dict[int, int] = field(default_factory=dict)
    """The first step at which each node can occur."""
    starts: list[dict[int, float]] = field(default_factory=list)
    """After a first reset, then any others that earlier episodes can cause."""
    time_limit: int | None = None
    """The step at which the replayed layers truncate."""
    cut_at: int | None = None
    """The step after which nothing is modelled, because the state itself counts the steps."""
    dropped: float = 0.0


def summed(pairs: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    groups = defaultdict(list)
    for key, chance in pairs:
        groups[key].append(chance)
    return {key: math.fsum(chances) for key, chances in groups.items()}
