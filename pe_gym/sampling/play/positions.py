"""Numbers the observations of a live env as they come."""

from collections.abc import Hashable, Sequence
from typing import Any

from gymnasium import spaces

from pe_gym.adapters.discovery.search.outputs import interpreted
from pe_gym.model import observation_key


class Positions(dict[Hashable, int]):
    """The ``known`` observations keep their order, and others follow as they are seen."""

    def __init__(self, known: Sequence[Hashable], space: Any = None) -> None:
        self.known, self.others, self._space = known, list[Hashable](), space
        parts = space if isinstance(space, spaces.Tuple) else [space]
        self._plain = all(isinstance(part, spaces.Discrete) for part in parts)
        if not isinstance(known, range):
            self.update(zip(known, range(len(known)), strict=True))

    def __missing__(self, observation: Hashable) -> int:
        key = observation_key(observation)
        if isinstance(self.known, range) and isinstance(key, int) and key in self.known:
            self[key] = self.known.index(key)
        else:
            self[key] = len(self.known) + len(self.others)
            self.others.append(key)
        return self[key]

    def locate(self, observation: Any) -> int:
        """The position of an observation as the env gave it."""
        try:
            position = self.get(observation) if self._plain else None
        except TypeError:  # such a space also admits arrays and lists
            position = None
        if position is None:
            return self[interpreted((observation, None), is_reset=True, space=self._space)[0]]
        return position

    def locate_last(self, observation: Any, previous: int) -> int:
        """An episode that ends on None, or outside its space, ends in place, as in its model."""
        if self._plain and type(observation) is int and observation in self:
            return self[observation]
        output = (observation, 0, True, False, None)
        key = interpreted(output, is_reset=False, space=self._space)[0]
        return previous if key is None else self[key]

    def key_at(self, position: int) -> Hashable:
        extra = position - len(self.known)
        return self.known[position] if extra < 0 else self.others[extra]

    def in_order(self) -> Sequence[Hashable]:
        return (*self.known, *self.others) if self.others else self.known
