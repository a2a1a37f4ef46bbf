"""The result of a rollout."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints, Mask, read_only
from pe_gym.exact.forecast.forecasting import horizon_row
from pe_gym.exact.process import Process
from pe_gym.exact.summary import aligned
from pe_gym.limits import checked_gamma
from pe_gym.model import Model
from pe_gym.notebook import Displayable
from pe_gym.sampling.play.steps import Steps


class Totals(NamedTuple):
    """One entry an episode."""

    lengths: Ints
    terminated: Mask
    last_positions: Ints
    last_rewards: Floats


class Record(Protocol):
    """Episodes that were played: either stored, or able to be played again."""

    @property
    def totals(self) -> Totals: ...

    @property
    def distinct_observations(self) -> Sequence[Hashable]: ...

    def returns(self, gamma: float) -> Floats: ...

    def steps(self) -> Steps: ...


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Displayable):
    """Sampled episodes. In the flat arrays, episode ``i`` is ``offsets[i]:offsets[i + 1]``."""

    record: Record
    process: Process | None
    """The exact process behind the episodes, where there is a model."""
    spaces: tuple[Any, Any] | None
    policy: Any
    """Where there is no model, the env's two spaces and the policy as it was given."""
    first_action: int
    horizon: int | None
    gamma: float | None
    seed: int | None
    name: str | None

    def __len__(self) -> int:
        return len(self.lengths)

    def returns(self, gamma: float) -> Floats:
        """The discounted return of each episode."""
        return read_only(self.record.returns(checked_gamma(gamma)))

    @property
    def model(self) -> Model | None:
        return None if self.process is None else self.process.model

    @property
    def distinct_observations(self) -> Sequence[Hashable]:
        """The model's, if there is one, then any others that were seen."""
        return self.record.distinct_observations

    @property
    def lengths(self) -> Ints:
        return read_only(self.record.totals.lengths)

    @property
    def terminated(self) -> Mask:
        return read_only(self.record.totals.terminated)

    @property
    def truncated(self) -> Mask:
        """Episodes that were cut off. One that terminates on its last allowed step was not."""
        return ~self.terminated

    @property
    def final_observations(self) -> NDArray[Any]:
        return self._observed(self.record.totals.last_positions)

    @cached_property
    def steps(self) -> Steps:
        return Steps._make(map(read_only, self.record.steps()))

    @property
    def offsets(self) -> Ints:
        return self.steps.offsets

    @cached_property
    def observations(self) -> NDArray[Any]:
        return self._observed(self.steps.states)

    @cached_property
    def actions(self) -> Ints:
        return read_only(self.steps.actions + self.first_action)

    @property
    def rewards(self) -> Floats:
        return self.steps.rewards

    @cached_property
    def next_observations(self) -> NDArray[Any]:
        return self._observed(self.steps.successors)

    @property
    def done(self) -> Mask:
        """The steps that terminated their episode."""
        return self.steps.done

    def setting_rows(self) -> list[tuple[str, str]]:
        rows = [("model", self.name)] if self.name else []
        return [*rows, horizon_row(self.horizon, self.model), ("episodes", f"{len(self):,}")]

    def summary_rows(self) -> list[tuple[str, str]]:
        gamma = 1.0 if self.gamma is None else self.gamma
        returns = self.returns(gamma)
        mean = f"{returns.mean():.6g}"
        if len(self) > 1:
            mean += f" (standard error {returns.std(ddof=1) / len(self) ** 0.5:.2g})"
        return [
            *self.setting_rows(),
            (f"mean return, gamma {gamma:g}", mean),
            ("lowest and highest", f"{returns.min():.6g} to {returns.max():.6g}"),
            ("mean length", f"{self.lengths.mean():.6g}"),
            ("terminated", f"{self.terminated.sum():,}"),
            ("truncated", f"{self.truncated.sum():,}"),
        ]

    def __str__(self) -> str:
        return aligned(self.summary_rows())

    def _observed(self, positions: Ints) -> NDArray[Any]:
        """Numbers, rows of numbers, or failing that the observations' keys as objects."""
        known = self.distinct_observations
        if isinstance(known, range):
            return read_only(positions + known.start)
        try:
            table = np.array(known)
        except ValueError:
            table = np.fromiter(known, object)
        if table.dtype.kind not in "biuf":
            table = np.fromiter(known, object)
        observed: NDArray[Any] = table[positions]
        return read_only(observed)
