"""What the checker found, as data and as text."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pe_gym.model.tables import Table
from pe_gym.notebook import Displayable

_WIDTH = 88


@dataclass(frozen=True)
class Example:
    """The arguments of one call."""

    about: str
    P: Table
    gamma: float
    policy: list[Any] | None = None
    V: list[float] | None = None

    def lines(self) -> Iterator[str]:
        for s, actions in self.P.items():
            rows = list(actions.values())
            if all(row == rows[0] for row in rows):
                yield f"{' = '.join(f'P[{s}][{a}]' for a in actions)} = {_shown(rows[0])}"
            else:
                yield from (f"P[{s}][{a}] = {_shown(row)}" for a, row in actions.items())
        given = {"gamma": self.gamma, "policy": self.policy, "V": self.V}
        yield from (f"{name} = {_shown(item)}" for name, item in given.items() if item is not None)


@dataclass(frozen=True)
class Finding:
    """One bug. ``expected`` and ``found`` hold ``values``, ``actions`` (by state), or both."""

    bug: str
    title: str
    advice: str
    detail: str | None = None
    example: Example | None = None
    expected: dict[str, list[Any]] | None = None
    found: dict[str, list[Any]] | None = None

    def __str__(self) -> str:
        lines = [self.detail] if self.detail else []
        lines += textwrap.wrap(self.advice, _WIDTH)
        if self.example is not None:
            lines += ["", f"Example: {self.example.about}"]
            lines += [f"  {line}" for line in self.example.lines()]
        if self.expected and self.found:
            lines += ["", *(f"  {line}" for line in _side_by_side(self.expected, self.found))]
        return f"{self.title} [{self.bug}]\n" + textwrap.indent("\n".join(lines), "  ")


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Displayable):
    function: str
    passed: bool
    kind: str | None = None
    policy_form: str | None = None
    cases: int = 0
    cases_passed: int = 0
    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    """What was found in the function's results: ``"values"``, ``"actions"`` or both."""

    @property
    def bugs(self) -> list[str]:
        return [finding.bug for finding in self.findings]

    def __bool__(self) -> bool:
        """So that ``assert check(function)`` can fail."""
        return self.passed

    def __str__(self) -> str:
        lines = [f"{self.function}: {'PASSED' if self.passed else 'FAILED'}"]
        if self.kind is not None:
            kind = self.kind.replace("_", " ")
            parts = f" ({' and '.join(self.checked)})" * bool(self.checked)
            lines.append(
                f"Checked as {kind}{parts}: {self.cases_passed} of {self.cases} cases right."
            )
        if self.policy_form is not None:
            lines.append(f"The policy was passed as {self.policy_form}.")
        return "\n\n".join(["\n".join(lines), *(f"Bug: {finding}" for finding in self.findings)])


def _side_by_side(expected: dict[str, list[Any]], found: dict[str, list[Any]]) -> list[str]:
    columns = [["state", *map(str, range(len(next(iter(found.values())))))]]
    for part in found:
        for title, answer in (("expected", expected), ("found", found)):
            if part == "values":
                columns.append([f"{title} value", *map(_shown, answer[part])])
            else:
                cells = (" or ".join(map(str, actions)) or "-" for actions in answer[part])
                columns.append([f"{title} action", *cells])
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(row) for row in zip(*padded, strict=True)]


def _shown(item: Any) -> str:
    if isinstance(item, list | tuple):
        inside = ", ".join(map(_shown, item))
        return f"[{inside}]" if isinstance(item, list) else f"({inside})"
    return f"{item + 0.0:.5g}" if isinstance(item, float) else str(item)
