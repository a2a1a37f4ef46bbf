"""The one place that decides when a loop is compiled.

A kernel is plain Python that indexes contiguous arrays (``x[i]``, ``x[i, j]``, ``len(x)``) and
writes into arrays that its caller allocates. Its arguments are numbers, arrays, and named tuples of
those. It is interpreted, over memoryviews, until the work repays loading Numba; from then on it
runs compiled, without the GIL. Both give the same bits.
"""

import os
from collections.abc import Callable
from itertools import pairwise
from time import perf_counter
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar

import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_SECONDS_PER_ELEMENT = 1e-6  # interpreted, and generous: one large call is seldom the last
_NUMBA_START_SECONDS = 0.25
_KERNEL_START_SECONDS = 0.005
_ELEMENTS_PER_THREAD = 200_000

_unregistered_helpers: list[Callable[..., Any]] = []


def helper(function: _Function) -> _Function:
    """Marks a function for kernels. Keep it in their file, which Numba's cache watches."""
    _unregistered_helpers.append(function)
    return function


class Kernel(Generic[_Arguments, _Result]):
    """Decorates a loop over arrays. Arguments are positional."""

    _interpreted_seconds: ClassVar[float] = 0.0
    _numba_started: ClassVar[bool] = False

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        self.function: Callable[..., _Result] = function
        self.__doc__ = function.__doc__
        self._compiled: Callable[..., _Result] | None = None
        self._seconds = 0.0

    def __call__(self, *arguments: _Arguments.args, **_: _Arguments.kwargs) -> _Result:
        if self._compiled is not None:
            return self._compiled(*arguments)
        return self.for_work(_largest(arguments))(*arguments)

    def for_work(self, elements: float) -> Callable[..., _Result]:
        """The form that suits so many steps of the inner loop, where array sizes do not tell."""
        if self._compiled is None and self._repays(elements * _SECONDS_PER_ELEMENT):
            self._compiled = self._compile()
        return self._compiled or self._interpret

    def spread(
        self, count: int, *arguments: Any, work: float | None = None, threads: int | None = None
    ) -> list[_Result]:
        """Runs ``kernel(first, last, *arguments)`` on slices of ``range(count)``, on all cores."""
        work = _largest(arguments) if work is None else work
        run = self.for_work(work)
        if threads is None:
            threads = 1 if work < 2 * _ELEMENTS_PER_THREAD else _threads_for(work)
        if threads == 1:
            return [run(0, count, *arguments)]
        from concurrent.futures import ThreadPoolExecutor

        own, *others = pairwise(count * part // threads for part in range(threads + 1))
        # A pool that outlived the call would hang in a process that the user forks.
        with ThreadPoolExecutor(threads - 1) as pool:
            pending = [pool.submit(run, *part, *arguments) for part in others]
            return [run(*own, *arguments), *(future.result() for future in pending)]

    def _repays(self, seconds: float) -> bool:
        if Kernel._numba_started:
            return self._seconds + seconds > _KERNEL_START_SECONDS
        return Kernel._interpreted_seconds + seconds > _NUMBA_START_SECONDS

    def _interpret(self, *arguments: Any) -> _Result:
        began = perf_counter()
        result = self.function(*map(_viewed, arguments))
        seconds = perf_counter() - began
        self._seconds += seconds
        Kernel._interpreted_seconds += seconds
        return result

    def _compile(self) -> Callable[..., _Result]:
        import numba
        from numba.extending import register_jitable

        Kernel._numba_started = True
        while _unregistered_helpers:
            register_jitable(inline="always", error_model="numpy")(_unregistered_helpers.pop())
        compiled: Callable[..., _Result]
        try:
            compiled = numba.njit(self.function, nogil=True, error_model="numpy", cache=True)
        except RuntimeError:  # a read-only install, and no home folder to cache in
            compiled = numba.njit(self.function, nogil=True, error_model="numpy")
        return compiled


def _viewed(argument: Any) -> Any:
    """Indexing a memoryview gives Python numbers, several times faster than NumPy scalars."""
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), map(_viewed, argument))
    return argument.data if isinstance(argument, np.ndarray) else argument


def _largest(arguments: tuple[Any, ...]) -> int:
    """The size of the largest array."""
    size = 0
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            size = max(size, argument.size)
        elif isinstance(argument, tuple):
            size = max(size, _largest(argument))
    return size


def _threads_for(work: float) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(work // _ELEMENTS_PER_THREAD))
