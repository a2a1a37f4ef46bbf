"""The model that a comparison puts to the test."""

from typing import Any

import numpy as np
from gymnasium import spaces

from pe_gym.adapters import as_model
from pe_gym.adapters.wrappers import tightest
from pe_gym.errors import ModelError
from pe_gym.model import Model
from pe_gym.sampling.play.actors import Positions
from pe_gym.sampling.play.rollouts import limit_of, spaces_of


def claimed_model(world: Any, model: Any) -> Model:
    return _own_model(world) if model is None else _fitted(as_model(model), world)


def _own_model(world: Any) -> Model:
    try:
        return as_model(world)
    except ModelError as error:
        raise ModelError(f"{error}. To test a table of your own against it, pass model=") from error


def _fitted(claim: Model, world: Any) -> Model:
    """The user's model, with what a bare table lacks filled in from the env."""
    if isinstance(world, Model):
        seen, n_actions, first_action = world.observation_space, world.n_actions, world.first_action
    else:
        seen, actions = spaces_of(world)
        n_actions, first_action = int(actions.n), int(actions.start)
    if claim.n_actions != n_actions:
        raise ModelError(f"the model has {claim.n_actions} actions, but the env has {n_actions}")
    if isinstance(claim.observations, range) and not isinstance(seen, spaces.Discrete | None):
        raise ModelError(
            f"the model's states are numbers, but the env's observations are {seen}; "
            "say what each state shows with model.replace(observations=[...])"
        )
    try:
        own = as_model(world)
    except ModelError:
        claim.required_start("this env's own start cannot be read, so the comparison")
        limit = tightest(claim.time_limit, limit_of(world))
        return claim.replace(first_action=first_action, time_limit=limit)

    details: dict[str, Any] = {"action_names": claim.action_names or own.action_names}
    if claim.layout is None and claim.distinct_observations == own.distinct_observations:
        details["layout"] = own.layout
    if claim.start is None and claim.states_are_observations:
        positions, start = Positions(claim.distinct_observations), own.required_start("the env")
        states = np.flatnonzero(start)
        places = [positions[own.observations[state]] for state in states.tolist()]
        if positions.others:
            raise ModelError(f"the env can start at {positions.others[0]!r}, which the model lacks")
        details["start"] = np.bincount(places, start[states], claim.n_states)
    limit = tightest(claim.time_limit, own.time_limit)
    return claim.replace(first_action=first_action, time_limit=limit, **details)
