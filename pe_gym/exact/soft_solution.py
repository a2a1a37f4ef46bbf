"""What soft planning tells: values that count entropy, and the Boltzmann policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pe_gym.arrays import Floats
from pe_gym.exact.explanation import Backup
from pe_gym.exact.solution import Solution
from pe_gym.results import ProvenNumber, number
from pe_gym.solvers.tolerance import Tolerance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SoftSolution(Solution):
    """``values`` and ``q`` include ``temperature`` times the policy's entropy at each step."""

    FIELDS = (*Solution.FIELDS, "temperature", "start_return")

    temperature: float
    every_step: Floats | None = None
    """With a horizon, the values with each number of steps taken."""

    @property
    def start_return(self) -> float | None:
        """What the policy earns from the start in rewards alone."""
        return None if self._start_return is None else self._start_return.value

    @cached_property
    def values_by_step(self) -> Floats:
        return super().values_by_step if self.every_step is None else self.every_step

    @cached_property
    def gradient(self) -> Floats:
        raise ValueError(_rewards_only("gradient"))

    def explain(self, observation: Any) -> Backup:
        raise ValueError(_rewards_only("explain"))

    @cached_property
    def _start_return(self) -> ProvenNumber | None:
        if self.horizon is not None:
            return self._at_start_after(self.process.backward(self.gamma))
        found = self.process.solve(self.gamma, Tolerance(1e-8))
        return self._at_start(found.values, found.bounds)

    @cached_property
    def _time_limited(self) -> ProvenNumber | None:
        """Real episodes pay no entropy."""
        limit = self.model.time_limit
        if limit is None or self.horizon is not None:
            return None
        return self._at_start_after(self.process.within(limit).backward(self.gamma))

    def _planning_rows(self) -> list[tuple[str, str]]:
        policy = f"Boltzmann, at temperature {self.temperature:.15g}"
        if self.optimality_gap:
            gap = number(self.optimality_gap, self.error_bound)
            policy += f", on observations; seeing the hidden state would earn {gap} more"
        earned = [("without entropy", f"{self._start_return} from the start")]
        return [*(earned if self._start_return else []), ("policy", policy)]


def _rewards_only(name: str) -> str:
    return (
        f"{name} describes rewards alone, and these values include entropy; "
        "evaluate this result's policy, and ask that result"
    )
