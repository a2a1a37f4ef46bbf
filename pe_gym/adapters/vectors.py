"""The separate envs inside a vector env."""

import dataclasses
import re
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import vector
from gymnasium.wrappers import vector as vector_wrappers

from pe_gym.adapters.stable_baselines import VecEnvAdapter, is_vec_env
from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.errors import ModelError

_BYSTANDERS = (vector_wrappers.RecordEpisodeStatistics, vector_wrappers.DictInfoToList)
_VEC_BYSTANDERS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")
_AS_REGISTERED = re.compile(
    r"(?:<(?:Monitor|RecordEpisodeStatistics|TimeLimit|OrderEnforcing|PassiveEnvChecker))*"
    r"<\w+<([^<>]+)>+"
)
"""How an env prints if it has only the wrappers that ``make_vec_env`` adds."""


def autoreset_mode_of(env: Any) -> str:
    """``"NextStep"``, ``"SameStep"`` or ``"Disabled"``."""
    # Before Gymnasium 1.4, all vector envs of one class of env write to the same `metadata`.
    mode = getattr(env.unwrapped, "autoreset_mode", None)
    mode = mode or env.metadata.get("autoreset_mode", "NextStep")
    return str(getattr(mode, "value", mode))


def copies_in(env: Any) -> AbstractContextManager[Iterator[Env]]:
    """``with copies_in(env) as copies``. Each may be used only until the next is asked for."""
    return closing(_each_copy(env))


def _each_copy(env: Any) -> Generator[Env, None, None]:
    while type(env) in _BYSTANDERS:
        env = env.env
    if type(env) is VecEnvAdapter:
        env = env.original
        while type(env).__name__ in _VEC_BYSTANDERS:
            env = env.venv
    if type(env) is vector.SyncVectorEnv or is_vec_env(env, "DummyVecEnv"):
        yield from env.envs
    elif type(env) is vector.AsyncVectorEnv or is_vec_env(env, "SubprocVecEnv"):
        for index in range(env.num_envs):
            twin = _made_again(env, index)
            with closing(twin), _given_data(twin, env, index):
                yield twin
    else:
        raise ModelError(
            f"{type(env).__name__} acts on a whole batch, so it has no model of one episode; "
            "wrap each copy instead, or pass the env inside it"
        )


def _made_again(env: Any, index: int) -> Any:
    """A twin of a copy that is in another process."""
    refusal = ModelError(
        f"the copies of this {type(env).__name__} cannot be made again in this process; pass "
        f"one copy, or use a {'DummyVecEnv' if is_vec_env(env) else 'SyncVectorEnv'}"
    )
    if is_vec_env(env):
        # It keeps no constructors. A worker dies on what it cannot send, so ask for text first.
        printed = _AS_REGISTERED.fullmatch(env.env_method("__str__", indices=index)[0])
        if not (printed and printed[1] in gym.registry):
            raise refusal
        [spec] = env.get_attr("spec", index)
        return gym.make(dataclasses.replace(spec, additional_wrappers=()))
    try:
        return env.env_fns[index]()
    except TypeError as error:  # make_vec in Gymnasium 1.0 spoils its own arguments
        raise refusal from error


@contextmanager
def _given_data(twin: Env, env: Any, index: int) -> Iterator[None]:
    """The real copy may have drawn its own map, or been edited through ``set_attr``."""
    with ExitStack() as undo:
        layers = layers_of(twin)
        for depth, layer in enumerate(layers):
            for name, value in list(vars(layer).items()):
                covered = any(hasattr(outer, name) for outer in layers[:depth])
                if not covered and name != "_saved_kwargs" and _is_data(value):
                    undo.callback(setattr, layer, name, value)  # it may be the user's own object
                    setattr(layer, name, env.get_attr(name)[index])
        yield


def _is_data(value: Any) -> bool:
    """Whether a worker can send it. An empty container may by now hold things that it cannot."""
    if isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        return bool(value) and all(map(_is_data, items))
    return isinstance(value, int | float | str | np.generic | np.ndarray)
