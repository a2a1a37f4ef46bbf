"""Observations as hashable keys, and back in the form that the env gives them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces


def observation_key(observation: Any) -> Hashable:
    """Plain numbers and nested tuples. A dict becomes its ``(name, value)`` pairs, by name."""
    if type(observation) is int:
        return observation
    if isinstance(observation, np.ndarray) and observation.ndim and observation.dtype != object:
        return _tuples(observation.tolist(), observation.ndim)
    if isinstance(observation, np.ndarray | np.generic):
        observation = observation.tolist()
    if isinstance(observation, Mapping):
        return tuple((name, observation_key(observation[name])) for name in sorted(observation))
    if isinstance(observation, list | tuple):
        return tuple(map(observation_key, observation))
    key: Hashable = observation
    return key


def _tuples(lists: list[Any], depth: int) -> tuple[Any, ...]:
    return tuple(lists) if depth == 1 else tuple(_tuples(inner, depth - 1) for inner in lists)


def native_observation(key: Any, space: spaces.Space[Any] | None) -> Any:
    """What a policy written for the env expects to be called with."""
    if isinstance(space, spaces.Dict):
        return {name: native_observation(part, space[name]) for name, part in key}
    if isinstance(space, spaces.Tuple):
        return tuple(map(native_observation, key, space.spaces))
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return np.array(key, space.dtype)
    return key
