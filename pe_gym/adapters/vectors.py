"""The separate envs inside a vector env."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np
from gymnasium import vector
from gymnasium.wrappers import vector as vector_wrappers

from pe_gym.adapters.wrappers import Env, layers_of
from pe_gym.errors import ModelError

_BYSTANDERS = (vector_wrappers.RecordEpisodeStatistics, vector_wrappers.DictInfoToList)


@contextmanager
def copies_in(env: Any) -> Iterator[list[Env]]:
    while type(env) in _BYSTANDERS:
        env = env.env
    if type(env) is vector.SyncVectorEnv:
        yield list(env.envs)
    elif type(env) is vector.AsyncVectorEnv:
        with ExitStack() as cleanup:
            try:
                twins = [cleanup.enter_context(closing(make())) for make in env.env_fns]
            except TypeError as error:  # make_vec in Gymnasium 1.0 spoils its own arguments
                raise ModelError(
                    "the copies of this AsyncVectorEnv cannot be made again in this process; "
                    "pass one copy, or use a SyncVectorEnv"
                ) from error
            _copy_settings(env, twins)
            yield twins
    else:
        raise ModelError(
            f"{type(env).__name__} acts on a whole batch, so it has no model of one episode; "
            "wrap each copy instead, and use a SyncVectorEnv or an AsyncVectorEnv"
        )


def _copy_settings(env: Any, twins: list[Env]) -> None:
    """The real copies are in other processes, and may have drawn their own maps or been edited."""
    names = {
        name
        for layer in layers_of(twins[0])
        for name, value in vars(layer).items()
        if _is_data(value) and not name.startswith("_")
    }
    for name in sorted(names):
        owners = [next((x for x in layers_of(t) if hasattr(x, name)), None) for t in twins]
        if all(owner is not None and name in vars(owner) for owner in owners):
            for owner, value in zip(owners, env.get_attr(name), strict=True):
                setattr(owner, name, value)


def _is_data(value: Any) -> bool:
    """Whether a worker can send it. An empty container may by now hold things that it cannot."""
    if isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        return bool(value) and all(map(_is_data, items))
    return isinstance(value, int | float | str | np.generic | np.ndarray)
