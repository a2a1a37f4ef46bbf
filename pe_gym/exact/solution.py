"""What planning tells: an evaluation of the best policy, and the policy itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pe_gym.arrays import Mask
from pe_gym.exact import summary
from pe_gym.exact.horizon import best_values
from pe_gym.exact.policies import playable_policy
from pe_gym.exact.result import Evaluation

__all__ = ["Solution", "playable_policy"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Evaluation):
    """``error_bound`` covers the distance of ``values`` from v*, and the loss of ``policy``.

    Where the player cannot see all that matters, ``values`` are those of the best playable policy
    found, and ``optimality_gap`` is how much more an all-seeing player would earn from the start.
    """

    FIELDS = (
        *Evaluation.FIELDS,
        *("iterations", "optimality_gap", "best_time_limited_value", "threshold_reachable"),
        "optimal_actions",
    )

    policy: Any
    """An action for each observation, or a ``TimedPolicy`` where there is a horizon."""
    optimal_actions: Mask
    """``(S, A)``: every action that ties for the best."""
    iterations: int
    optimality_gap: float = 0.0

    @cached_property
    def best_time_limited_value(self) -> float | None:
        """The most that any policy, even one that counts steps, earns under the time limit."""
        return self._best_under_limit(self.gamma)

    @cached_property
    def best_episode_return(self) -> float | None:
        """The same without discount, which is what ``reward_threshold`` is measured against."""
        return self.best_time_limited_value if self.gamma == 1 else self._best_under_limit(1.0)

    @cached_property
    def threshold_reachable(self) -> bool | None:
        """Whether some policy meets the env's ``reward_threshold``; None if that is not known."""
        threshold = self.model.reward_threshold
        if threshold is None or self.best_episode_return is None:
            return None
        if self.best_episode_return < threshold - 1e-9 * abs(threshold):
            return False
        return None if self.model.has_hidden_state else True

    def _best_under_limit(self, gamma: float) -> float | None:
        if self.model.time_limit is None or self.model.start is None:
            return None
        return self._at_start(best_values(self.model, gamma, self.model.time_limit))

    def _exported_policy(self) -> Any:
        return self.policy

    def _method_text(self) -> str:
        if self.horizon is not None:
            return self.method
        return f"{self.method}, {self.iterations:,} iteration{'s' * (self.iterations != 1)}"

    def _planning_rows(self) -> list[tuple[str, str]]:
        rows, ceiling = [], "at most " * self.model.has_hidden_state
        if self.best_time_limited_value is not None:
            best = summary.number(self.best_time_limited_value)
            rows.append(("best under the limit", f"{ceiling}{best} (any policy, counting steps)"))
        if self.model.reward_threshold is not None and self.best_episode_return is not None:
            verdicts = {True: "can be met", False: "cannot be met", None: "is not ruled out"}
            threshold = summary.number(self.model.reward_threshold)
            verdict = f"{threshold} {verdicts[self.threshold_reachable]}"
            best = f"{ceiling}{summary.number(self.best_episode_return)}"
            rows.append(("reward threshold", f"{verdict}: the best mean return is {best}"))
        quality = "optimal"
        if self.optimality_gap:
            gap = summary.number(self.optimality_gap)
            quality = f"the best playable one found; seeing the hidden state would earn {gap} more"
        return [*rows, ("policy", quality)]
