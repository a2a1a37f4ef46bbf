"""Gymnasium envs from ids and from other libraries' envs, with errors that say what to do."""

import os
import reprlib
import sys
import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from pe_gym.adapters.old_gym import modernised
from pe_gym.adapters.stable_baselines import VecEnvAdapter, is_vec_env
from pe_gym.errors import ModelError


def is_env(thing: Any) -> bool:
    """Whether ``as_gymnasium`` takes it."""
    return not isinstance(thing, type) and hasattr(thing, "step") and hasattr(thing, "reset")


def as_gymnasium(env: Any) -> Any:
    """A ``gymnasium.Env`` or ``VectorEnv`` that steps ``env``. If it is one, it is ``env`` itself.

    This takes ``gym``'s envs with either step API, any other object with their methods and spaces,
    and Stable-Baselines3's ``VecEnv``.
    """
    if isinstance(env, gym.vector.VectorEnv):
        return env
    if is_vec_env(env):
        return VecEnvAdapter(env)
    if not is_env(env):
        raise ModelError(
            f"the env is {reprlib.repr(env)}; it must be an env id or an instance of "
            "gymnasium.Env. For a table alone, use Model(P, start=...)"
        )
    return modernised(env)


def make_env(env_id: str, /, **arguments: Any) -> gym.Env[Any, Any]:
    """The env registered as ``env_id``. An unknown id or a bad argument is a ``ModelError``."""
    try:
        # A retired id warns before it raises, and a map with no start divides by zero.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _made(env_id, arguments)
    except (gym.error.Error, ImportError, ModelError) as error:
        advice = " For a file, pass load_model(path)" * os.path.isfile(env_id)
        raise ModelError(f"cannot make {env_id!r}: {error}{advice}") from error
    except Exception as error:
        reason = str(error).partition(" was raised from the environment creator")[0]
        advice = f"; check the arguments ({', '.join(arguments)})" if arguments else ""
        raise ModelError(
            f"cannot make {env_id!r}: {type(error).__name__}: {reason}{advice}"
        ) from error


def _made(env_id: str, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        return modernised(gym.make(env_id, **arguments))
    except gym.error.UnregisteredEnv:
        old = sys.modules.get("gym")  # which a package of old envs has imported, to register them
        if old is None or env_id.rpartition(":")[2] not in _ids_in(old.envs.registry):
            raise
        return modernised(old.make(env_id, **arguments))


def _ids_in(registry: Any) -> Any:
    return registry if isinstance(registry, dict) else registry.env_specs
