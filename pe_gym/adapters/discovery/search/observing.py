"""Numbers the observations, and reads the usual outputs of ``step()`` without a full check."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from pe_gym.adapters.discovery.search.graph import GOES_ON, TERMINATED, TRUNCATED, End
from pe_gym.adapters.discovery.search.outputs import as_reward, interpreted, well_formed
from pe_gym.adapters.discovery.snapshots.containers import ATOMS, NUMBERS
from pe_gym.adapters.discovery.snapshots.shadows import formula_of
from pe_gym.model import observation_key

_LARGE = 64  # numbers in an array


class Observer:
    """``keys[n]`` is observation number ``n``, as ``observation_key`` gives it."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.keys: list[Hashable] = []
        self._numbers: dict[Hashable, int] = {}
        self._known: tuple[dict[Hashable, int], ...] = ({}, {})
        """By fingerprint: of observations that go on, and of those that end an episode."""
        self._rows: dict[Hashable, Hashable] = {}

    def after_reset(self, output: Any) -> tuple[int, float, End]:
        return self.number(well_formed(output, is_reset=True)[0], GOES_ON), 0.0, GOES_ON

    def after_step(self, output: Any) -> tuple[int, Any, End]:
        """The reward is a ``Formula`` where it was computed from clocks."""
        if type(output) is not tuple or len(output) != 5:
            output = well_formed(output, is_reset=False)
        observation, reward, terminated, truncated, _ = output
        end = TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
        if type(reward) in NUMBERS and reward - reward == 0:
            reward = float(reward)
        else:
            reward = formula_of(reward) or as_reward(reward)
        if type(observation) is int and not end and observation in self._known[0]:
            return self._known[0][observation], reward, end
        return self.number(observation, end), reward, end

    def number(self, observation: Any, end: End) -> int:
        known, mark = self._known[end > 0], fingerprint(observation)
        number = known.get(mark)
        if number is None:
            if type(observation) is int and not end:
                key: Hashable = observation
            elif mark is None or type(self.space) is Discrete:
                output: Any = observation, 0.0, end > 0, False, {}
                key = interpreted(output, is_reset=False, space=self.space)[0]
            else:
                key = self._key(observation)
            number = self._numbers.setdefault(key, len(self.keys))
            if number == len(self.keys):
                self.keys.append(key)
            if mark is not None:
                known[mark] = number
        return number

    def _key(self, observation: Any) -> Hashable:
        """As ``observation_key``, but images share the rows that they have in common."""
        if type(observation) is dict:
            return tuple((name, self._key(observation[name])) for name in sorted(observation))
        if type(observation) is not np.ndarray or observation.ndim < 2 or observation.size < _LARGE:
            return observation_key(observation)
        keys, form = [], (observation.dtype, observation.shape)
        for row in observation:
            mark = form, row.tobytes()
            if mark not in self._rows:
                self._rows[mark] = observation_key(row)
            keys.append(self._rows[mark])
        return tuple(keys)


def fingerprint(observation: Any) -> Hashable:
    """Quick to make, and equal only for equal observations. None unless it is all plain data."""
    cls: Any = type(observation)
    if cls in ATOMS:
        plain: Hashable = observation
        return plain
    if cls is np.ndarray:
        dtype = observation.dtype
        return None if dtype.hasobject else (cls, dtype, observation.shape, observation.tobytes())
    if cls is tuple or cls is list:
        if ATOMS.issuperset(map(type, observation)):
            return tuple(observation)
        parts = [list, *map(fingerprint, observation)]
    elif cls is dict:
        parts = [dict, *observation, *map(fingerprint, observation.values())]
    else:
        return None
    for part in parts:
        if part is None:
            return None
    return tuple(parts)
