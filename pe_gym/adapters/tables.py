"""An env's own table: when it is known to be the truth, and whether it proves to be."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from pe_gym.adapters import blackjack, sepsis, toy_text
from pe_gym.adapters.details import declared, name_of
from pe_gym.adapters.old_gym import converted_space
from pe_gym.adapters.wrappers import Env, author_of, layers_of
from pe_gym.errors import ModelError
from pe_gym.model import Model


def trusted_model(env: Any) -> Model | None:
    """The model of an unwrapped env, if it can be read without running the env."""
    if toy_text.follows_its_table(env):
        return _toy_text_model(env)
    if blackjack.is_standard(env):
        return blackjack.blackjack_model(env)
    if sepsis.is_standard(env):
        return sepsis.sepsis_model(env)
    if isinstance(getattr(env, "model", None), Model) and _follows_its_model(env):
        own: Model = env.model
        masks_are_offers = author_of(env, "action_mask") == author_of(env, "step")
        return own if masks_are_offers else _with_masks(own, env)
    if author_of(env, "step") == "gymnasium.core.Env" and hasattr(env, "P"):
        # With no step() of its own, the table is all there is.
        return Model(env.P, start=getattr(env, "initial_state_distrib", None))
    return None


def claimed_table(env: Env) -> Model | None:
    """The ``P`` of an env or its wrappers, if it is a table over the env's own spaces."""
    table = declared(layers_of(env), "P")
    sizes = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if table is None or not all(isinstance(s, Discrete) and s.start == 0 for s in sizes):
        return None
    try:
        model = Model(table)
    except ModelError:  # the name is used for other things, and step() may not need it
        return None
    return model if sizes == [Discrete(model.n_states), Discrete(model.n_actions)] else None


def agrees(table: Model, found: Model) -> bool:
    """Whether the table is what ``step()`` does, in every state that an episode can act in."""
    if not found.interface.states_are_observations or found.observation_space is None:
        return False
    if found.clock is not None or found.reward_variances is not None:
        return False
    for state in np.flatnonzero(found.reachable()).tolist():
        for action in range(table.n_actions):
            claimed, real = (
                {outcome[1:]: outcome[0] for outcome in model.outcomes_of(state, action)}
                for model in (table, found)
            )
            if claimed.keys() != real.keys() or any(
                not math.isclose(claimed[key], real[key], rel_tol=1e-12, abs_tol=1e-15)
                for key in real
            ):
                return False
    return True


def with_endings(model: Model) -> Model:
    """Makes terminal the states that episodes reach only by ending."""
    if model.clock is not None or model.reward_variances is not None:
        return model  # these go by outcome, so its outcomes must stay as they are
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


def _follows_its_model(env: Any) -> bool:
    """Whether the env runs ``TableEnv``'s own ``step`` and ``reset``, and the helpers they call."""
    if not all(getattr(method, "follows_model", False) for method in (env.step, env.reset)):
        return False
    base = [cls for cls in type(env).__mro__ if "step" in vars(cls) and cls is not gym.Env][-1]
    private = [name for name in vars(base) if name.startswith("_") and not name.endswith("__")]
    return all(
        name not in vars(env) and getattr(type(env), name) is getattr(base, name, None)
        for name in ("step", "reset", "initial_state_distrib", *private)
    )


def _toy_text_model(env: Any) -> Model:
    if np.isnan(env.initial_state_distrib).any():
        raise ModelError(f"{name_of(env)} has no start; mark at least one cell of its map with S")
    try:
        model = Model(env.P, start=env.initial_state_distrib)
    except ModelError as error:
        raise ModelError(f"{name_of(env)}: {error}; check the env's arguments") from error
    model = model.replace(observation_space=converted_space(env.observation_space))
    has_masks = toy_text.family_of(env) == toy_text.TAXI and hasattr(env, "action_mask")
    return _with_masks(model, env) if has_masks else model


def _with_masks(model: Model, env: Any) -> Model:
    """For an env whose ``info["action_mask"]`` is ``action_mask(state)``."""
    return model.replace(action_masks=[env.action_mask(state) for state in range(model.n_states)])
