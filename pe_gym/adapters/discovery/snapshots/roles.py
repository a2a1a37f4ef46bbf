"""What each changing slot is to the model. Every slot starts with the smallest claim."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto

import gymnasium as gym

from pe_gym.adapters.discovery.draws.chooser import Abandoned
from pe_gym.adapters.discovery.snapshots.shadows import LOW_CAP
from pe_gym.adapters.discovery.snapshots.slots import Slot
from pe_gym.errors import ModelError

_MOST_WIDENINGS = 8


class Role(Enum):
    IGNORED = auto()
    """Written, but never looked at."""
    CLOCK = auto()
    """Counts the steps, and decides nothing but truncation."""
    COUNTER = auto()
    """Only grows and is only compared, so all values past its last threshold are alike."""
    STATE = auto()
    WAIVED = auto()
    """Looked at, but left out of ``state=`` by the caller."""


class Revised(Abandoned):
    """A role proved too small, so what has been explored is void."""


class Roles:
    """A slot with no role is constant."""

    def __init__(self, named: Sequence[str] | None) -> None:
        self.of: dict[Slot, Role] = {}
        self.named = named
        self._ranges: dict[Slot, list[tuple[int, int]]] = {}

    def having(self, *roles: Role) -> list[Slot]:
        return [slot for slot, role in self.of.items() if role in roles]

    def is_waived(self, slot: Slot) -> bool:
        """``state=`` speaks for the env. Its wrappers are always worked out."""
        return self.named is not None and not isinstance(slot.owner, gym.Wrapper)

    def promote(self, slots: Iterable[Slot]) -> None:
        """Gives each of these slots its next role, and raises ``Revised`` if there are any."""
        promoted = {slot: self._next(slot) for slot in slots}
        if promoted:
            self.of.update(sorted(promoted.items(), key=lambda pair: pair[0].label))
            raise Revised

    def unrepeatable(self) -> ModelError:
        hint = "state= leaves out something that matters, or " if self.named is not None else ""
        return ModelError(
            f"replays differ, so {hint}it has a source of randomness or memory that was not "
            "captured; draw from self.np_random, and keep the state in attributes"
        )

    def class_of(self, counter: Slot, value: int) -> int:
        """The least value that no comparison seen so far can tell from ``value``."""
        last, period = self._ranges.get(counter, [(0, 1)])[-1]
        return value if value < last else last + (value - last) % period

    def is_exact(self, counter: Slot, value: int) -> bool:
        """Whether ``value`` is under a low cap. It is merged with no other, so may be read."""
        return counter in self._ranges and value < self._ranges[counter][-1][0] <= LOW_CAP

    def widen(self, counter: Slot, threshold: int = 0, modulus: int = 1) -> None:
        history = self._ranges.setdefault(counter, [(0, 1)])
        last, period = history[-1]
        if threshold > last or period % modulus:
            history.append((max(last, threshold), math.lcm(period, modulus)))
            if len(history) > _MOST_WIDENINGS:
                self.promote([counter])
            raise Revised

    def _next(self, slot: Slot) -> Role:
        role = self.of.get(slot)
        if role is None:
            named = any(is_called(slot, name) for name in self.named or ())
            return Role.STATE if named else Role.IGNORED
        if role is Role.IGNORED:
            return Role.CLOCK
        if role is Role.CLOCK:
            return Role.WAIVED if self.is_waived(slot) else Role.COUNTER
        return Role.STATE


def is_called(slot: Slot, name: str) -> bool:
    """Whether ``name`` is the slot's, or that of an object which holds the slot."""
    return f".{name}." in f".{slot.label}."
