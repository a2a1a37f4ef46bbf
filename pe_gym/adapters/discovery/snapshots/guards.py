"""Write-protects large constants, so that they need not be compared after every step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from pe_gym.adapters.discovery.draws.chooser import Abandoned
from pe_gym.adapters.discovery.snapshots.containers import ATOMS, has_changed
from pe_gym.adapters.discovery.snapshots.slots import Inventory

_LARGE_TABLE = 200
_LARGE_ARRAY_BYTES = 1 << 14


class NotConstant(Abandoned):
    """The env writes to its large ``"tables"`` or ``"arrays"``; start again without that guard."""

    def __init__(self, guard: str) -> None:
        self.guard = guard


def _refuse_write(*_: Any, **__: Any) -> NoReturn:
    raise NotConstant("tables")


def _guarded(base: type, methods: str) -> Any:
    overrides = dict.fromkeys(methods.split(), _refuse_write)
    return type(base.__name__, (base,), {**overrides, "__slots__": (), "__module__": __name__})


_SHARED = "__setitem__ __delitem__ clear pop "
_List = _guarded(list, _SHARED + "__iadd__ __imul__ append extend insert remove reverse sort")
_Dict = _guarded(dict, _SHARED + "__ior__ popitem setdefault update")


class TableGuard:
    """Makes read-only twins of large nests of lists and dicts, such as ``P``."""

    def __init__(self) -> None:
        self.twins: dict[int, Any] = {}
        """By the id of the original."""

    def twin_of(self, value: Any) -> Any:
        """The twin, or ``value`` itself if it is small or holds more than plain data."""
        if id(value) in self.twins:
            return self.twins[id(value)]
        if type(value) in (list, dict, tuple) and _plain_size(value, 0) >= _LARGE_TABLE:
            return self._copy(value)
        return value

    def _copy(self, value: Any) -> Any:
        cls = type(value)
        if cls in ATOMS or (cls is tuple and ATOMS.issuperset(map(type, value))):
            return value
        if id(value) not in self.twins:
            if cls is dict:
                twin = _Dict(zip(value, map(self._copy, value.values()), strict=True))
            else:
                twin = (_List if cls is list else tuple)(map(self._copy, value))
            self.twins[id(value)] = twin
        return self.twins[id(value)]


def _plain_size(value: Any, depth: int) -> float:
    """How many items a nest holds; minus infinity if any is more than plain data."""
    if type(value) not in (list, dict, tuple) or depth > 8:
        return -np.inf
    items = value.values() if type(value) is dict else value
    return len(value) + sum(_plain_size(x, depth + 1) for x in items if type(x) not in ATOMS)


@contextmanager
def frozen_arrays(inventory: Inventory) -> Iterator[None]:
    arrays = [(item, parts) for item, parts in inventory.contents if type(item) is np.ndarray]
    large = [
        (item, parts)
        for item, parts in arrays
        if item.nbytes >= _LARGE_ARRAY_BYTES and item.flags.writeable and not item.dtype.hasobject
    ]
    # A view that stayed writable would be a way round the guard.
    ids = {id(item) for item, _ in large}
    exposed = {id(item.base) for item, _ in arrays if id(item) not in ids and item.flags.writeable}
    large = [
        (item, parts)
        for item, parts in large
        if id(item) not in exposed and (item.base is None or id(item.base) in ids - exposed)
    ]
    large.sort(key=lambda pair: pair[0].base is not None)  # a base must be writable before its view
    for item, _ in large:
        item.flags.writeable = False
    try:
        yield
    finally:
        for item, _ in large:
            item.flags.writeable = True
    if any(has_changed(item, parts) for item, parts in large):
        raise NotConstant("arrays")
