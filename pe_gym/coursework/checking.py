"""``check``: runs a student's function on the cases and reports on it."""

import inspect
import reprlib
from collections.abc import Callable
from functools import partial
from pickle import PicklingError
from typing import Any

from pe_gym.coursework import cases
from pe_gym.coursework.answers import Answer, read_answers
from pe_gym.coursework.bugs import BUGS
from pe_gym.coursework.cases import FRACTION, PROBE, Case
from pe_gym.coursework.diagnosis import diagnose, right_answer
from pe_gym.coursework.report import CheckReport, Example, Finding
from pe_gym.coursework.signatures import (
    EVALUATION,
    IMPROVEMENT,
    KINDS,
    POLICY_FORMS,
    Signature,
    UnknownSignature,
    policy_values,
    read_signature,
)
from pe_gym.coursework.student_process import Reply, StudentProcess, sent_by_value
from pe_gym.limits import checked_positive

DEFAULT_TIMEOUT = 10.0
_LONGEST_TIMEOUT = 86_400
_LOADING_ALLOWANCE = 3  # importing a large library can take longer than any call
_TIMEOUT_ONCE_FAILED = 2.0  # the verdict is settled by then, and only the diagnosis can gain

# Shares of the largest value. A function with no theta parameter may have a coarse one of its own.
_TOLERANCE, _TOLERANCE_WITHOUT_THETA = 1e-3, 1e-2
_WRONG_FORM_ERRORS = ("TypeError", "AttributeError", "IndexError", "KeyError")


def check(
    function: Callable[..., Any], *, kind: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> CheckReport:
    """Tests a student's policy evaluation, policy improvement, policy or value iteration.

    The function's name and parameters tell which it is, unless ``kind`` does. It runs in another
    process, with the caller's rights, and has ``timeout`` seconds for each call.
    """
    if not callable(function):
        raise ValueError(f"check takes a function, not {reprlib.repr(function)}; do not call it")
    inner = function.func if isinstance(function, partial) else function
    with sent_by_value(inspect.getmodule(inner)):
        name = getattr(inner, "__name__", type(inner).__name__)
        return check_loaded(lambda: function, name, kind=kind, timeout=timeout)


def check_loaded(
    loader: Callable[[], Any],
    name: str,
    *,
    kind: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> CheckReport:
    """Checks the function that ``loader`` returns. Loading too happens in the other process."""
    if kind not in (None, *KINDS):
        raise ValueError(f"kind is {kind!r}; it must be one of {', '.join(KINDS)}")
    timeout = min(checked_positive("timeout", timeout), _LONGEST_TIMEOUT)
    with StudentProcess() as process:
        try:
            loaded = process.ask("load", loader, timeout=_LOADING_ALLOWANCE * timeout)
        except (PicklingError, TypeError, ValueError) as error:
            loaded = {"detail": f"it uses an object that cannot go to another process: {error}"}
        if "required" not in loaded:
            return _refused(name, "not_loaded", loaded["detail"])
        try:
            signature = read_signature(name, loaded["required"], kind)
        except UnknownSignature as error:
            return _refused(name, "unknown_signature", str(error))
        return _Examination(process, signature, timeout).report(name)


def _refused(name: str, bug: str, detail: str) -> CheckReport:
    return CheckReport(name, passed=False, findings=(Finding(bug, *BUGS[bug], detail),))


class _Examination:
    def __init__(self, process: StudentProcess, signature: Signature, timeout: float) -> None:
        self._timeout = timeout
        self._process, self._signature, self._kind = process, signature, signature.kind
        self._tolerance = _TOLERANCE if signature.takes("theta") else _TOLERANCE_WITHOUT_THETA
        self._form, probed = self._probe()
        self._cases = self._cases_to_run()
        self._replies = {PROBE: probed}
        for case in self._cases[1:]:
            if any(map(_is_fatal, self._replies.values())):
                break
            if not all(self._is_right(*answered) for answered in self._answers().items()):
                self._timeout = min(timeout, _TIMEOUT_ONCE_FAILED)
            self._replies[case] = self._call(case, self._form)

    def report(self, name: str) -> CheckReport:
        results, answers = self._results(), self._answers()
        wrong = [case for case, answer in answers.items() if not self._is_right(case, answer)]
        findings = []
        if wrong:
            named = diagnose(answers, wrong, self._kind, self._tolerance)
            findings += [self._finding(bug, case, answers[case]) for bug, case in named]
        if results and not answers:
            case = next(iter(results))
            returned = f"for {len(case.P)} states it returned {reprlib.repr(results[case])}"
            findings.append(self._finding("unreadable_result", case, detail=returned))
        if unanswered := [case for case in self._replies if case not in results]:
            case = min(unanswered, key=lambda case: case.size)
            bug, detail = self._replies[case]["failure"], self._replies[case]["detail"]
            # With its fraction dropped a value never meets its backup, so delta never shrinks.
            if bug == "timed_out" and case is FRACTION:
                bug = "integer_array"
            # Many wrong backups diverge on a loop, and that is no second bug.
            if bug != "timed_out" or not wrong:
                findings.append(self._finding(bug, case, detail=detail))
        return CheckReport(
            name,
            passed=not findings,
            kind=self._kind,
            policy_form=self._form,
            cases=len(self._cases),
            cases_passed=len(answers) - len(wrong),
            findings=tuple(findings),
            checked=next((tuple(_fields(answers[case], case)) for case in answers), ()),
        )

    def _results(self) -> dict[Case, Any]:
        return {case: reply["result"] for case, reply in self._replies.items() if "result" in reply}

    def _answers(self) -> dict[Case, Answer]:
        return read_answers(self._results(), self._kind)

    def _probe(self) -> tuple[str | None, Reply]:
        """The form of policy that the function takes, and its reply to the first case."""
        if not self._signature.takes("policy"):
            return None, self._call(PROBE, None)
        replies, progress = {}, {}
        for form in POLICY_FORMS:
            reply = replies[form] = self._call(PROBE, form)
            answers = "result" in reply and read_answers({PROBE: reply["result"]}, self._kind)
            if _is_fatal(reply) or (answers and self._is_right(PROBE, answers[PROBE])):
                return form, reply
            progress[form] = bool(answers), *_progress(reply)
        furthest = max(progress, key=progress.__getitem__)
        return furthest, replies[furthest]

    def _cases_to_run(self) -> list[Case]:
        if self._kind == EVALUATION:
            return cases.evaluation_cases(stochastic=self._takes_probabilities)
        return cases.improvement_cases() if self._kind == IMPROVEMENT else cases.control_cases()

    @property
    def _takes_probabilities(self) -> bool:
        return "probabilities" in (self._form or "")

    def _call(self, case: Case, form: str | None) -> Reply:
        arguments = self._signature.arguments(case, form)
        return self._process.ask("call", arguments, len(case.P), timeout=self._timeout)

    def _is_right(self, case: Case, answer: Answer) -> bool:
        return answer.fits(right_answer(case, self._kind), self._tolerance)

    def _finding(
        self, bug: str, case: Case, answer: Answer | None = None, detail: str | None = None
    ) -> Finding:
        policy = case.policy if self._takes_probabilities else case.policy.argmax(axis=1)
        example = Example(
            case.about,
            case.P,
            case.gamma,
            policy.tolist() if self._form else None,
            _rounded(policy_values(case)) if self._kind == IMPROVEMENT else None,
        )
        expected = _fields(right_answer(case, self._kind), case)
        found = None if answer is None else _fields(answer, case)
        return Finding(bug, *BUGS[bug], detail, example, expected, found)


def _is_fatal(reply: Reply) -> bool:
    return reply.get("failure") in ("timed_out", "crashed")


def _progress(reply: Reply) -> tuple[bool, bool, int]:
    """Ranks wrong replies: the right form of policy gets a function furthest."""
    return "result" in reply, reply.get("error") not in _WRONG_FORM_ERRORS, reply.get("line", 0)


def _fields(answer: Answer, case: Case) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {}
    if answer.values is not None:
        fields["values"] = _rounded(answer.values)
    if answer.actions is not None:
        fields["actions"] = [[] if case.terminal[s] else sorted(answer.actions[s]) for s in case.P]
    return fields


def _rounded(values: Any) -> list[float]:
    """Drops the digits that depend on where the sweeps happened to stop."""
    return [round(float(value), 4) for value in values]
