"""Pickles and .npy files, read without running anything that they name.

NumPy's own unpickling trusts the stream, so it is never called. Stand-ins collect the arguments,
and arrays are rebuilt from their bytes.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib import format as npy

NPY_MAGIC = npy.MAGIC_PREFIX
_ADVICE = "save the table alone, with numpy.save or as JSON"
_DEEPEST = 20


class _RefusedError(ValueError):
    pass


class _Pending:
    """What the pickle says about an array or a dtype."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _dtype(pending: _Pending) -> np.dtype[Any]:
    code, order = pending.arguments[0], pending.state[1]
    if not re.fullmatch(r"[<>|=][biufUO]\d{1,4}", order + code):
        raise _RefusedError(f"it holds an array of type {code!r}; {_ADVICE}")
    return np.dtype("O" if code[0] == "O" else order + code)


def _array(data: Any, dtype: _Pending, shape: Any, order: Any = "C") -> Any:
    return np.frombuffer(data, _dtype(dtype)).reshape(shape, order=order)


def _inert(*_: Any) -> None:
    raise _RefusedError(f"it calls a type, and a pickle is never allowed to run code; {_ADVICE}")


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Pending,
    "numpy.core.multiarray._reconstruct": _Pending,
    "numpy.core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ()).item(),
    "numpy.core.numeric._frombuffer": _array,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocols 0 to 2
    "collections.OrderedDict": dict,
    "collections.defaultdict": lambda *_: {},
    # These only appear as arguments: the class of an array, the default of a defaultdict.
    **dict.fromkeys(("numpy.ndarray", "builtins.int", "builtins.float", "builtins.list"), _inert),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise _RefusedError(
                f"it needs {module}.{name}, and a pickle is never allowed to run code: only "
                f"containers, numbers and NumPy arrays are read; {_ADVICE}"
            )
        # A pickle can set attributes on what it is given, so it gets a throwaway function.
        return lambda *arguments: stand_in(*arguments)


def load_pickle(data: bytes) -> Any:
    try:
        # The unpickler allocates whatever sizes the stream claims, so they are checked first.
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            size: Any = argument
            if opcode.name.startswith("EXT") or (opcode.name.endswith("PUT") and size > count):
                raise ValueError(f"unexpected {opcode.name}")
            if opcode.name == "FRAME" and size > len(data):
                raise ValueError("it is cut short")
        return _Rebuilder(len(data)).plain(_Unpickler(io.BytesIO(data)).load(), 0)
    except _RefusedError:
        raise
    except Exception as error:  # pickle documents that a damaged stream can raise anything
        raise ValueError(f"this pickle is damaged ({str(error)[:80]}); save it again") from error


class _Rebuilder:
    """Shared references let a small pickle stand for a huge or endless one, so items count."""

    def __init__(self, size: int) -> None:
        self._allowance = 1_000_000 + 16 * size

    def plain(self, item: Any, depth: int) -> Any:
        self._allowance -= item.size if isinstance(item, np.ndarray) else 1
        if self._allowance < 0 or depth > _DEEPEST:
            raise _RefusedError(f"its contents repeat or nest without end; {_ADVICE}")
        if isinstance(item, _Pending):
            _, shape, dtype, fortran, data = item.state
            if _dtype(dtype).hasobject:  # how numpy.save holds a dict, or ragged rows
                items = np.fromiter(self.plain(data, depth + 1), object)
                return items.reshape(shape).tolist()
            return self.plain(_array(data, dtype, shape, "F" if fortran else "C"), depth)
        if isinstance(item, dict):
            return {self.plain(k, depth + 1): self.plain(v, depth + 1) for k, v in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return type(item)(self.plain(part, depth + 1) for part in item)
        if callable(item):
            raise _RefusedError(f"it holds a class or function; {_ADVICE}")
        return item


def load_npy(data: bytes) -> Any:
    stream = io.BytesIO(data)
    try:
        old = npy.read_magic(stream) == (1, 0)
        header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = header(stream)
        if not dtype.hasobject:
            # Unlike numpy.load, this takes no memory for a shape that the file only claims.
            flat = np.frombuffer(data, dtype, offset=stream.tell())
            return flat.reshape(shape, order="F" if fortran else "C")
    except Exception as error:  # the header goes through Python's own tokenizer and parser
        raise ValueError(f"this .npy file is damaged ({str(error)[:80]}); save it again") from error
    return load_pickle(stream.read())
