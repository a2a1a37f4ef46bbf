"""A distribution of returns, with its quantiles and its tail's mean."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, read_only
from pe_gym.results import Result, counted, number, rounded_up, value_range

_MOST_LISTED = 8
_LEVELS_SHOWN = (0.05, 0.25, 0.5, 0.75, 0.95)
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class ReturnDistribution(Result):
    """The chance of each return. An episode's true return is within ``error`` of the one listed.

    So are quantiles and CVaR. Episodes so long that their chances total below 1e-12 are cut short.
    """

    FIELDS = ("returns", "probabilities", "error")

    returns: Floats
    """In rising order, each once."""
    probabilities: Floats
    error: float

    @classmethod
    def of(cls, returns: Floats, chances: Floats, error: float = 0.0) -> "ReturnDistribution":
        """From returns in any order, which may repeat."""
        distinct, places = np.unique(returns[chances > 0] + 0.0, return_inverse=True)
        totals = np.bincount(places, chances[chances > 0])
        return cls(read_only(distinct), read_only(totals / totals.sum()), error)

    @property
    def mean(self) -> float:
        return float(self.probabilities @ self.returns)

    def quantile(self, level: Any) -> Any:
        """The least return that at least this share of episodes do not exceed."""
        return _as_given(self.returns[self._places(_checked_levels(level))])

    def cvar(self, level: Any) -> Any:
        """The mean return of the worst ``level`` share of episodes."""
        levels = _checked_levels(level)
        places = self._places(levels)
        # How far the worse returns fall short of each return, summed with no cancellation.
        shortfalls = np.append(0.0, np.cumsum(self._cumulative[:-1] * np.diff(self.returns)))
        return _as_given(self.returns[places] - shortfalls[places] / np.where(levels, levels, 1))

    def summary_rows(self) -> list[tuple[str, str]]:
        accuracy = f"each within {rounded_up(self.error)}" if self.error else "exact"
        span = value_range(self.returns, self.error)
        rows = [("returns", f"{span} ({counted(len(self.returns), 'value')}, {accuracy})")]
        if len(self.returns) <= _MOST_LISTED:
            pairs = zip(self.returns.tolist(), self.probabilities.tolist(), strict=True)
            rows += [(f"chance of {number(g, self.error)}", number(p)) for g, p in pairs]
        else:
            rows += [
                (f"{q:.0%} quantile", number(self.quantile(q), self.error)) for q in _LEVELS_SHOWN
            ]
        return [*rows, ("mean of the worst 5%", number(self.cvar(0.05), self.error))]

    def records(self) -> Iterator[tuple[Any, Any]]:
        yield "return", "probability"
        yield from zip(self.returns.tolist(), self.probabilities.tolist(), strict=True)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.cumsum(self.probabilities)

    def _places(self, levels: Floats) -> Any:
        last = len(self.returns) - 1
        places = np.searchsorted(self._cumulative, levels * (1 - _ROUNDING))
        return np.where(levels == 1, last, np.minimum(places, last))


def _checked_levels(level: Any) -> Floats:
    levels = np.asarray(level)
    if levels.dtype.kind not in "iuf" or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"level is {reprlib.repr(level)}; it must be a share from 0 to 1")
    return levels.astype(np.float64)


def _as_given(numbers: Any) -> Any:
    return numbers if np.ndim(numbers) else float(numbers)
