"""The actions that an env says are legal."""

import math
from collections.abc import Hashable
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from pe_gym.adapters.details import declared
from pe_gym.adapters.discovery.draws.chooser import Abandoned
from pe_gym.adapters.old_gym import original_layers
from pe_gym.adapters.wrappers import Env
from pe_gym.errors import ModelError
from pe_gym.model.numbering import Numbering


class MaskReader:
    """Reads a method ``action_masks()``, as Stable-Baselines3 does, or ``info["action_mask"]``."""

    def __init__(self, env: Env) -> None:
        self._method = declared(original_layers(env), "action_masks")
        self._sizes = _choices_in(env.action_space)
        self._n_actions = math.prod(self._sizes)

    def read(self, info: Any) -> tuple[bool, ...] | None:
        """A flag for each numbered action, in the state that the env is in. None if it has none."""
        mask: Any = None
        if callable(self._method):
            mask = self._method()
        elif isinstance(info, dict):
            mask = info.get("action_mask")
        if mask is None:
            return None
        flags = np.asarray(np.hstack(mask) if isinstance(mask, tuple) else mask, bool).ravel()
        if len(self._sizes) > 1 and len(flags) == sum(self._sizes):  # each part's flags in turn
            parts = np.split(flags, np.cumsum(self._sizes)[:-1])
            flags = reduce(np.logical_and.outer, parts).ravel()
        return tuple(flags.tolist()) if len(flags) == self._n_actions else None


def _choices_in(space: Any) -> list[int]:
    """How many choices each part of an action has."""
    if isinstance(space, spaces.Tuple):
        return [size for part in space.spaces for size in _choices_in(part)]
    if isinstance(space, spaces.MultiBinary):
        return [2] * int(np.prod(space.shape))
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.flat]
    return [len(Numbering.of_actions(space))]


class NoMask(Abandoned):
    """The env gives no mask over its actions."""


class LegalActions:
    """The actions to try, for an env whose ``step()`` raises on the others."""

    def __init__(self) -> None:
        self._masks: dict[Hashable, tuple[bool, ...]] = {}

    def at(self, observation: Hashable, mask: tuple[bool, ...] | None) -> list[int]:
        if mask is None or not any(mask):
            raise NoMask
        if self._masks.setdefault(observation, mask) != mask:
            raise ModelError(
                f"its action mask at observation {observation!r} depends on hidden state, which "
                "a policy cannot see; put the mask in the observation"
            )
        return [action for action, allowed in enumerate(mask) if allowed]
