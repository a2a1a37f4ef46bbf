"""Names the fewest bugs that, imitated together, give all of a student's answers.

Where two such sets fit equally well, only the bugs that they share are named.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations, product

from pe_gym.coursework.answers import NO_ACTION, CaseAnswer
from pe_gym.coursework.cases import Case
from pe_gym.coursework.imitation import Imitation, NeverSettles
from pe_gym.coursework.mistakes import SHOWN_WITHOUT_LOOPS, Mistake, possible_mistakes
from pe_gym.coursework.names import OPTIMAL_CONTROL, POLICY_ITERATION, VALUE_ITERATION

_Theory = frozenset[Mistake]
"""A guess at what is wrong with a function."""

_MOST_MISTAKES = 5
_MOST_MISTAKES_IN_CHOICES = 2  # besides ignoring done; with more, almost any choices can be had
_MOST_WORK = (
    2_000_000  # outcomes backed up; a count, so that the diagnosis is the same on any computer
)
_SETUP_SWEEPS = 5
_BEAM = 8
_RUNAWAY = 40
_DECISIVE = 3
_ALGORITHMS = {
    POLICY_ITERATION: (POLICY_ITERATION, VALUE_ITERATION),
    VALUE_ITERATION: (VALUE_ITERATION, POLICY_ITERATION),
    OPTIMAL_CONTROL: (VALUE_ITERATION, POLICY_ITERATION),
}


def diagnose(
    answers: Mapping[Case, CaseAnswer],
    wrong: list[Case],
    hung: list[Case],
    kind: str,
    tolerance: float,
) -> dict[str, list[Case]]:
    """Each bug, with the ``wrong`` cases that it affects, smallest first.

    ``hung`` holds the small cases on which the function did not return.
    """
    # Where sweeps that diverge come to rest depends on how the code meets an overflow.
    evidence = {c: a for c, a in answers.items() if not _diverged(a)}
    wrong = sorted((case for case in wrong if case in evidence), key=lambda case: case.size)
    for algorithm in _ALGORITHMS.get(kind, (kind,)) if any(not c.is_env for c in wrong) else ():
        search = _Search(evidence, algorithm, tolerance)
        if theories := search.simplest_theories():
            hangs = {theory: search.hangs(theory, hung) for theory in theories}
            theories = [theory for theory in theories if hangs[theory] == max(hangs.values())]
            shared = set.intersection(*({m.bug for m in theory} for theory in theories))
            bugs = dict.fromkeys(m.bug for m in possible_mistakes(algorithm) if m.bug in shared)
            affected = {bug: search.affected(theories[0], bug, wrong) for bug in bugs}
            return {_name(bug, theories): cases for bug, cases in affected.items() if cases}
    return {}


def _name(bug: str, theories: list[_Theory]) -> str:
    places = [{m.place for m in theory if m.bug == bug} for theory in theories]
    in_one_step = all(place in ({"values"}, {"policy"}) for place in places)
    return "gamma_not_passed" if bug == "gamma_ignored" and in_one_step else bug


class _OutOfWork(Exception):
    pass


class _Search:
    """Grows a theory by whatever mends the first case that it gets wrong."""

    def __init__(
        self, evidence: Mapping[Case, CaseAnswer], algorithm: str, tolerance: float
    ) -> None:
        self._evidence, self._algorithm, self._tolerance = evidence, algorithm, tolerance
        small = [case for case in evidence if not case.is_env]
        # Simple cases come first, so that each step has one mistake to find.
        self._cases = sorted(small, key=lambda c: (c.has_loop, not c.has_absorbing_ends, c.size))
        self._mended: dict[Case, list[Mistake]] = {}
        self._answers: dict[tuple[_Theory, Case], CaseAnswer | None] = {}
        self._work_left: float = _MOST_WORK
        self._mistakes = possible_mistakes(algorithm) + self._floors_seen()

    def simplest_theories(self) -> list[_Theory]:
        theories = []
        with suppress(_OutOfWork):
            theories = self._search(tries_pairs=False) or self._search(tries_pairs=True)
        self._work_left = math.inf
        return theories

    def hangs(self, theory: _Theory, cases: list[Case]) -> int:
        return sum(self._answer(theory, case) is None for case in cases)

    def affected(self, theory: _Theory, bug: str, wrong: list[Case]) -> list[Case]:
        """The cases whose answer this bug changes, with or without the other bugs."""
        own = frozenset(m for m in theory if m.bug == bug)

        def changes(case: Case, others: _Theory) -> bool:
            before, after = self._answer(others, case), self._answer(others | own, case)
            return after is not None and not self._alike(after, before, case)

        explained = (case for case in wrong if case.is_env or self._explains(theory, case))
        return [c for c in explained if changes(c, theory - own) or changes(c, frozenset())]

    def _search(self, *, tries_pairs: bool) -> list[_Theory]:
        """Without ``tries_pairs``, two mistakes are added at once only where no one will do."""
        has_values = self._evidence[self._cases[0]].values is not None
        by_size: dict[int, dict[_Theory, None]] = defaultdict(dict, {0: {frozenset(): None}})
        most = _MOST_MISTAKES if has_values else _MOST_MISTAKES_IN_CHOICES + 1
        for size in range(most + 1):
            reach = {theory: self._cases_explained(theory) for theory in by_size[size]}
            if fitting := self._likeliest([t for t in reach if reach[t] == len(self._cases)]):
                return list(dict.fromkeys(map(self._without_spares, fitting)))
            unfinished = [theory for theory in reach if reach[theory] < len(self._cases)]
            for theory in _varied(sorted(unfinished, key=lambda t: -reach[t])) * (size < most):
                for grown in self._grown(theory, self._cases[reach[theory]], tries_pairs):
                    if has_values or _rare_mistakes(grown) <= _MOST_MISTAKES_IN_CHOICES:
                        by_size[len(grown)][grown] = None
        return []

    def _without_spares(self, theory: _Theory) -> _Theory:
        """A mistake added on the way may have been made needless by a later one."""
        for mistake in sorted(theory, key=str):
            if self._cases_explained(theory - {mistake}) == len(self._cases):
                theory -= {mistake}
        return theory

    def _likeliest(self, theories: list[_Theory]) -> list[_Theory]:
        """Drops those that fit the student's choices only because they make many actions tie."""
        counts = {theory: self._odd_tie_breaks(theory) for theory in theories}
        fewest = min([self._odd_tie_breaks(frozenset()) + _DECISIVE, *counts.values()])
        return [theory for theory in theories if counts[theory] < fewest + _DECISIVE]

    def _odd_tie_breaks(self, theory: _Theory) -> int:
        """Code takes the first of tied actions, or the last. How often would this code not have?"""
        not_first = not_last = 0
        for case in self._cases:
            answer, found = self._answer(theory, case), self._evidence[case]
            if answer is None or answer.actions is None or found.actions is None:
                continue
            for rows, allowed, taken in zip(
                case.P.values(), answer.actions, found.actions, strict=True
            ):
                if not taken or not taken < allowed or NO_ACTION in allowed:
                    continue
                if len(taken) > 1:  # code that shares a state among tied actions would take all
                    is_odd = any(all(rows[a] != rows[b] for b in taken) for a in allowed)
                    not_first, not_last = not_first + is_odd, not_last + is_odd
                else:
                    not_first += rows[min(taken)] != rows[min(allowed)]
                    not_last += rows[min(taken)] != rows[max(allowed)]
        return min(not_first, not_last)

    def _cases_explained(self, theory: _Theory) -> int:
        for position, case in enumerate(self._cases):
            # An imitation that never settles says nothing, for or against.
            if self._answer(theory, case) is not None and not self._explains(theory, case):
                return position
        return len(self._cases)

    def _grown(self, theory: _Theory, case: Case, tries_pairs: bool) -> Iterator[_Theory]:
        before = self._answer(theory, case)
        mistakes = [m for m in self._mistakes if not any(_clash(m, other) for other in theory)]
        if case.has_loop:
            mistakes = [m for m in mistakes if m.bug not in SHOWN_WITHOUT_LOOPS]
        # Loops are slow to imitate, so first try what mended this case for a sibling theory.
        known = [m for m in mistakes if case.has_loop and m in self._mended.get(case, ())]
        mending = [m for m in known if self._explains(theory | {m}, case)] or [
            m for m in mistakes if self._explains(theory | {m}, case)
        ]
        self._mended[case] = mending or known
        yield from (theory | {m} for m in mending)
        if mending and not tries_pairs:
            return
        changing = [
            m for m in mistakes if not self._alike(self._answer(theory | {m}, case), before, case)
        ]
        # Ignoring done makes new loops, on which other mistakes may show for the first time.
        looping = [m for m in changing if m.bug == "done_ignored"]
        for pair in chain(product(looping, mistakes), combinations(changing, 2)):
            if not _clash(*pair) and self._explains(theory.union(pair), case):
                yield theory.union(pair)

    def _explains(self, theory: _Theory, case: Case) -> bool:
        answer = self._answer(theory, case)
        found = self._evidence[case]
        if answer is None:  # values that grow until the student's own cap stops them
            return max(map(abs, found.values or [0])) > _RUNAWAY * max(1, *abs(case.best_values))
        return found.fits(answer, case, self._tolerance)

    def _alike(self, one: CaseAnswer | None, other: CaseAnswer | None, case: Case) -> bool:
        """Judged on the parts that the student's function returns."""
        if one is None or other is None:
            return one is other
        found = self._evidence[case]
        if found.values is not None and one.wrong_values(other, case, self._tolerance):
            return False
        return found.actions is None or one.actions == other.actions

    def _answer(self, theory: _Theory, case: Case) -> CaseAnswer | None:
        if (theory, case) not in self._answers:
            if self._work_left < 0:
                raise _OutOfWork
            imitation, answer = Imitation(case, theory), None
            with suppress(NeverSettles):
                answer = imitation.answer(self._algorithm, self._evidence.get(case, CaseAnswer()))
            self._work_left -= (imitation.backups / len(case.P) + _SETUP_SWEEPS) * len(
                case.outcomes
            )
            self._answers[theory, case] = answer
        return self._answers[theory, case]

    def _floors_seen(self) -> list[Mistake]:
        """A max that starts at an unusual number gives that number away as its lowest value."""
        lowest = min(min(answer.values or [0]) for answer in self._evidence.values())
        usual = [m for m in possible_mistakes(self._algorithm) if m.bug == "max_from_constant"]
        if lowest >= 0 or any(m.variant[0] == lowest for m in usual):
            return []
        return [m._replace(variant=(lowest, m.variant[1])) for m in usual if m.variant[0] == -1]


def _varied(theories: list[_Theory]) -> list[_Theory]:
    """The first few, without letting the variants of one set of bugs crowd out the others."""
    seen, kept = Counter[frozenset[str]](), []
    for theory in theories:
        bugs = frozenset(mistake.bug for mistake in theory)
        seen[bugs] += 1
        kept += [theory] * (seen[bugs] <= _BEAM // 2)
    return kept[:_BEAM]


def _rare_mistakes(theory: _Theory) -> int:
    return sum(mistake.bug != "done_ignored" for mistake in theory)


def _clash(one: Mistake, other: Mistake) -> bool:
    """Whether no function could make both."""
    if len({one.style, other.style} - {"forward"}) > 1:
        return True
    is_same_bug = one.bug == other.bug or all(m.bug.startswith("max_from") for m in (one, other))
    return is_same_bug and {one.place, other.place} != {"values", "policy"}


def _diverged(answer: CaseAnswer) -> bool:
    return not all(abs(value) < 1e6 for value in answer.values or ())
