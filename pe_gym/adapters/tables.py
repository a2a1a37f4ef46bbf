"""Models of envs whose ``step()`` is known to follow a table."""

from typing import Any

import numpy as np

from pe_gym.adapters import toy_text
from pe_gym.adapters.details import name_of
from pe_gym.errors import ModelError
from pe_gym.model import Model


def trusted_model(env: Any) -> Model | None:
    """The model of an unwrapped env, if it can be read without running the env."""
    if toy_text.follows_its_table(env):
        return _toy_text_model(env)
    own = getattr(env, "model", None)
    methods = (env.step, env.reset)
    if isinstance(own, Model) and all(_follows_model(method) for method in methods):
        return own
    return None


def with_endings(model: Model) -> Model:
    """Makes terminal the states that episodes reach only by ending."""
    outcomes = model.outcomes
    entered = np.zeros(model.n_states, bool)
    entered[outcomes.successors[outcomes.done]] = True
    if model.start is None or not (entered & ~model.terminal).any():
        return model
    acting = model.reachable()
    used = np.repeat(acting, np.diff(outcomes.offsets[:: model.n_actions]))
    entered[:] = False
    entered[outcomes.successors[outcomes.done & used]] = True
    return model.with_terminal(entered & ~acting)


def _follows_model(method: Any) -> bool:
    # functools.wraps copies a function's attributes to its replacement.
    return getattr(method, "follows_model", False) and not hasattr(method, "__wrapped__")


def _toy_text_model(env: Any) -> Model:
    if np.isnan(env.initial_state_distrib).any():
        raise ModelError(f"{name_of(env)} has no start; mark at least one cell of its map with S")
    try:
        model = Model(env.P, start=env.initial_state_distrib)
    except ModelError as error:
        raise ModelError(f"{name_of(env)}: {error}; check the env's arguments") from error
    return model.replace(observation_space=env.observation_space)
