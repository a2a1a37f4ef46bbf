"""Saves and restores what an env holds, and reduces it to a key that identifies the state."""

from collections import deque
from collections.abc import Hashable, Iterator
from enum import Enum
from itertools import chain
from operator import call, is_
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from pe_gym.adapters.discovery.draws.entropy import is_real_generator
from pe_gym.adapters.discovery.draws.generators import RESEEDED
from pe_gym.adapters.discovery.draws.uniform import Uniform
from pe_gym.adapters.discovery.snapshots.containers import ATOMS, MISSING, WHOLE, kind_of
from pe_gym.adapters.discovery.snapshots.guards import NotConstant, TableGuard
from pe_gym.adapters.discovery.snapshots.roles import Role, Roles
from pe_gym.adapters.discovery.snapshots.shadows import is_shadow, read, unwrapped
from pe_gym.adapters.discovery.snapshots.slots import Inventory, Slot, has_changed
from pe_gym.errors import ModelError

_TESTED_BY_IDENTITY = (
    bool,
    np.bool_,
    type(None),
    type(MISSING),
    Enum,
    type,
    FunctionType,
    MethodType,
)


class Snapshot(NamedTuple):
    values: list[Any]
    """Of the changing slots."""
    contents: list[tuple[Any, Any, list[Any]]]
    """``(write, container, parts)`` for each mutable object under them."""


class Key(NamedTuple):
    exact: tuple[Hashable, ...]
    """For each changing slot, as much of its value as can matter."""
    outline: tuple[Hashable, ...]
    """The types in each ignored slot, which the env can test without a shadow noticing."""


class Memory:
    """The env's slots under one assignment of roles."""

    def __init__(self, inventory: Inventory, roles: Roles, guard: TableGuard) -> None:
        self._inventory, self._roles = inventory, roles
        self.changing = list(roles.of)
        self._constants = [slot for slot in inventory.found if slot not in roles.of]
        self._getters = [slot.get for slot in self._constants]
        self._values = list(map(call, self._getters))
        self._fixed = dict(inventory.landmarks)
        self._watched = [
            (item, parts)
            for item, parts in self._mutables_under(self._values, self._fixed)
            if not isinstance(item, np.ndarray) or item.flags.writeable
        ]
        others = self._mutables_under([slot.get() for slot in self.changing], dict(self._fixed))
        if any(id(item) in guard.twins for item, _ in chain(self._watched, others)):
            raise NotConstant("tables")  # the original can still be reached, and written
        self._prepare_quick_check()
        self._names = 0

    def changed_constants(self) -> list[Slot]:
        """The slots that were thought constant, or not known at all, and have been written."""
        changed = []
        if self._inventory.count_names() != self._names:
            changed += self._inventory.new_slots()
        if not all(map(is_, map(call, self._getters), self._values)):
            pairs = zip(self._constants, self._values, strict=True)
            changed += [slot for slot, value in pairs if slot.get() is not value]
        if not self._contents_unchanged():
            written = {id(item) for item, parts in self._watched if has_changed(item, parts)}
            for slot, value in zip(self._constants, self._values, strict=True):
                under = self._mutables_under([value], dict(self._inventory.landmarks))
                if any(id(item) in written for item, _ in under):
                    changed.append(slot)
        return changed

    def restore(self, snapshot: Snapshot) -> None:
        for write, item, parts in snapshot.contents:
            write(item, parts)
        for slot, value in zip(self.changing, snapshot.values, strict=True):
            slot.set(value)
        self._names = self._inventory.count_names()

    def can_shadow(self, value: Any) -> bool:
        return id(value) not in self._fixed and not issubclass(type(value), _TESTED_BY_IDENTITY)

    def save(self) -> Snapshot:
        """A snapshot with no key, for an env that is not in an episode."""
        walk = _Walk(self._fixed)
        values = [slot.get() for slot in self.changing]
        walk.outline(values, set())
        return Snapshot(values, walk.contents)

    def capture(self) -> tuple[Key, Snapshot]:
        walk, roles = _Walk(self._fixed), self._roles
        values, exact, unread = [], [], []
        for slot, role in roles.of.items():
            held, part = slot.get(), None
            value = unwrapped(held)
            if role is Role.STATE or (role is Role.IGNORED and not self.can_shadow(value)):
                part = walk.exact(held)
            elif role is Role.COUNTER:
                part = roles.class_of(slot, int(value))
            elif role is not Role.CLOCK:
                unread.append((slot, role, value))
            values.append(value)
            exact.append(part)
        outline = []
        for slot, role, value in unread:
            marks: set[Hashable] = set()
            if role is Role.IGNORED and walk.has_met(value):
                roles.promote([slot])  # what is written here is read under another name
            walk.outline(value, marks)
            outline.append(frozenset(marks) if role is Role.IGNORED else None)
        return Key(tuple(exact), tuple(outline)), Snapshot(values, walk.contents)

    @staticmethod
    def _mutables_under(values: list[Any], seen: dict[int, Any]) -> Iterator[tuple[Any, list[Any]]]:
        pending = list(values)
        while pending:
            item = pending.pop()
            kind = kind_of(type(item))
            if kind is None or id(item) in seen:
                continue
            if kind.write is not None:
                seen[id(item)] = item
            if type(item) is np.ndarray and not item.flags.writeable and item.base is None:
                continue
            parts = kind.read(item)
            pending.extend(parts)
            if kind.write is not None:
                yield item, parts

    def _prepare_quick_check(self) -> None:
        """Lays the constants out so that comparing them all takes no Python loop."""
        self._views: list[Any] = []
        self._arrays: list[Any] = []
        self._others = []
        for item, parts in self._watched:
            if isinstance(item, dict):
                self._views += [item.keys(), item.values()]
            elif isinstance(item, list | set | deque):
                self._views.append(item)
            elif type(item) is np.ndarray:
                self._arrays.append(item.tobytes)
            else:
                self._others.append((item, parts))
        self._lengths = list(map(len, self._views))
        self._items = list(chain.from_iterable(self._views))
        self._bytes = list(map(call, self._arrays))

    def _contents_unchanged(self) -> bool:
        return (
            list(map(len, self._views)) == self._lengths
            and all(map(is_, chain.from_iterable(self._views), self._items))
            and list(map(call, self._arrays)) == self._bytes
            and not any(has_changed(item, parts) for item, parts in self._others)
        )


class _Walk:
    """One pass over the changing slots, which saves each mutable object that it meets."""

    def __init__(self, fixed: dict[int, Any]) -> None:
        self._fixed = fixed
        self._numbers: dict[int, int] = {}
        self._outlined: set[int] = set()
        self.contents: list[tuple[Any, Any, list[Any]]] = []

    def has_met(self, value: Any) -> bool:
        owner = value.base if type(value) is np.ndarray and value.base is not None else value
        return id(owner) in self._numbers or id(owner) in self._outlined

    def exact(self, value: Any) -> Hashable:
        cls: Any = type(value)
        if cls in ATOMS:
            return value if value == value else "nan"
        if is_shadow(value):
            read(value)
            return None
        if id(value) in self._fixed:
            return "constant", id(value)
        if id(value) in self._numbers:
            return "shared", self._numbers[id(value)]
        kind = kind_of(cls)
        if kind is None:
            return _opaque(value)
        parts = kind.read(value)
        if kind is WHOLE and parts == [None]:
            return _opaque(value)
        if kind.write is not None:
            self._numbers[id(value)] = len(self._numbers)
            self.contents.append((kind.write, value, parts))
        keys = map(self.exact, parts)
        return cls, frozenset(keys) if cls is set or cls is frozenset else tuple(keys)

    def outline(self, value: Any, marks: set[Hashable]) -> None:
        value = unwrapped(value)
        cls: Any = type(value)
        marks.add(cls)
        if cls in ATOMS or id(value) in self._fixed or id(value) in self._outlined:
            return
        if id(value) in self._numbers:
            marks.add(self._numbers[id(value)])
        elif is_real_generator(value):
            raise ModelError(RESEEDED)
        elif (kind := kind_of(cls)) is not None:
            parts = kind.read(value)
            if kind.write is not None:
                self._outlined.add(id(value))
                self.contents.append((kind.write, value, parts))
            for part in parts:
                self.outline(part, marks)


def _opaque(value: Any) -> Hashable:
    if type(value) is Uniform:
        raise ModelError("a continuous draw is kept for a later step; keep only what it decides")
    if is_real_generator(value):
        raise ModelError(RESEEDED)
    if type(value).__module__.startswith("pe_gym."):
        return "constant", id(value)
    if isinstance(value, Iterator) or not isinstance(value, Hashable):
        raise ModelError(
            f"its state holds a {type(value).__name__}, which cannot be saved and restored; "
            "keep the state in numbers, arrays, containers or plain objects"
        )
    return value
