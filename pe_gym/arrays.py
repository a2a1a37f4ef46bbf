"""Array types, and the few operations on flat ragged arrays that every layer needs."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])

EPSILON = 2.0**-53
"""The largest relative error of one rounded operation."""


def read_only(array: _Array) -> _Array:
    array.flags.writeable = False
    return array


def offsets_of(counts: NDArray[Any]) -> Ints:
    """Where each row of a flat array starts, given the rows' lengths, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """The row of each entry."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def reduce_rows(operation: np.ufunc, entries: NDArray[Any], offsets: Ints) -> NDArray[Any]:
    """``operation`` over each row's entries. An empty row gives zero."""
    filled = offsets[:-1] < offsets[1:]
    if filled.all():
        return operation.reduceat(entries, offsets[:-1])
    result = np.zeros(len(filled), entries.dtype)
    result[filled] = operation.reduceat(entries, offsets[:-1][filled])
    return result
