"""The chance of each outcome of a draw that counts, such as a binomial or Poisson one."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

NEGLIGIBLE = 1e-20
"""The chance below which the rest of an unbounded draw is dropped."""


class CountLaw(NamedTuple):
    least: int
    chances: list[float]
    """Of ``least``, ``least + 1`` and so on."""
    dropped: float
    """A bound on the chance left out."""


@lru_cache(256)
def binomial(n: int, p: float) -> CountLaw:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError(f"binomial({n}, {p}) is no distribution")
    if p == 1:
        return CountLaw(int(n), [1.0], 0.0)
    return _around(int(min((n + 1) * p, n)), 0, lambda k: (n - k) / (k + 1) * p / (1 - p))


@lru_cache(256)
def poisson(mean: float) -> CountLaw:
    if not mean >= 0:
        raise ValueError(f"poisson({mean}) is no distribution")
    return _around(int(mean), 0, lambda k: mean / (k + 1))


@lru_cache(256)
def geometric(p: float) -> CountLaw:
    if not 0 < p <= 1:
        raise ValueError(f"geometric({p}) is no distribution")
    return _around(1, 1, lambda _: 1 - p)


@lru_cache(256)
def hypergeometric(good: int, bad: int, taken: int) -> CountLaw:
    if min(good, bad, taken) < 0 or taken > good + bad:
        raise ValueError(f"hypergeometric({good}, {bad}, {taken}) is no distribution")
    return _around(
        (taken + 1) * (good + 1) // (good + bad + 2),
        max(taken - bad, 0),
        lambda k: (good - k) * (taken - k) / ((k + 1) * (bad - taken + k + 1)),
    )


def _around(mode: int, least: int, ratio: Callable[[int], float]) -> CountLaw:
    """Works outward from the likeliest count, where nothing overflows.

    ``ratio(k)`` is P(k + 1) / P(k). It never rises, so a geometric series bounds the tail.
    """
    upper, lower = [1.0], [1.0]
    while True:
        step = ratio(mode + len(upper) - 1)
        tail = upper[-1] * step / (1 - step) if step < 1 else math.inf
        if tail < NEGLIGIBLE:
            break
        upper.append(upper[-1] * step)
    while mode - len(lower) >= least and lower[-1] > 1e-280:
        lower.append(lower[-1] / ratio(mode - len(lower)))
    weights = lower[:0:-1] + upper
    total = math.fsum(weights)
    return CountLaw(mode - len(lower) + 1, [weight / total for weight in weights], tail / total)
