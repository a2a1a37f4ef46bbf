"""The order of an env's observations, which numbers the states of its model."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery.patching import patched
from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.model import observation_key

_MOST_REENCODED = 100_000


def range_of(space: Any) -> range | None:
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    return None


def reencodings(env: Env) -> list[Hashable] | None:
    """What the wrappers show for each ``Discrete`` observation inside them, if no two are alike.

    This resets the env, with the inner observation replaced by each number in turn.
    """
    ranges = ((x, range_of(getattr(x, "observation_space", None))) for x in layers_of(env))
    inner, numbers = next((pair for pair in ranges if pair[1]), (env, None))
    if inner is env or numbers is None or len(numbers) > _MOST_REENCODED:
        return None
    _, info = inner.reset()
    shown = []
    with suppress(Exception):  # a wrapper need not handle a number that no episode shows
        for number in numbers:
            with patched(inner, "reset", lambda number=number, **_: (number, info)):
                shown.append(observation_key(env.reset()[0]))
        if len(set(shown)) == len(numbers):
            return shown
    return None


def in_order(
    seen: Collection[Any], space: Any, reencoded: Sequence[Hashable] | None = None
) -> Sequence[Hashable]:
    """Those ``seen``. Where they stand for numbers, each number has its place, seen or not."""
    numbers = range_of(space)
    if numbers is not None and all(type(key) is int and key in numbers for key in seen):
        return numbers
    for numbered in (reencoded, _one_hot_vectors(seen)):
        if numbered is not None and set(numbered).issuperset(seen):
            return numbered
    with suppress(TypeError):
        return sorted(seen)
    return list(seen)


def _one_hot_vectors(seen: Collection[Any]) -> list[Hashable] | None:
    """Sorting would put these in reverse."""
    first = next(iter(seen))
    if not all(type(key) is tuple and key.count(0) == len(key) - 1 and 1 in key for key in seen):
        return None
    size, one, zero = len(first), max(first), min(first)
    return [(zero,) * place + (one,) + (zero,) * (size - 1 - place) for place in range(size)]
