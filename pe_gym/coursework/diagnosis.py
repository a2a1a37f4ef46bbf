"""Names the fewest bugs that, imitated together, give a student's answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, product

from pe_gym.coursework import imitation
from pe_gym.coursework.answers import Answer
from pe_gym.coursework.cases import FRACTION, Case
from pe_gym.coursework.imitation import Imitation, Mistakes
from pe_gym.coursework.signatures import (
    EVALUATION,
    IMPROVEMENT,
    OPTIMAL_CONTROL,
    POLICY_ITERATION,
    VALUE_ITERATION,
    policy_values,
)


@dataclass(frozen=True)
class Theory:
    """A guess at how a function was written."""

    algorithm: str
    mistakes: Mistakes
    style: str = "forward"
    # Policy and value iteration do backups in two places, and a bug may be in just one.
    in_values: bool = True
    in_policy: bool = True

    def answer(self, case: Case) -> Answer:
        sweeper = Imitation(case, self.mistakes if self.in_values else {}, self.style)
        if self.algorithm == EVALUATION:
            return Answer(values=sweeper.evaluate(case.policy.tolist()))
        chooser = Imitation(case, self.mistakes if self.in_policy else {})
        if self.algorithm == IMPROVEMENT:
            return Answer(actions=chooser.greedy(policy_values(case).tolist()))
        if self.algorithm == POLICY_ITERATION:
            values = sweeper.policy_iteration(chooser)
        else:
            values = sweeper.value_iteration()
        return Answer(values, chooser.greedy(values))

    def without(self, bug: str) -> "Theory":
        return replace(self, mistakes={b: v for b, v in self.mistakes.items() if b != bug})


@lru_cache(maxsize=256)
def right_answer(case: Case, kind: str) -> Answer:
    return Theory(kind if kind in (EVALUATION, IMPROVEMENT) else VALUE_ITERATION, {}).answer(case)


def diagnose(
    answers: Mapping[Case, Answer], failed: list[Case], kind: str, tolerance: float
) -> list[tuple[str, Case]]:
    """Each bug, with the smallest of the ``failed`` cases that shows it."""
    failed = sorted(failed, key=lambda case: case.size)
    # Trying a failed case first rules out most theories at once.
    evidence = {case: answers[case] for case in [failed[0], *answers]}
    # Where sweeps that diverge come to rest depends on how the code meets an overflow.
    evidence = {c: a for c, a in evidence.items() if c is failed[0] or not _diverged(a)}
    has_values = answers[failed[0]].values is not None
    # Choices alone say too little to tell two bugs from a third.
    theory = _explain(evidence, kind, tolerance, most_bugs=2 if has_values else 1)
    if theory is None and has_values and kind != EVALUATION:
        # Where there is nothing to choose, it does not matter which policy the search began with.
        evidence = {c: Answer(answer.values) for c, answer in evidence.items() if not c.has_choice}
        if any(case in evidence for case in failed):
            theory = _explain(evidence, kind, tolerance, most_bugs=2)
    if theory is not None:
        shown = [case for case in failed if case in evidence]
        return [(bug, _example(bug, theory, shown, tolerance)) for bug in theory.mistakes]
    if FRACTION in failed and _only_whole_numbers(answers):
        return [("integer_array", FRACTION)]
    values_right = answers[failed[0]].values_fit(right_answer(failed[0], kind), tolerance)
    return [("wrong_policy" if values_right else "wrong_values", failed[0])]


def _explain(
    evidence: Mapping[Case, Answer], kind: str, tolerance: float, most_bugs: int
) -> Theory | None:
    for count in range(1, most_bugs + 1):
        for theory in _theories(kind, count):
            if all(found.fits(theory.answer(case), tolerance) for case, found in evidence.items()):
                return theory
    return None


def _theories(kind: str, count: int) -> Iterator[Theory]:
    bugs = dict(imitation.BACKUP_BUGS)
    bugs |= imitation.EVALUATION_BUGS if kind == EVALUATION else imitation.CHOICE_BUGS
    bugs |= {} if kind == IMPROVEMENT else imitation.SWEEP_BUGS
    algorithms = [VALUE_ITERATION, POLICY_ITERATION] if kind == OPTIMAL_CONTROL else [kind]
    places = [(True, True), (True, False), (False, True)]
    if kind in (EVALUATION, IMPROVEMENT) or count > 1:
        places = places[:1]
    for names in combinations(bugs, count):
        sweeping = not imitation.SWEEP_BUGS.keys().isdisjoint(names)
        styles = imitation.SWEEP_STYLES if sweeping else imitation.SWEEP_STYLES[:1]
        for variants in product(*(bugs[name] for name in names)):
            mistakes = dict(zip(names, variants, strict=True))
            for algorithm, style, place in product(algorithms, styles, places):
                yield Theory(algorithm, mistakes, style, *place)


def _example(bug: str, theory: Theory, failed: list[Case], tolerance: float) -> Case:
    """The first case in which mending this bug alone would change the answer."""
    mended = theory.without(bug)
    changed = (c for c in failed if not theory.answer(c).fits(mended.answer(c), tolerance))
    return next(changed, failed[0])


def _diverged(answer: Answer) -> bool:
    return not all(abs(value) < 1e6 for value in answer.values or ())


def _only_whole_numbers(answers: Mapping[Case, Answer]) -> bool:
    values = [value for answer in answers.values() for value in answer.values or ()]
    return any(values) and all(value.is_integer() for value in values)
