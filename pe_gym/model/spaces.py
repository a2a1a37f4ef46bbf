"""A Gymnasium space for states or actions that have names."""

from collections.abc import Hashable, Sequence
from typing import Any

from gymnasium import spaces

from pe_gym.model.observations import observation_key


class Listed(spaces.Space[Any]):
    """Any of ``keys``. With none listed it stands for a space that a file could not describe."""

    def __init__(self, keys: Sequence[Hashable] = ()) -> None:
        super().__init__()
        self.keys, self._members = tuple(keys), frozenset(keys)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        allowed = [key for at, key in enumerate(self.keys) if mask is None or mask[at]]
        return allowed[self.np_random.choice(len(allowed), p=probability)]

    def contains(self, x: Any) -> bool:
        return not self.keys or observation_key(x) in self._members

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Listed) and self.keys == other.keys

    def __repr__(self) -> str:
        return f"Listed({len(self.keys)})"
