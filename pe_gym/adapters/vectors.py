"""The separate envs inside a vector env."""

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

import numpy as np
from gymnasium import vector
from gymnasium.wrappers import vector as vector_wrappers

from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.errors import ModelError

_BYSTANDERS = (vector_wrappers.RecordEpisodeStatistics, vector_wrappers.DictInfoToList)


def copies_in(env: Any) -> AbstractContextManager[Iterator[Env]]:
    """``with copies_in(env) as copies``. Each may be used only until the next is asked for."""
    return closing(_each_copy(env))


def _each_copy(env: Any) -> Generator[Env, None, None]:
    while type(env) in _BYSTANDERS:
        env = env.env
    if type(env) is vector.SyncVectorEnv:
        yield from env.envs
    elif type(env) is vector.AsyncVectorEnv:
        for index in range(env.num_envs):
            with _rebuilt(env, index) as twin:
                yield twin
    else:
        raise ModelError(
            f"{type(env).__name__} acts on a whole batch, so it has no model of one episode; "
            "wrap each copy instead, and use a SyncVectorEnv or an AsyncVectorEnv"
        )


@contextmanager
def _rebuilt(env: Any, index: int) -> Iterator[Env]:
    """The real copy is in another process, and may have drawn its own map or been edited."""
    try:
        twin = env.env_fns[index]()
    except TypeError as error:  # make_vec in Gymnasium 1.0 spoils its own arguments
        raise ModelError(
            "the copies of this AsyncVectorEnv cannot be made again in this process; "
            "pass one copy, or use a SyncVectorEnv"
        ) from error
    with closing(twin), ExitStack() as undo:
        layers = layers_of(twin)
        for depth, layer in enumerate(layers):
            for name, value in list(vars(layer).items()):
                hidden = name.startswith("_") or any(hasattr(x, name) for x in layers[:depth])
                if not hidden and _is_data(value):
                    undo.callback(setattr, layer, name, value)  # it may be the user's own object
                    setattr(layer, name, env.get_attr(name)[index])
        yield twin


def _is_data(value: Any) -> bool:
    """Whether a worker can send it. An empty container may by now hold things that it cannot."""
    if isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        return bool(value) and all(map(_is_data, items))
    return isinstance(value, int | float | str | np.generic | np.ndarray)
