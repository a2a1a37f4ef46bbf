"""Values that report being looked at. They prove that an attribute does not matter.

An attribute that seems only to be written is swapped for a shadow before each step. Arithmetic on
a shadow and writes into it give more shadows. Anything else that could steer the step, such as a
comparison, an index or a conversion, is recorded as a read.
"""

import copy
import math
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pe_gym.adapters.discovery.snapshots.containers import NUMBERS
from pe_gym.adapters.discovery.snapshots.slots import Slot

_CONTAINERS = (list, dict, set, deque, tuple, np.ndarray)
_WRITERS = {"append", "appendleft", "extend", "insert", "add", "discard", "update", "clear", "fill"}
_STANDARD = {"builtins", "collections", "numpy"}

LOW_CAP = 32
"""Past this, a count that is read is taken as state at once: finding out late doubles the work."""


@dataclass
class Reads:
    """What one call did with its shadows."""

    values: set[Slot] = field(default_factory=set)
    thresholds: list[tuple[Slot, int]] = field(default_factory=list)
    """A counter was compared in a way that tells ``n - 1`` from ``n``."""
    moduli: list[tuple[Slot, int]] = field(default_factory=list)
    capped: set[Slot] = field(default_factory=set)
    """Counters that were ranked against a small number."""

    def clear(self) -> None:
        self.values.clear()
        self.thresholds.clear()
        self.moduli.clear()
        self.capped.clear()


class Shadow:
    """A real value, and the slots that it was computed from."""

    __slots__ = ("_derived", "_reads", "_sources", "_value")
    _value: Any
    _sources: frozenset[Slot]
    _reads: Reads
    _derived: bool

    def __init__(self, value: Any, sources: frozenset[Slot], reads: Reads, derived: bool = False):
        fill = object.__setattr__
        fill(self, "_value", value)
        fill(self, "_sources", sources)
        fill(self, "_reads", reads)
        fill(self, "_derived", derived)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # The type of a slot's own value is part of the state, so it is free to see.
        return type(read(self) if self._derived else self._value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise AttributeError(name)
        if _is_container(self._value) and hasattr(self._value, name):
            if name in _WRITERS:
                return lambda *arguments: getattr(self._value, name)(*map(unwrapped, arguments))
            if name == "copy":
                return lambda: _apply(copy.copy, self)
            if name == "get":
                return self._get
        return getattr(read(self), name)

    def __getitem__(self, key: Any) -> Any:
        return _apply(operator.getitem, self, key) if self._is_plain() else read(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _apply(operator.setitem, self, key, value)

    def _get(self, key: Any, default: Any = None) -> Any:
        if type(default) in NUMBERS and self._is_plain():
            return _apply(dict.get, self, key, default)
        return read(self).get(key, default)

    def _is_plain(self) -> bool:
        """Whether no item is None, a flag or an object, which ``is`` could test unseen."""
        items = self._value
        if type(items) is np.ndarray:
            return items.dtype.kind in "iuf"
        if not _is_container(items):
            return False
        kinds = set(map(type, items.values() if isinstance(items, dict) else items))
        return all(kind in NUMBERS or kind in _CONTAINERS for kind in kinds)


class Count(Shadow):
    """``sign * n + offset`` for a slot's whole number n. It reports what is asked about n."""

    __slots__ = ("_offset", "_sign")
    _sign: int
    _offset: int

    def __init__(
        self, value: Any, sources: frozenset[Slot], reads: Reads, sign: int = 1, offset: int = 0
    ) -> None:
        super().__init__(value, sources, reads)
        object.__setattr__(self, "_sign", sign)
        object.__setattr__(self, "_offset", offset)

    def __add__(self, other: Any) -> Any:
        if not (is_whole(other) or type(other) in (bool, np.bool_)):  # as in hits += cell == trap
            return _apply(operator.add, self, other)
        offset = self._offset + int(other)
        return Count(self._value + other, self._sources, self._reads, self._sign, offset)

    def __sub__(self, other: Any) -> Any:
        return self + -int(other) if is_whole(other) else _apply(operator.sub, self, other)

    def __rsub__(self, other: Any) -> Any:
        return Count(-self._value, self._sources, self._reads, -self._sign, -self._offset) + other

    def __mod__(self, other: Any) -> Any:
        if not is_whole(other) or other < 1:
            return read(self) % other
        self._reads.moduli.extend((slot, int(other)) for slot in self._sources)
        return self._value % other

    def __bool__(self) -> bool:
        return bool(self._compare(operator.ne, 0))

    __radd__ = __iadd__ = __add__
    __isub__, __imod__ = __sub__, __mod__

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        if type(other) not in NUMBERS:
            return holds(read(self), read(other))
        if math.isfinite(other):
            near = math.floor((float(other) - self._offset) * self._sign)
            if near < LOW_CAP and holds not in (operator.eq, operator.ne):
                self._reads.capped.update(self._sources)
            for n in (near, near + 1):
                at = self._sign * n + self._offset
                if holds(at, other) != holds(at - self._sign, other):
                    self._reads.thresholds.extend((slot, n) for slot in self._sources)
        return holds(self._value, other)


def is_shadow(value: Any) -> bool:
    return type(value) is Shadow or type(value) is Count


def is_whole(value: Any) -> bool:
    return type(value) in NUMBERS and value % 1 == 0


def unwrapped(value: Any) -> Any:
    return value._value if is_shadow(value) else value


def read(value: Any) -> Any:
    """The real value, on record as having been looked at."""
    if is_shadow(value):
        value._reads.values.update(value._sources)
    return unwrapped(value)


def converted(builtin: Callable[[Any], Any], shadow: Any) -> Any:
    """``builtin(shadow)``, with nothing read."""
    value = shadow._value
    if type(shadow) is Count and builtin in (int, float):
        return Count(builtin(value), shadow._sources, shadow._reads, shadow._sign, shadow._offset)
    if type(value) in NUMBERS or (shadow._is_plain() if builtin is sum else _is_container(value)):
        return _apply(builtin, shadow)
    return builtin(read(shadow))


def change_of(value: Any, slot: Slot) -> int | None:
    """How much was added to ``slot``, if ``value`` is its own count plus a constant."""
    if type(value) is Count and value._sign == 1 and slot in value._sources:
        return value._offset
    return None


def _is_container(value: Any) -> bool:
    """A subclass of the user's could run any code, so it does not count."""
    return issubclass(type(value), _CONTAINERS) and type(value).__module__ in _STANDARD


def _apply(operation: Callable[..., Any], *operands: Any) -> Any:
    values = [unwrapped(operand) for operand in operands]
    shadows = [operand for operand in operands if is_shadow(operand)]
    sources = frozenset().union(*(shadow._sources for shadow in shadows))
    reads = shadows[0]._reads
    harmless = all(type(value).__module__ in _STANDARD for value in values)
    try:
        result = operation(*values)
    except Exception:
        harmless = False  # the env may branch on the error
        raise
    finally:
        if not harmless:
            reads.values.update(sources)
    return Shadow(result, sources, reads, derived=True) if harmless else result


def _define_operators() -> None:
    def lazy(operation: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *others: _apply(operation, self, *others)

    def reflected(operation: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, other: _apply(
            operation, other, self if type(other) in NUMBERS else _seen(self)
        )

    def reading(operation: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *others, **options: operation(read(self), *map(read, others), **options)

    def comparing(holds: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return lambda self, other: self._compare(holds, other)

    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        setattr(Shadow, f"__{name}__", lazy(getattr(operator, f"__{name}__")))
        setattr(Shadow, f"__i{name}__", lazy(getattr(operator, f"__i{name}__")))
        setattr(Shadow, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
    unary: list[Any] = [operator.neg, abs, round]
    for operation in unary:
        setattr(Shadow, f"__{operation.__name__}__", lazy(operation))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(Shadow, f"__{name}__", reading(getattr(operator, name)))
        setattr(Count, f"__{name}__", comparing(getattr(operator, name)))
    readers: list[Any] = [bool, int, float, str, repr, format, hash, len, iter, next, reversed]
    readers += [setattr, delattr, divmod, copy.copy, copy.deepcopy, math.floor, math.ceil]
    readers += [operator.index, operator.contains, operator.delitem, operator.call, operator.invert]
    for reader in readers:
        setattr(Shadow, f"__{reader.__name__}__", reading(reader))
    Shadow.__array__ = reading(np.asarray)  # type: ignore[attr-defined]


def _seen(shadow: Shadow) -> Shadow:
    read(shadow)
    return shadow


_define_operators()
