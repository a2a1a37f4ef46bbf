"""Routes every source of randomness to the chooser, and notices any that slips past it."""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from pe_gym.adapters.discovery.draws.chooser import Chooser
from pe_gym.adapters.discovery.draws.generators import (
    GeneratorStandIn,
    RandomStandIn,
    RandomStateStandIn,
)
from pe_gym.adapters.discovery.snapshots.slots import patched
from pe_gym.errors import ModelError

_REAL_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_GLOBAL_GENERATORS = (np.random.rand.__self__, random.random.__self__)  # type: ignore[attr-defined]
_ADVICE = "draw from self.np_random instead"


def is_real_generator(value: Any) -> bool:
    return issubclass(type(value), _REAL_GENERATORS) and type(value) is not RandomStandIn


class Entropy:
    """The stand-ins of one discovery."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self.generator = GeneratorStandIn(chooser)
        self.stand_ins = (self.generator, RandomStateStandIn(chooser), RandomStandIn(chooser))
        self._diverted: dict[int, Callable[..., Any]] = {}

    def stand_in_for(self, value: Any) -> Any:
        """What replaces a generator, a list of them or one of its functions. Others stay."""
        for kind, stand_in in zip(_REAL_GENERATORS, self.stand_ins, strict=True):
            # A subclass may draw in its own way; `watching` refuses it if it is used.
            if type(value) is kind:
                return stand_in
            if callable(value) and type(getattr(value, "__self__", None)) is kind:
                return self._divert(value, _method(stand_in, value.__name__))
        if type(value) in (list, tuple, dict) and value:
            items = value.values() if type(value) is dict else value
            if all(type(item) in _REAL_GENERATORS for item in items):
                twins = map(self.stand_in_for, items)
                return type(value)(zip(value, twins, strict=True) if type(value) is dict else twins)
        return self._diverted.get(id(value), value)

    @contextmanager
    def diverting_globals(self) -> Iterator[None]:
        """Other threads, and anything that keeps a patched function, still get the real one."""
        _, legacy, _ = self.stand_ins
        with ExitStack() as patches:

            def patch(owner: Any, name: str, substitute: Callable[..., Any]) -> None:
                real = getattr(owner, name)
                self._diverted[id(real)] = self._divert(real, substitute)
                patches.enter_context(patched(owner, name, self._diverted[id(real)]))

            for module in (np.random, random):
                for name in module.__all__:
                    real = getattr(module, name)
                    if (stand_in := self.stand_in_for(real)) is not real:
                        patches.enter_context(patched(module, name, stand_in))
            for name in ("seed", "sample", "ranf"):
                patch(np.random, name, _method(legacy, name))
            patch(np.random, "default_rng", _unless_seeded(np.random.default_rng, self.generator))
            patch(seeding, "np_random", _unless_seeded(seeding.np_random, (self.generator, -1)))
            patch(os, "urandom", self._refuse_system_entropy)
            patch(random, "_urandom", self._refuse_system_entropy)
            seed = random.Random.seed

            def seed_unless_from_system(generator: Any, a: Any = None, version: int = 2) -> None:
                if a is None:
                    self._refuse_system_entropy()
                seed(generator, a, version)

            patch(random.Random, "seed", seed_unless_from_system)
            yield

    def _divert(self, real: Callable[..., Any], substitute: Callable[..., Any]) -> Any:
        chooser = self._chooser

        def diverted(*arguments: Any, **options: Any) -> Any:
            return (substitute if chooser.active else real)(*arguments, **options)

        return diverted

    def _refuse_system_entropy(self, *_: Any) -> None:
        self._chooser.refuse(
            f"it takes randomness from the system, which is not captured; {_ADVICE}"
        )


@contextmanager
def watching(generators: Iterable[Any]) -> Iterator[None]:
    """Refuses if one of these generators, or a global one, makes a real draw. It is put back."""
    everyone = (*_GLOBAL_GENERATORS, *generators)
    before = [(g, _state(g)) for g in everyone if not isinstance(g, random.SystemRandom)]
    try:
        yield
    finally:
        used = [(g, state) for g, state in before if not _same(_state(g), state)]
        for generator, state in used:
            _set_state(generator, state)
    if used:
        raise ModelError(
            f"it draws from a {type(used[0][0]).__name__} that is not captured; {_ADVICE}"
        )


def _method(stand_in: Any, name: str) -> Callable[..., Any]:
    """Looked up only when called, since looking up an unsupported draw refuses it."""
    return lambda *arguments, **options: getattr(stand_in, name)(*arguments, **options)


def _unless_seeded(real: Callable[[Any], Any], unseeded: Any) -> Callable[..., Any]:
    def make(seed: Any = None) -> Any:
        return unseeded if seed is None or type(seed) is GeneratorStandIn else real(seed)

    return make


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate(state)


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_same(first[name], second[name]) for name in first)
    if isinstance(first, np.ndarray):
        first, second = first.tobytes(), second.tobytes()
    return bool(first == second)
