"""A uniform draw whose value is never fixed: an interval that splits at each comparison."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.arrays import EPSILON

CONTINUOUS = (
    "a continuous draw is used as a number, so there is no finite list of outcomes; "
    "a uniform draw may only be scaled, rounded or compared with thresholds"
)

# Thresholds this close differ by rounding alone, as 0.7 + 0.2 + 0.1 does from 1.
_SLIVER = 8 * EPSILON

_UFUNCS: dict[np.ufunc, tuple[str, str]] = {
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__lt__", "__gt__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__gt__", "__lt__"),
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.divide: ("__truediv__", "__rtruediv__"),
    np.floor: ("__floor__", ""),
    np.ceil: ("__ceil__", ""),
}


class Interval:
    """What is known so far of one draw from [0, 1)."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser, self.low, self.high = chooser, 0.0, 1.0

    def split(self, points: Any) -> float:
        """Narrows to one side of every point, and returns the middle of what is left."""
        edges, chances = _parts(self.low, self.high, np.asarray(points, np.float64).tobytes())
        part = self.chooser.choose(chances)
        self.low, self.high = edges[part : part + 2]
        return (self.low + self.high) / 2


@lru_cache(64)
def _parts(low: float, high: float, packed: bytes) -> tuple[list[float], list[float]]:
    """The edges of the parts and their chances. Every replay of a draw asks for the same ones."""
    points = sorted(set(np.frombuffer(packed).tolist()))
    # A running total of n chances can fall short of 1 by n roundings.
    edges, top = [low], min(high * (1 - _SLIVER), 1 - len(points) * EPSILON)
    for point in points:
        if edges[-1] * (1 + _SLIVER) < point < top:
            edges.append(point)
    edges.append(high)
    return edges, [(b - a) / (high - low) for a, b in pairwise(edges)]


class Uniform:
    """``offset + scale * u``. Values made from one draw share its interval."""

    __slots__ = ("_interval", "_offset", "_scale")

    def __init__(self, interval: Interval, scale: float = 1.0, offset: float = 0.0) -> None:
        self._interval, self._scale, self._offset = interval, scale, offset

    def __add__(self, other: Any) -> Any:
        return self._mapped(self._scale, self._offset + self._number(other))

    def __mul__(self, other: Any) -> Any:
        factor = self._number(other)
        return self._mapped(self._scale * factor, self._offset * factor)

    def __truediv__(self, other: Any) -> Any:
        divisor = self._number(other)
        return self._mapped(self._scale / divisor, self._offset / divisor)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -self._number(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, operator.lt)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, operator.gt)

    def __floor__(self) -> int:
        ends = sorted((self._offset, self._offset + self._scale))
        self._interval.chooser.check_count(ends[1] - ends[0])
        wholes = range(math.ceil(ends[0]), math.ceil(ends[1]))
        middle = self._interval.split([(whole - self._offset) / self._scale for whole in wholes])
        return math.floor(self._offset + self._scale * middle)

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        return math.ceil(self) if self < 0 else math.floor(self)

    def __floordiv__(self, other: Any) -> float:
        return float(math.floor(self / other))

    def __round__(self, digits: int | None = None) -> float:
        if digits is None:
            return int(math.floor(self + 0.5))  # noqa: RUF046
        return round(float(round(self * 10**digits) / 10**digits), digits)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy sends ``array > draw`` and ``np.floor(draw)`` here."""
        if method != "__call__" or options or ufunc not in _UFUNCS:
            self._refuse()
        plain = (
            x.item() if isinstance(x, np.generic | np.ndarray) and not x.ndim else x
            for x in operands
        )
        first, *others = plain
        forward, reflected = _UFUNCS[ufunc]
        result = (
            getattr(self, forward)(*others) if first is self else getattr(self, reflected)(first)
        )
        if type(result) is int:
            return np.float64(result)
        return np.bool_(result) if type(result) is bool else result

    def _refuse(self, *_: Any) -> NoReturn:
        self._interval.chooser.refuse(CONTINUOUS)

    # A draw equals any one number with probability 0.
    __le__, __ge__ = __lt__, __gt__
    __radd__, __rmul__, __trunc__ = __add__, __mul__, __int__
    __float__ = __pow__ = __rpow__ = __mod__ = __rtruediv__ = _refuse
    __str__ = __format__ = __eq__ = __hash__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy and copy ask what the object supports
            raise AttributeError(name)
        self._refuse()

    def _number(self, other: Any) -> float:
        if not isinstance(other, Real) or not math.isfinite(other):
            self._refuse()
        return float(other)

    def _mapped(self, scale: float, offset: float) -> Any:
        return Uniform(self._interval, scale, offset) if scale else offset

    def _compare(self, other: Any, holds: Callable[[Any, Any], Any]) -> Any:
        if type(other) is Uniform and other._interval is self._interval:  # as searchsorted does
            return holds(self._mapped(self._scale - other._scale, self._offset), other._offset)
        points: Any
        if isinstance(other, np.ndarray | list | tuple):
            points = (np.asarray(other, np.float64) - self._offset) / self._scale
        else:
            points = (float(other) - self._offset) / self._scale
        middle = self._interval.split(points)
        return holds(middle, points) if self._scale > 0 else holds(points, middle)
