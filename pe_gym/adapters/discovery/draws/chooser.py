"""Decides every random draw of one call, so that the call can be replayed along any branch."""

import sys
from collections.abc import Callable, Hashable, Sequence
from random import Random
from threading import get_ident
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from pe_gym.errors import ModelError

MAX_BRANCHES = 200_000
"""Ways in which one call of ``reset()`` or ``step()`` can fall."""

_LONG_PATH = 24

Path = tuple[int, ...]


class Plan(NamedTuple):
    """Follow ``path``. After it, draw from ``rng``, or without one take each first option."""

    path: Path = ()
    rng: Random | None = None
    watch_loops: bool = False


class Abandoned(BaseException):
    """Unwinds the env's code. It is no ``Exception``, so that the env does not catch it."""


class LongPath(Abandoned):
    """So many draws suggest a loop."""


class Diverged(Abandoned):
    """The path names an option that the draw does not have."""


class Revisit(Abandoned):
    """The line that made the draws numbered ``earlier`` is drawing again, among ``options``."""

    def __init__(self, earlier: list[int], options: int) -> None:
        self.earlier, self.options = earlier, options


class Chooser:
    """After ``run``, draw ``i`` took option ``taken[i]`` of those with chances ``menus[i]``."""

    def __init__(self) -> None:
        self.taken: list[int] = []
        self.menus: list[Sequence[float]] = []
        self.dropped = 0.0
        self._plan = Plan()
        self._sites: dict[Hashable, list[int]] = {}
        self._thread: int | None = None
        self._fault: BaseException | None = None

    @property
    def active(self) -> bool:
        """Whether the caller is the env, and not another thread or the progress display."""
        return self._thread == get_ident()

    def run(self, call: Callable[[], Any], plan: Plan) -> Any:
        self.taken, self.menus, self.dropped, self._sites = [], [], 0.0, {}
        self._plan, self._fault, self._thread = plan, None, get_ident()
        try:
            result = call()
        except Exception:
            if self._fault is None:
                raise
        finally:
            self._thread = None
        if self._fault is not None:  # even if the env caught it and carried on
            raise self._fault
        return result

    def stop(self, fault: BaseException) -> NoReturn:
        self._fault = self._fault or fault
        raise self._fault

    def refuse(self, reason: str) -> NoReturn:
        self.stop(ModelError(reason))

    def check_count(self, count: float) -> None:
        if count > MAX_BRANCHES:
            self.refuse(
                f"the draws of one call can fall in more than {MAX_BRANCHES:,} ways, too many to "
                "list; draw less at a time, or write the table and pass Model(P, start=...)"
            )

    def below(self, count: int) -> int:
        """One of ``range(count)``, all equally likely."""
        if count < 1:
            raise ValueError("a draw from an empty range")
        self.check_count(count)
        return self.choose([1 / count] * count)

    def choose(self, chances: Sequence[float]) -> int:
        """An index into ``chances``, which are positive and total 1."""
        if len(chances) == 1:
            return 0
        path, rng, watch_loops = self._plan
        depth = len(self.taken)
        self.check_count(depth)
        if watch_loops:
            earlier = self._sites.setdefault(_call_site(), [])
            if earlier and depth >= len(path):
                self.stop(Revisit(earlier, len(chances)))
            earlier.append(depth)
        if depth < len(path):
            option = path[depth]
            if option >= len(chances):
                self.stop(Diverged())
        elif rng is not None:
            [option] = rng.choices(range(len(chances)), chances)
        elif depth >= _LONG_PATH and not watch_loops:
            self.stop(LongPath())
        else:
            option = 0
        self.taken.append(option)
        self.menus.append(chances)
        return option


def _call_site() -> Hashable:
    frame: FrameType | None = sys._getframe(2)
    places = []
    while frame is not None and frame.f_code is not Chooser.run.__code__:
        places.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return tuple(places)
