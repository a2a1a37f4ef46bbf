"""``gym.make``, with errors that say what to do."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from pe_gym.errors import ModelError


def make_env(env_id: str, /, **arguments: Any) -> gym.Env[Any, Any]:
    """The env registered as ``env_id``. An unknown id or a bad argument is a ``ModelError``."""
    try:
        # A retired id warns before it raises, and a map with no start divides by zero.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return gym.make(env_id, **arguments)
    except (gym.error.Error, ImportError, ModelError) as error:
        raise ModelError(f"cannot make {env_id!r}: {error}") from error
    except Exception as error:
        reason = str(error).partition(" was raised from the environment creator")[0]
        advice = f"; check the arguments ({', '.join(arguments)})" if arguments else ""
        raise ModelError(
            f"cannot make {env_id!r}: {type(error).__name__}: {reason}{advice}"
        ) from error
