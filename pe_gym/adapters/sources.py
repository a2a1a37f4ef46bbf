"""Chooses how to read each kind of source."""

from contextlib import closing
from typing import Any

from pe_gym.adapters.details import described, name_of
from pe_gym.adapters.making import make_env
from pe_gym.adapters.tables import trusted_model, with_endings
from pe_gym.adapters.wrappers import changes_nothing, time_limit_of
from pe_gym.errors import ModelError
from pe_gym.model import Model


def as_model(source: Any) -> Model:
    """The model of an env, an env id, a bare table, or a ``Model`` itself."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str) or hasattr(source, "step"):
        return from_env(source)
    return Model(source)


def from_env(env_or_id: Any, **make_kwargs: Any) -> Model:
    """The exact model of an env as wrapped. With an id, ``make_kwargs`` go to ``gym.make``."""
    if isinstance(env_or_id, str):
        with closing(make_env(env_or_id, **make_kwargs)) as env:
            return from_env(env)
    env = env_or_id
    model = trusted_model(env.unwrapped) if changes_nothing(env) else None
    if model is None:
        raise ModelError(f"{name_of(env)} has no table that is known to match its step()")
    limits = (time_limit_of(env), model.time_limit)
    model = model.replace(time_limit=min(filter(None, limits), default=None))
    return with_endings(described(model, env, same_actions=True, same_observations=True))
