"""Tells whether any of many containers has changed, with no Python loop over them."""

from collections.abc import Callable, Iterable
from operator import getitem, is_
from typing import Any, TypeAlias

import numpy as np

from pe_gym.adapters.discovery.snapshots.containers import ATOMS, has_changed

Saved: TypeAlias = tuple[Callable[[Any, Any], None], Any, Any]
"""``(write, container, contents)``: calling ``write`` with the other two puts the contents back."""


def write_attributes(attributes: dict[str, Any], contents: dict[str, Any]) -> None:
    attributes.clear()
    attributes.update(contents)


class Watch:
    """Compares lists and dicts with shallow copies, in one ``==`` that skips identical items.

    That takes an item for unchanged if an equal one has replaced it. With ``by_identity``, only
    numbers, strings and the like get that benefit.
    """

    def __init__(self, saved: Iterable[Saved], *, by_identity: bool) -> None:
        self._live: list[Any] = []
        self._copies: list[Any] = []
        self._dicts: list[Any] = []  # whose order counts, which == ignores
        self._arrays: list[Any] = []
        self._others: list[tuple[Any, Any]] = []
        for write, item, contents in saved:
            cls = type(item)
            if write is write_attributes or cls is list:
                self._live.append(item)
                self._copies.append(contents)
            elif cls is dict or cls is set:
                self._live.append(item)
                self._copies.append(item.copy())
                self._dicts += [item] if cls is dict else []
            elif cls is np.ndarray and not item.dtype.hasobject:
                self._arrays.append(item)
            else:
                self._others.append((item, contents))
        self._orders = list(map(list, self._dicts))
        self._bytes = list(map(np.ndarray.tobytes, self._arrays))
        held = _comparable_items(self._live) if by_identity else []
        self._holders, self._keys, self._items = ([entry[n] for entry in held] for n in range(3))
        self._is_simple = not (self._dicts or self._arrays or held or self._others)

    def is_unchanged(self) -> bool:
        try:
            if self._is_simple:
                return self._copies == self._live
            return (
                self._copies == self._live
                and (not self._dicts or list(map(list, self._dicts)) == self._orders)
                and (not self._arrays or list(map(np.ndarray.tobytes, self._arrays)) == self._bytes)
                and (not self._items or self._holds_the_same_objects())
                and not (self._others and any(has_changed(*other) for other in self._others))
            )
        except Exception:  # a new item, such as an array, need not answer == with a truth value
            return False

    def _holds_the_same_objects(self) -> bool:
        return all(map(is_, map(getitem, self._holders, self._keys), self._items))


def _comparable_items(containers: list[Any]) -> list[tuple[Any, Any, Any]]:
    """The objects held that may equal others, each with its container and its key there."""
    found = []
    for container in containers:
        is_dict = type(container) is dict
        if type(container) is set or ATOMS.issuperset(
            map(type, container.values() if is_dict else container)
        ):
            continue
        for key, item in container.items() if is_dict else enumerate(container):
            cls: Any = type(item)
            if cls not in ATOMS and cls.__eq__ is not object.__eq__:
                found.append((container, key, item))
    return found
