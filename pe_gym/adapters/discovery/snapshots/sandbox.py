"""Prepares an env for replay, and leaves it afterwards exactly as it was."""

import io
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from threading import RLock
from typing import Any

import gymnasium as gym

from pe_gym.adapters import blackjack
from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.adapters.discovery.draws.conversions import lenient_conversions
from pe_gym.adapters.discovery.draws.entropy import Entropy, is_real_generator
from pe_gym.adapters.discovery.snapshots.containers import MISSING
from pe_gym.adapters.discovery.snapshots.guards import TableGuard, frozen_arrays
from pe_gym.adapters.discovery.snapshots.loggers import quiet
from pe_gym.adapters.discovery.snapshots.slots import Inventory, Slot, patched
from pe_gym.adapters.recorders import bypassing_watchers, muted, muting_files
from pe_gym.adapters.wrappers import Env, layers_of

# Global generators are patched, so discoveries take turns.
_ONE_AT_A_TIME = RLock()


@dataclass(frozen=True)
class Sandbox:
    env: Env
    chooser: Chooser
    inventory: Inventory
    guards: Collection[str]
    guard: TableGuard
    generators: list[Any]
    """The real ones that the env can reach."""
    substitutes: dict[Slot, Any]
    reset_options: dict[str, Any] | None

    def reset(self) -> Any:
        if self.reset_options is None:
            return self.env.reset()
        return self.env.reset(options=deepcopy(self.reset_options))  # envs pop from it

    def rewind(self) -> None:
        """Back to the env as it was given, but with the stand-ins."""
        self.inventory.put_back()
        for slot, substitute in self.substitutes.items():
            slot.set(substitute)


class _Tripwire:
    """Replaces an iterator, whose position can be neither saved nor restored."""

    def __init__(self, chooser: Chooser, label: str) -> None:
        self._chooser, self._label = chooser, label

    def __next__(self, *_: Any) -> Any:
        self._chooser.refuse(
            f"{self._label} is an iterator, which cannot be rewound; keep an index instead"
        )

    __iter__ = send = __next__


@contextmanager
def sandboxed(
    env: Env, guards: Collection[str], reset_options: dict[str, Any] | None
) -> Iterator[Sandbox]:
    chooser, guard, layers = Chooser(), TableGuard(), layers_of(env)
    entropy = Entropy(chooser)
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        if blackjack.is_standard(env.unwrapped):
            _deal_from_the_model(env.unwrapped, undo)
        undo.enter_context(bypassing_watchers(env))
        undo.enter_context(muting_files(chooser))
        undo.enter_context(quiet(chooser))
        inventory = Inventory(layers)
        undo.callback(inventory.put_back)
        if "arrays" in guards:
            undo.enter_context(frozen_arrays(inventory))
        undo.enter_context(entropy.diverting_globals())
        undo.enter_context(lenient_conversions(inventory.functions))

        # Envs and spaces make their generator on first use.
        for item in inventory.landmarks.values():
            if isinstance(item, gym.Env | gym.Space) and not isinstance(item, gym.Wrapper):
                vars(item).setdefault("_np_random", None)
        inventory.new_slots()
        substitutes = {}
        substitute: Any
        for slot, value in inventory.found.items():
            if slot.label.endswith("._np_random") and slot.get() is None:
                substitute = entropy.generator
            elif _is_iterator(value):
                substitute = _Tripwire(chooser, slot.label)
            else:
                substitute = entropy.stand_in_for(muted(value))
            if substitute is value and "tables" in guards:
                substitute = guard.twin_of(value)
            if substitute is not value:
                substitutes[slot] = substitute
        generators = list(filter(is_real_generator, inventory.landmarks.values()))
        for item in (*entropy.stand_ins, *substitutes.values()):
            inventory.landmarks[id(item)] = item
        yield Sandbox(
            env, chooser, inventory, guards, guard, generators, substitutes, reset_options
        )


def _deal_from_the_model(env: Env, undo: ExitStack) -> None:
    """Blackjack's hands of cards are too many to list. A wrapper that reads them will raise."""
    dealer = blackjack.Dealer(env)
    changes = {"step": dealer.step, "reset": dealer.reset, "player": MISSING, "dealer": MISSING}
    for name, value in changes.items():
        undo.enter_context(patched(env, name, value))


def _is_iterator(value: Any) -> bool:
    """One written in Python keeps its position in attributes, and files are only written to."""
    cls = type(value)
    return hasattr(cls, "__next__") and not cls.__dictoffset__ and not issubclass(cls, io.IOBase)
