"""Checks of the options that playing, estimating and learning share."""

from numbers import Real
from typing import Any

import numpy as np

from pe_gym.limits import MAX_EPISODES, MAX_HORIZON, checked_count

_MOST_THREADS = 1024


def checked_run(episodes: Any, seed: Any, horizon: Any) -> tuple[int, int | None, int | None]:
    return (
        checked_count("episodes", episodes, most=MAX_EPISODES),
        None if seed is None else checked_count("seed", seed, least=0, most=2**128),
        None if horizon is None else checked_count("horizon", horizon, most=MAX_HORIZON),
    )


def checked_threads(threads: Any) -> int | None:
    return None if threads is None else checked_count("threads", threads, most=_MOST_THREADS)


def checked_fraction(name: str, given: Any) -> float:
    if isinstance(given, Real) and 0 <= float(given) <= 1:
        return float(given)
    raise ValueError(f"{name} is {given!r}; it must be a number from 0 to 1")


def swept(name: str, given: Any) -> list[Any] | None:
    """The values of an option that was given as a list, or None if it is a single value."""
    if not isinstance(given, list | tuple | range) and not np.ndim(given):
        return None
    if not len(given):
        raise ValueError(f"{name} is an empty list; give at least one value")
    return list(given.tolist() if isinstance(given, np.ndarray) else given)
