"""The actions that an env says are legal, for an env whose ``step()`` raises on the others."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pe_gym.adapters.details import declared
from pe_gym.adapters.discovery.draws.chooser import Abandoned
from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.errors import ModelError


class NoMask(Abandoned):
    """The env gives no mask over its actions."""


class Masks:
    """Read from ``info["action_mask"]``, or from a method ``action_masks()``."""

    def __init__(self, env: Env, actions: range) -> None:
        self._method, self._actions = declared(layers_of(env), "action_masks"), actions
        self._legal: dict[Hashable, list[int]] = {}

    def note(self, observation: Hashable, info: Any) -> None:
        """Called while the env is in the state that showed ``observation``."""
        mask: Any = info.get("action_mask") if isinstance(info, dict) else None
        if mask is None and callable(self._method):
            mask = self._method()
        if np.shape(mask) != (len(self._actions),) or not any(mask):
            raise NoMask
        legal = [action for action, allowed in zip(self._actions, mask, strict=True) if allowed]
        if self._legal.setdefault(observation, legal) != legal:
            raise ModelError(
                f"its action mask at observation {observation!r} depends on hidden state, which "
                "a policy cannot see; put the mask in the observation"
            )

    def legal_at(self, observation: Hashable) -> list[int]:
        return self._legal[observation]
