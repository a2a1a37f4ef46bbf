"""Lists every way in which one call can fall, with its probability."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, cycle, islice
from operator import getitem
from random import Random
from typing import Generic, NamedTuple, TypeVar

from pe_gym.adapters.discovery.draws.chooser import Chooser, Diverged, LongPath, Path, Plan, Revisit
from pe_gym.arrays import EPSILON
from pe_gym.errors import ModelError

_Result = TypeVar("_Result", bound=Hashable)

NEGLIGIBLE = 1e-20
"""The chance below which the rest of an endless draw is dropped."""

_SIZE_UP_AFTER = 1000
_MOST_ROUNDS = 5000
_DRAWS_IN_A_ROUND = 4


class Branch(NamedTuple, Generic[_Result]):
    path: Path
    chance: float
    """Of this path alone."""
    result: _Result
    gain: float = 1.0
    """What retries multiply the chance by."""


class _Retry(NamedTuple):
    """Draws that lead back to where they began, as when a cell is drawn until it is free."""

    draws: Path
    chance: float


class Brancher:
    """``dropped`` is the most probability that any one call has lost to endless draws."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self._watch_loops = False
        self._rng = Random(0)
        self.dropped = 0.0

    def branches(self, play: Callable[[Plan], _Result]) -> list[Branch[_Result]]:
        try:
            found, retries = self._walk(play, fold_retries=True)
        except LongPath:
            self._watch_loops = True
            return self.branches(play)
        # Entries of one length are the same loop, met after different draws.
        examples = {len(entry): entry for entry in retries}.values()
        if not all(
            self._forgets(play, entry, retries[entry], found, every_count=entry in examples)
            for entry in retries
        ):
            found, retries = self._walk(play, fold_retries=False)
        return _folded(found, retries) if retries else found

    def follow(self, play: Callable[[Plan], _Result], path: Path) -> Branch[_Result] | None:
        """The branch at ``path``, or None if the call no longer makes just those draws."""
        try:
            result = play(Plan(path, self._rng))
        except Diverged:
            return None
        return Branch(path, self._chance(), result) if tuple(self._chooser.taken) == path else None

    def _chance(self, first: int = 0) -> float:
        return math.prod(map(getitem, self._chooser.menus[first:], self._chooser.taken[first:]))

    def _walk(
        self, play: Callable[[Plan], _Result], *, fold_retries: bool
    ) -> tuple[list[Branch[_Result]], dict[Path, list[_Retry]]]:
        chooser, dropped, plays = self._chooser, 0.0, 0
        found: list[Branch[_Result]] = []
        retries: dict[Path, list[_Retry]] = defaultdict(list)
        pending: list[Path] = [()]
        while pending:
            path, revisit = pending.pop(), None
            try:
                result = play(Plan(path, None, self._watch_loops))
            except Revisit as signal:
                revisit = signal
            taken, chance = tuple(chooser.taken), self._chance()
            if len(taken) < len(path):
                raise Diverged
            for depth in range(len(path), len(taken)):
                others = range(len(chooser.menus[depth]) - 1, 0, -1)
                pending.extend((*taken[:depth], option) for option in others)
            if revisit is None:
                found.append(Branch(taken, chance, result))
                dropped += chance * chooser.dropped
            elif fold_retries and (retry := self._as_retry(play, revisit)):
                retries[taken[: -len(retry.draws)]].append(retry)
            elif chance < NEGLIGIBLE:
                dropped += chance
            else:
                pending.extend((*taken, option) for option in range(revisit.options))
            plays += 1
            chooser.check_count(plays + len(pending))
            if plays == _SIZE_UP_AFTER:
                chooser.check_count(min(self._estimate_size(play) for _ in range(20)) // 100)
        if dropped > EPSILON:
            raise ModelError("a loop of draws has too many long runs to list; give it a bound")
        self.dropped = max(self.dropped, dropped)
        return found, retries

    def _estimate_size(self, play: Callable[[Plan], _Result]) -> int:
        """Knuth's estimate of a tree's leaves from one random path, to refuse early."""
        play(Plan((), self._rng))
        return math.prod(map(len, self._chooser.menus))

    def _as_retry(self, play: Callable[[Plan], _Result], revisit: Revisit) -> _Retry | None:
        # One round of a loop may draw more than once on one line, as for a row and a column.
        taken, firsts = tuple(self._chooser.taken), revisit.earlier[::-1][:_DRAWS_IN_A_ROUND]
        for retry in [_Retry(taken[first:], self._chance(first)) for first in firsts]:
            if self._leads_back(play, taken[: -len(retry.draws)], retry.draws):
                return retry
        return None

    def _leads_back(self, play: Callable[[Plan], _Result], entry: Path, draws: Path) -> bool:
        """A quick test of whether ``draws`` are a retry; ``_forgets`` is the thorough one."""
        result = play(Plan(entry, self._rng))
        sample = Branch(tuple(self._chooser.taken), 0.0, result)
        return all(self._survives(play, sample, entry, draws * times) for times in (1, 7))

    def _forgets(
        self,
        play: Callable[[Plan], _Result],
        entry: Path,
        retries: list[_Retry],
        found: list[Branch[_Result]],
        *,
        every_count: bool,
    ) -> bool:
        """Whether every way out of a loop is the same after retries, however many are likely."""
        exits = [branch for branch in found if branch.path[: len(entry)] == entry]
        again = math.fsum(retry.chance for retry in retries)
        if not exits or again**_MOST_ROUNDS > NEGLIGIBLE:
            return False
        rounds = math.ceil(math.log(NEGLIGIBLE) / math.log(again))
        counts = range(2, rounds + 1) if every_count else (2, rounds)
        draws = [retry.draws for retry in retries]
        once = islice(zip(cycle(exits), cycle(draws)), max(len(exits), len(draws)))
        runs = (chain.from_iterable(islice(cycle(draws), n)) for n in counts)
        trials: Iterable[tuple[Branch[_Result], Iterable[int]]]
        trials = chain(once, zip(cycle(exits), runs))
        return all(self._survives(play, branch, entry, extra) for branch, extra in trials)

    def _survives(
        self,
        play: Callable[[Plan], _Result],
        branch: Branch[_Result],
        entry: Path,
        extra: Iterable[int],
    ) -> bool:
        """Whether ``branch`` ends the same way with ``extra`` draws put in after ``entry``."""
        before = (*entry, *extra)
        longer = self.follow(play, (*before, *branch.path[len(entry) :]))
        if longer is None or longer.result != branch.result:
            return False
        menus = self._chooser.menus
        return menus[len(before)] == menus[len(entry)]


def _folded(
    found: list[Branch[_Result]], retries: dict[Path, list[_Retry]]
) -> list[Branch[_Result]]:
    """A loop that retries with chance c leaves by each exit 1/(1 - c) times as often."""
    gains: dict[Path, float] = {}

    def gain(path: Path, first: int) -> float:
        return math.prod(gains.get(path[:depth], 1.0) for depth in range(first, len(path)))

    for entry in sorted(retries, key=len, reverse=True):  # inner loops first
        again = (r.chance * gain(entry + r.draws, len(entry) + 1) for r in retries[entry])
        gains[entry] = 1 / (1 - math.fsum(again))
    return [branch._replace(gain=gain(branch.path, 0)) for branch in found]
