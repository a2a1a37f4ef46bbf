"""JSON that every parser takes. It has no infinity or NaN, so those are written as strings."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def dumps(value: Any) -> str:
    """The JSON text of ``value``. Each field of an outermost object gets a line."""
    data = _plain(value)
    if not isinstance(data, dict):
        return json.dumps(data, allow_nan=False)
    lines = (
        f"  {json.dumps(key)}: {json.dumps(part, allow_nan=False)}" for key, part in data.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        unwritable = ~np.isfinite(value)
        if unwritable.any():
            names = [_plain(number) for number in value[unwritable].tolist()]
            value = value.astype(object)
            value[unwritable] = names
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # Python's float() and JavaScript's Number() both read these
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return value
