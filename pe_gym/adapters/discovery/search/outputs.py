"""What ``reset()`` or ``step()`` returned, in plain and checked form."""

import math
import reprlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from pe_gym.adapters.discovery.search.graph import End
from pe_gym.adapters.discovery.snapshots.shadows import is_shadow
from pe_gym.errors import ModelError
from pe_gym.model import observation_key


def interpreted(output: Any, *, is_reset: bool) -> tuple[Hashable, float, End]:
    """The observation as a key, the reward, and how the step ended."""
    observation = observation_key(well_formed(output, is_reset=is_reset)[0])
    hash(observation)  # which reads any shadow in it, and refuses any continuous draw
    if is_reset:
        return observation, 0.0, End.GOES_ON
    _, reward, terminated, truncated, _ = output
    end = End.TERMINATED if terminated else End.TRUNCATED if truncated else End.GOES_ON
    return observation, as_reward(reward), end


def well_formed(output: Any, *, is_reset: bool) -> Any:
    if isinstance(output, tuple | list) and len(output) == (2 if is_reset else 5):
        return output
    form = "observation, info" if is_reset else "observation, reward, terminated, truncated, info"
    raise ModelError(f"the env returned {reprlib.repr(output)}; Gymnasium expects ({form})")


def as_reward(reward: Any) -> float:
    if is_shadow(reward) or isinstance(reward, np.ndarray | list | tuple):
        if np.size(reward) != 1:
            raise ModelError(
                f"the reward is a vector of {np.size(reward)} numbers; wrap the env so that it "
                "pays one number, for example with MO-Gymnasium's LinearReward"
            )
        reward = np.asarray(reward).item()
    if reward is None or not math.isfinite(reward):
        raise ModelError(f"the reward is {reward}; rewards must be finite numbers")
    return float(reward)
