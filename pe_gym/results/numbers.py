"""Numbers as a summary prints them."""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats

_MOST_DIGITS = 6


def number(value: float, bound: float = 0.0) -> str:
    """Up to six digits, and none whose place is smaller than ``bound``, the possible error.

    A value that the bound cannot tell from zero is ``~0``.
    """
    if not (bound > 0 and value and math.isfinite(value)):
        return f"{value + 0.0:.{_MOST_DIGITS}g}"
    if abs(value) <= bound:
        return "~0"
    proven = math.floor(math.log10(abs(value))) - math.ceil(math.log10(bound)) + 1
    rounded = float(f"{value:.{min(max(proven, 1), _MOST_DIGITS)}g}")
    return f"{rounded:.{_MOST_DIGITS}g}"  # 390 reads better than 3.9e+02


class ProvenNumber(NamedTuple):
    """A number and its largest possible error. It prints its proven digits."""

    value: float
    bound: float

    def __str__(self) -> str:
        return number(*self)

    def exceeds(self, other: "ProvenNumber") -> bool:
        return self.value - self.bound > other.value + min(other.bound, 1e300)


def rounded_up(bound: float) -> str:
    """Two digits, never below the bound itself."""
    text = f"{bound:.1e}"
    if float(text) < bound:
        text = f"{float(text) + 10.0 ** (int(text.partition('e')[2]) - 1):.1e}"
    return text if bound else "0"


def counted(count: int, noun: str) -> str:
    """``1 step``, or ``2,000 steps``."""
    plural = f"{noun[:-1]}ies" if noun.endswith("cy") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def value_range(values: Floats, bounds: Floats | float = 0.0, noun: str = "state") -> str:
    """The least and greatest finite values, and how many states have none."""
    finite = np.flatnonzero(np.isfinite(values))
    parts = []
    if len(finite):
        errors = np.broadcast_to(bounds, values.shape)
        ends = finite[[values[finite].argmin(), values[finite].argmax()]]
        texts = dict.fromkeys(number(values[end], errors[end]) for end in ends)
        parts.append(" to ".join(texts))
    for name, count in (
        ("inf", np.isposinf(values).sum()),
        ("-inf", np.isneginf(values).sum()),
        ("NaN (no limit)", np.isnan(values).sum()),
    ):
        if count:
            parts.append(f"{name} in {counted(count, noun)}")
    return "; ".join(parts)
