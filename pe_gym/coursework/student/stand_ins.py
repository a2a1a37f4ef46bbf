"""What takes the place of packages and names that students' code expects and no longer finds."""

import builtins
import functools
import sys
import time
from collections.abc import Callable
from types import GeneratorType, ModuleType
from typing import Any, ClassVar

import gymnasium
import numpy as np

_DROPPED_FROM_NUMPY = {
    "float": float,
    "int": int,
    "object": object,
    "float_": np.float64,
    "Inf": np.inf,
    "Infinity": np.inf,
    "infty": np.inf,
    "PINF": np.inf,
    "NINF": -np.inf,
    "NaN": np.nan,
    "NAN": np.nan,
    "product": np.prod,
    "round_": np.round,
    "mat": np.asmatrix,
    "alltrue": np.all,
    "sometrue": np.any,
    "asscalar": lambda array: array.item(),
}


class Missing:
    """A name whose import or assignment failed.

    Calling it does nothing, which is all that a plot or a log needs. Each use is recorded, since a
    wrong answer may then be no fault of the student's.
    """

    used: ClassVar[list[str]] = []

    def __init__(self, name: str, reason: str) -> None:
        self._about = f"it uses {name}, which could not be loaded ({reason})"

    def __call__(self, *_: Any, **__: Any) -> "Missing":
        Missing.used.append(self._about)
        return self

    def __getattr__(self, name: str) -> "Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return self()

    def __mro_entries__(self, bases: object) -> tuple[()]:
        """A missing base class is left out."""
        return ()


def install(current_env: Callable[[], Any]) -> None:
    """Changes this process for good. ``gym.make`` then gives the model being tried."""
    vars(gymnasium)["make"] = lambda *_, **__: current_env()
    sys.modules["gym"] = gymnasium
    sys.modules["gym.spaces"] = gymnasium.spaces
    for name in ("tqdm", "tqdm.auto", "tqdm.notebook"):
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(tqdm=_SilentBar, trange=lambda *ends, **_: _SilentBar(range(*ends)))
    for name, value in _DROPPED_FROM_NUMPY.items():
        vars(np).setdefault(name, value)
    vars(np)["sum"] = _summing_generators(np.sum)
    vars(sys)["maxint"] = sys.maxsize
    vars(time).update(sleep=_do_nothing, clock=time.process_time)
    vars(builtins).update(xrange=range, reduce=functools.reduce, long=int, raw_input=input)
    vars(builtins).update(print=_do_nothing, display=_do_nothing)


def _summing_generators(numpy_sum: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy used to hand a generator to Python's ``sum``, and now refuses it."""

    def summed(a: Any, *options: Any, **named: Any) -> Any:
        return sum(a) if isinstance(a, GeneratorType) else numpy_sum(a, *options, **named)

    return summed


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


class _SilentBar:
    def __init__(self, iterable: Any = (), *_: Any, **__: Any) -> None:
        self._iterable = iterable

    def __iter__(self) -> Any:
        return iter(self._iterable)

    def __enter__(self) -> "_SilentBar":
        return self

    __exit__ = _do_nothing

    def __getattr__(self, name: str) -> Any:
        return _do_nothing
