"""An env's state as its author saves it, through ``get_state`` and ``set_state``."""

import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

from pe_gym.adapters.discovery.draws.chooser import Abandoned
from pe_gym.adapters.discovery.patching import MISSING
from pe_gym.adapters.discovery.snapshots.objects import SavedObjects
from pe_gym.adapters.discovery.snapshots.variables import EnvInventory, Variable
from pe_gym.errors import ModelError


class Incomplete(Abandoned):
    """The env has changed in a way that its own ``set_state`` did not undo."""


class Accessors(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    is_checked: bool = False
    """Whether to raise ``Incomplete`` if they leave out anything that changes."""

    @classmethod
    def given(cls, env: Any, get_state: Any, set_state: Any) -> Self:
        """The caller's functions, which may take the unwrapped env first."""
        if not (callable(get_state) and callable(set_state)):
            raise ModelError(
                "get_state= and set_state= go together, and must be functions, as in "
                "get_state=lambda env: env.cell and set_state=lambda env, state: ..."
            )
        return cls(_bound(get_state, env, 0), _bound(set_state, env, 1))

    @classmethod
    def found_on(cls, env: Any) -> Self | None:
        """Envs use these names for other things too, so what they do must be checked."""
        methods: list[Any] = [getattr(env, name, None) for name in ("get_state", "set_state")]
        fitting = all(callable(method) and _takes(method, n) for n, method in enumerate(methods))
        return cls(methods[0], methods[1], is_checked=True) if fitting else None


class ExplicitState:
    """One variable that stands for everything inside the unwrapped env."""

    def __init__(self, accessors: Accessors, env: Any, inventory: EnvInventory) -> None:
        self._accessors, self._inventory = accessors, inventory
        self.variable = Variable("get_state()", env, self._get, self._set)
        self._given: Any = MISSING
        self.exists = False
        """An env that has never been reset may have no state to give."""
        with suppress(Exception):
            state = deepcopy(accessors.get_state())
            accessors.set_state(deepcopy(state))
            self._given = state

    def rewind(self) -> None:
        self.exists = self._given is not MISSING
        if self.exists:
            self._set(deepcopy(self._given))

    def footprint(self) -> Hashable:
        """All that the env holds, to compare after two calls of ``set_state`` with one state."""
        if not self._accessors.is_checked:
            return None
        self._inventory.new_variables()
        values = [variable.get() for variable in self._inventory.found]
        present = [value for value in values if value is not MISSING]
        try:
            return SavedObjects(present, self._inventory.landmarks).keys
        except ModelError:  # it holds what tracing cannot follow either
            return None

    def _get(self) -> Any:
        return _called("get_state", self._accessors.get_state) if self.exists else MISSING

    def _set(self, state: Any) -> None:
        if state is not MISSING:
            _called("set_state", self._accessors.set_state, state)


def _called(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise ModelError(f"{name}() raised {type(error).__name__}: {error}") from error


def _bound(function: Callable[..., Any], env: Any, count: int) -> Callable[..., Any]:
    return function if _takes(function, count) else partial(function, env)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # compiled code need not declare its parameters
        pass
    return True
