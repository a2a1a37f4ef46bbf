"""Stand-ins for NumPy's and Python's generators, which hand each draw to the chooser."""

import math
import operator
import random
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from pe_gym.adapters.discovery.draws.branches import NEGLIGIBLE
from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.adapters.discovery.draws.uniform import Interval, Uniform

RESEEDED = (
    "a generator is seeded with a fixed number during an episode or its reset, so its draws "
    "repeat and have no probabilities; seed only from the seed that reset() is given"
)

_Counts = tuple[int, list[float], float]
"""The least count, the chance of each from there on, and a bound on the chance left out."""


class GeneratorStandIn:
    """Plays ``numpy.random.Generator``."""

    _plays: type = np.random.Generator

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._plays

    def __deepcopy__(self, _: Any) -> Any:
        self._chooser.refuse("a generator is copied, which repeats its draws; draw from it instead")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._plays, name):
            raise AttributeError(name)
        self._chooser.refuse(
            f"it uses the generator's {name}, a continuous draw or one whose outcomes cannot be "
            "listed; use random, integers, choice, binomial, poisson, geometric or shuffle"
        )

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return self.uniform(0.0, 1.0, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        def draw(low: Any, high: Any) -> Any:
            low, width = float(low), float(high) - float(low)
            return Uniform(Interval(self._chooser), width, low) if width else low

        return _each(draw, size, object, low, high)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        def draw(low: Any, high: Any) -> Any:
            number = int(low) + self._chooser.below(int(high) - int(low) + endpoint)
            return number if dtype is int else np.dtype(dtype).type(number)

        return _each(draw, size, dtype, *((0, low) if high is None else (low, high)))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        items = np.asarray(a)
        count = items.shape[axis] if items.ndim else operator.index(items.item())
        if not (replace or shuffle):
            self._chooser.refuse("choice(shuffle=False) has no stated order; leave shuffle out")
        self._chooser.check_count(count if p is None else 0)
        weights = np.ones(count) if p is None else np.array(p, np.float64)
        if p is not None and (weights.shape != (count,) or not _is_distribution(weights)):
            raise ValueError(f"choice needs {count} probabilities that total 1")

        def draw() -> int:
            index = self._weighted(weights)
            if not replace:
                weights[index] = 0
            return index

        indices = _each(draw, size, np.int64)
        return items.take(indices, axis) if items.ndim else indices

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _each(lambda n, p: self._count(_binomial(int(n), float(p))), size, np.int64, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        def draw(mean: Any) -> int:
            self._chooser.check_count(mean)
            return self._count(_poisson(float(mean)))

        return _each(draw, size, np.int64, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        def draw(p: Any) -> int:
            self._chooser.check_count(-math.log(NEGLIGIBLE) / p)
            return self._count(_geometric(float(p)))

        return _each(draw, size, np.int64, p)

    def multinomial(self, n: int, pvals: Any, size: Any = None) -> Any:
        weights = np.array(pvals, np.float64)
        weights[-1] = 1 - math.fsum(weights[:-1])  # as NumPy does
        weights[-1] *= abs(weights[-1]) > 1e-15
        shape = () if size is None else tuple(np.atleast_1d(size))
        drawn = self.choice(len(weights), (*shape, n), p=weights)
        return (drawn[..., None] == np.arange(len(weights))).sum(axis=-2)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.asarray(x) if np.ndim(x) else np.arange(x)
        count = items.shape[axis]
        self._chooser.check_count(math.factorial(min(count, 20)))
        return self.choice(items, count, replace=False, axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
        else:
            for place, item in enumerate([x[index] for index in self.permutation(len(x))]):
                x[place] = item

    def _weighted(self, weights: Any) -> int:
        possible = np.flatnonzero(weights)
        if not len(possible):
            raise ValueError("a draw with nothing left to choose from")
        chances = weights[possible].tolist()
        total = math.fsum(chances)
        return int(possible[self._chooser.choose([chance / total for chance in chances])])

    def _count(self, counts: _Counts) -> int:
        least, chances, dropped = counts
        self._chooser.dropped += dropped
        return least + self._chooser.choose(chances)


class RandomStateStandIn(GeneratorStandIn):
    """Plays ``numpy.random.RandomState``, and so the functions of ``numpy.random``."""

    _plays = np.random.RandomState
    random_sample = sample = ranf = GeneratorStandIn.random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)

    def seed(self, seed: Any = None) -> None:
        if seed is not None:
            self._chooser.refuse(RESEEDED)


class RandomStandIn(random.Random):
    """Plays ``random.Random``, whose other methods are all written in terms of these."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        super().__init__()

    def random(self) -> Any:
        return Uniform(Interval(self._chooser))

    def getrandbits(self, k: int, /) -> int:
        return self._chooser.below(2**k)

    def _randbelow(self, n: int) -> int:
        return self._chooser.below(n)

    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is not None:
            self._chooser.refuse(RESEEDED)

    def getstate(self) -> Any:
        self._chooser.refuse("a generator's state is saved, which repeats its draws")


def _each(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """One draw, or an array of them by NumPy's rules for ``size`` and array parameters."""
    if size is None and all(type(x) in (int, float) or not np.ndim(x) for x in parameters):
        return draw(*parameters)
    drawn = np.empty(np.broadcast(*parameters).shape if size is None else size, dtype)
    columns = [np.broadcast_to(parameter, drawn.shape) for parameter in parameters]
    for index in np.ndindex(drawn.shape):
        drawn[index] = draw(*(column[index] for column in columns))
    return drawn


def _is_distribution(weights: Any) -> bool:
    return bool(weights.min() >= 0 and abs(weights.sum() - 1) < 1e-4)


@lru_cache(256)
def _binomial(n: int, p: float) -> _Counts:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError(f"binomial({n}, {p}) is no distribution")
    if p == 1:
        return n, [1.0], 0.0
    return _around(min(int((n + 1) * p), n), 0, lambda k: (n - k) / (k + 1) * p / (1 - p))


@lru_cache(256)
def _poisson(mean: float) -> _Counts:
    if not mean >= 0:
        raise ValueError(f"poisson({mean}) is no distribution")
    return _around(int(mean), 0, lambda k: mean / (k + 1))


@lru_cache(256)
def _geometric(p: float) -> _Counts:
    if not 0 < p <= 1:
        raise ValueError(f"geometric({p}) is no distribution")
    return _around(1, 1, lambda _: 1 - p)


def _around(mode: int, least: int, ratio: Callable[[int], float]) -> _Counts:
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
    return mode - len(lower) + 1, [weight / total for weight in weights], tail / total
