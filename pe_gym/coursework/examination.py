"""Chooses the cases for one function, runs them, and reaches a verdict."""

import math

from pe_gym.coursework.cases import SMALL_ENV, Case, small_cases
from pe_gym.coursework.findings import TrialReview, answer_fields
from pe_gym.coursework.names import IMPROVEMENT
from pe_gym.coursework.problems import EnvCases, standard_problems
from pe_gym.coursework.report import CheckReport, EnvResult
from pe_gym.coursework.reshaping import ModelSize, reshaped
from pe_gym.coursework.signatures import Signature
from pe_gym.coursework.student.interfaces import ALBERTA
from pe_gym.coursework.student.process import StudentProcess
from pe_gym.coursework.trial import Trial

_USUAL_SHAPES = (ModelSize(), ModelSize(4), ModelSize(4, 16), ModelSize(4, 64))
_MOST_DENSE_STATES = 50  # where every state is listed as a successor, more would be slow
_FARSIGHTED = 0.99
_MOST_HANGS = 3
# Seconds for a call that cannot change the verdict, on a small case and on an env.
_BRIEF, _BRIEF_ON_ENV = 0.15, 1.0


class Examination:
    def __init__(
        self,
        process: StudentProcess,
        signature: Signature,
        problem: EnvCases | None,
        timeout: float,
    ) -> None:
        self._name, self._problem, self._timeout = signature.name, problem, timeout
        self._trial = Trial(process, signature, self._shapes(), timeout)
        self._takes_theta = signature.takes("theta")
        self._has_failed = problem is None and self._trial.form.shape != ModelSize()

    def report(self, *, is_blank: bool) -> CheckReport:
        trial = self._trial
        judged, others = self._cases()
        for case in judged:
            if not (self._has_failed and case.gamma >= _FARSIGHTED):  # slow, and no longer needed
                self._run(case, decides=case.gamma < _FARSIGHTED)
        for case in others:
            self._run(case, decides=False)
        excused = [case for case in judged if self._is_excused(case)]
        judged = [case for case in judged if case not in excused]
        standard = self._on_standard_envs(judged) if self._problem is None else ()
        evidence = TrialReview(trial, judged, excused, is_strict=self._problem is None)
        findings, remarks = evidence.findings_and_remarks(is_blank=is_blank)
        answers = trial.answers()
        return CheckReport(
            self._name,
            kind=trial.kind,
            env=self._problem.name if self._problem else None,
            interface=trial.form.interface,
            policy_form=trial.form.policy,
            cases=len(judged),
            cases_passed=sum(map(trial.is_right, judged)),
            checked=next((tuple(answer_fields(answers[case], case)) for case in answers), ()),
            findings=tuple(findings),
            remarks=tuple(remarks),
            standard_envs=standard,
        )

    def _shapes(self) -> tuple[ModelSize, ...]:
        if self._problem is None:
            return _USUAL_SHAPES
        n_actions = max(self._problem.n_actions, 2)
        return ModelSize(), ModelSize(n_actions), ModelSize(n_actions, self._problem.n_states)

    def _cases(self) -> tuple[list[Case], list[Case]]:
        """Those that decide the verdict, and those that only help to name a bug or a habit."""
        trial, problem = self._trial, self._problem
        kind, stochastic, shape = trial.kind, trial.takes_probabilities, trial.form.shape
        if problem is not None:
            shape = ModelSize(max(problem.n_actions, 2), shape.n_states)
        small = small_cases(kind, stochastic=stochastic)
        cases = [c for case in small if (c := reshaped(case, trial.form.interface, shape))]
        # Right code may take a gamma of 0 to mean that none was given.
        alike = [c for c in cases if c.gamma and (problem is None or problem.resembles(c, kind))]
        others = [case for case in cases if case not in alike]
        if problem is None:
            return alike, others
        own = problem.cases(kind, stochastic=stochastic)
        # A function's own threshold may be too coarse for a gamma that it was not written for.
        if kind != IMPROVEMENT and self._takes_theta and len(own[0].outcomes) <= SMALL_ENV:
            own.append(problem.farsighted)
        return alike + self._in_own_form(own), others

    def _in_own_form(self, cases: list[Case]) -> list[Case]:
        return [
            c for case in cases if (c := reshaped(case, self._trial.form.interface, ModelSize()))
        ]

    def _run(self, case: Case, *, decides: bool) -> None:
        trial = self._trial
        hangs = sum(trial.failure(c) == "timed_out" for c in trial.replies if not c.is_env)
        if not trial.can_go_on or (hangs >= _MOST_HANGS and case.has_loop and not case.is_env):
            return
        if decides and not self._has_failed:
            trial.run(case, self._timeout * max(1, len(case.outcomes) / SMALL_ENV))
            self._has_failed = not trial.looks_right(case)
        elif hangs < 2 * _MOST_HANGS:
            trial.run(case, min(self._timeout, self._brief(case)))

    def _brief(self, case: Case) -> float:
        if case.is_env:
            return _BRIEF_ON_ENV
        answered = [reply for reply in self._trial.replies.values() if "result" in reply]
        slowest: float = max((reply["seconds"] for reply in answered), default=0)
        return round(max(_BRIEF, 10 * slowest), 2)

    def _is_excused(self, case: Case) -> bool:
        """Right code may be slow near γ = 1, and at 1 may raise or never clear a terminal value."""
        trial = self._trial
        if case.gamma < _FARSIGHTED or trial.is_right(case):
            return False
        if (answer := trial.answers().get(case)) is None:
            return True
        if case.gamma < 1:
            return False
        values = answer.values or []
        at_ends = [value for value, end in zip(values, case.terminal, strict=False) if end]
        return any(at_ends) or not all(map(math.isfinite, values))

    def _on_standard_envs(self, judged: list[Case]) -> tuple[EnvResult, ...]:
        """Adds to ``judged`` those that show a fault which the small cases missed."""
        trial = self._trial
        if not trial.answers() or not any(r.get("read_model") for r in trial.replies.values()):
            return ()
        results = []
        for problem in standard_problems():
            cases = self._in_own_form(
                problem.cases(trial.kind, stochastic=trial.takes_probabilities)
            )
            is_dense = trial.form.interface == ALBERTA
            is_small = len(cases[0].outcomes) <= SMALL_ENV and not is_dense
            if is_dense and problem.n_states > _MOST_DENSE_STATES:
                continue
            had_failed = self._has_failed
            for case in cases:
                self._run(case, decides=is_small)
            if not all(case in trial.replies for case in cases):
                break
            outcome = self._outcome(cases)
            if not had_failed and (outcome == "wrong" or (is_small and outcome != "right")):
                judged += cases
            results.append(EnvResult(problem.name, problem.gamma, outcome))
        return tuple(results)

    def _outcome(self, cases: list[Case]) -> str:
        faults = {self._trial.failure(case) for case in cases if not self._trial.looks_right(case)}
        return "right" if not faults else "unfinished" if faults == {"timed_out"} else "wrong"
