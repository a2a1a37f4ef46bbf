"""A wide draw whose outcome is left open for as long as the env only passes it on.

After ``state = rng.choice(n, p=row)``, an env mostly looks the outcome up in a few tables, stores
it and returns it. Outcomes for which those look-ups agree take the same path through the code, so
one replay serves for all of them.
"""

import operator
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import compress
from math import fsum
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from pe_gym.adapters.discovery.draws.chooser import Abandoned, Chooser
from pe_gym.adapters.discovery.source import look_up_in, only_informs

_MOST_GROUPS = 8
_PLAIN = frozenset({int, float, bool, str, np.int64, np.int32, np.float64, np.float32, np.bool_})


class NotPassedThrough(Abandoned):
    """The env does more with the outcome, so each one needs a replay of its own."""


class DeferredDraw:
    """One of ``outcomes``, which are sorted. Each use rules out those that would differ in it."""

    __slots__ = ("_chooser", "chances", "outcomes", "splits")

    def __init__(self, chooser: Chooser, outcomes: list[int], chances: Sequence[float]) -> None:
        self._chooser, self.outcomes, self.chances = chooser, outcomes, chances
        self.splits: list[int] = []
        """The positions, among the call's draws, at which it was narrowed."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        frame = sys._getframe(1)
        if len(self.outcomes) > 1 and not only_informs(frame):
            self._narrow(self._entries(frame))
        return self.outcomes[0]

    def __hash__(self) -> int:
        if len(self.outcomes) > 1:
            # Each member is set apart, because the set goes on to compare the outcome with it.
            members, key = self._look_up(sys._getframe(1))
            if key is not self or not isinstance(members, set | frozenset | dict):
                self._give_up()
            self._narrow([x if x in members else None for x in self.outcomes])
        return hash(self.outcomes[0])

    def __bool__(self) -> bool:
        return bool(self._compare(operator.ne, 0))

    def _compare(self, holds: Callable[[Any, Any], Any], number: Any) -> Any:
        if type(number) not in _PLAIN or type(number) is str:
            self._give_up()
        outcomes = self.outcomes
        place = bisect_left(outcomes, number)
        if 0 < place < len(outcomes) or outcomes[0] == number:
            self._narrow([holds(outcome, number) for outcome in outcomes])
        return holds(self.outcomes[0], number)

    def _entries(self, frame: FrameType) -> list[Any]:
        """For each outcome, the result of the subscript that ``frame`` is working out."""
        table, key = self._look_up(frame)
        parts = key if type(key) is tuple else (key,)
        places = [place for place, part in enumerate(parts) if part is self]
        if len(places) != 1 or not all(x is self or type(x) in _PLAIN for x in parts):
            self._give_up()
        try:
            if type(table) is np.ndarray and table.ndim == len(parts):
                line = table[tuple(slice(None) if part is self else part for part in parts)]
                entries: list[Any] = line.take(self.outcomes).tolist()
                if table.dtype.kind in "biuf":
                    return entries
            elif isinstance(table, list | tuple) and key is self:
                entries = [table[outcome] for outcome in self.outcomes]
                if _PLAIN.issuperset(map(type, entries)):
                    return entries
        except LookupError:
            pass
        return self._give_up()

    def _look_up(self, frame: FrameType) -> tuple[Any, Any]:
        return look_up_in(frame) or self._give_up()

    def _narrow(self, labels: list[Any]) -> None:
        """Keeps the outcomes with one of the labels, which the chooser picks."""
        distinct = dict.fromkeys(labels)
        if len(distinct) == 1:
            return
        if len(distinct) > _MOST_GROUPS or any(label != label for label in distinct):
            self._give_up()
        groups = [[x == label for x in labels] for label in distinct]
        totals = [fsum(compress(self.chances, group)) for group in groups]
        self.splits.append(len(self._chooser.taken))
        group = groups[self._chooser.choose([total / fsum(totals) for total in totals])]
        self.outcomes = list(compress(self.outcomes, group))
        self.chances = list(compress(self.chances, group))

    def _give_up(self, *_: Any, **__: Any) -> NoReturn:
        self._chooser.stop(NotPassedThrough())

    def __getattr__(self, name: str) -> Any:
        self._give_up()


def _define_operators() -> None:
    def comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return lambda self, other: self._compare(holds, other)

    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(DeferredDraw, f"__{name}__", comparing(getattr(operator, name)))
    for name in vars(int).keys() | {"__str__"}:
        is_operator = name.startswith("__") and name not in vars(DeferredDraw)
        if is_operator and name not in ("__new__", "__getattribute__", "__sizeof__"):
            setattr(DeferredDraw, name, DeferredDraw._give_up)


_define_operators()
