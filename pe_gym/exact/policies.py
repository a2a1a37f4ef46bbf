"""The forms of policy that need more than the model to be read."""

from importlib import import_module
from typing import Any

import numpy as np

from pe_gym.arrays import Ints
from pe_gym.errors import PolicyError
from pe_gym.model import Model
from pe_gym.policy import TimedPolicy, action_probabilities
from pe_gym.policy.forms import keyed_by
from pe_gym.results import Result


def resolve_policy(model: Model, policy: Any, gamma: float) -> Any:
    """Turns ``"optimal"``, or the result of ``solve``, into its policy. Others pass through."""
    if isinstance(policy, str) and policy == "optimal":
        # Planning evaluates policies, so it cannot be imported at the top.
        policy = import_module("pe_gym.exact.planning").solve(model, gamma=gamma)
    return getattr(policy, "policy", policy) if isinstance(policy, Result) else policy


def timed_actions(model: Model, policy: TimedPolicy) -> Ints:
    """``(H, S)``: the index of the action that each state takes at each step."""
    actions = np.asarray(policy.actions)
    if (
        actions.ndim != 2
        or actions.dtype.kind not in "iu"
        or actions.shape[1] != len(policy.observations)
    ):
        raise PolicyError(
            f"the timed policy's actions have shape {actions.shape} and type {actions.dtype}; "
            f"they must be whole numbers, (steps, {len(policy.observations)})"
        )
    columns = model.observation_index
    if policy.observations != model.distinct_observations:
        position = {key: column for column, key in enumerate(policy.observations)}
        columns = np.array([position.get(key, -1) for key in model.observations])
        unanswered = (columns < 0) & ~model.terminal
        if unanswered.any():
            missing = model.observations[int(unanswered.argmax())]
            raise PolicyError(f"the timed policy has no action for observation {missing!r}")
    chosen: Ints = actions[:, columns]
    if model.first_action:
        chosen = chosen.astype(np.int32) - model.first_action
    chosen[:, model.terminal] = model.available[model.terminal].argmax(axis=1)
    states = np.arange(model.n_states)
    for step, row in enumerate(chosen):
        known = row.min() >= 0 and row.max() < model.n_actions
        if not (known and (model.offers_every_action or model.available[states, row].all())):
            try:
                action_probabilities(model, policy[step])
            except PolicyError as error:
                raise PolicyError(f"at step {step}, {error}") from error
    return chosen


def playable_policy(model: Model, actions: Ints) -> Any:
    """Action indices by state, ``(S,)`` or ``(H, S)``, as the env's actions by observation."""
    if not model.states_are_observations:
        by_observation = np.zeros(
            (*actions.shape[:-1], len(model.distinct_observations)), actions.dtype
        )
        acting = ~model.terminal
        by_observation[..., model.observation_index[acting]] = actions[..., acting]
        actions = by_observation
    if model.first_action:
        actions = actions.astype(np.int64) + model.first_action
    if actions.ndim == 2:
        return TimedPolicy(actions, model.distinct_observations)
    return keyed_by(model.distinct_observations, actions)
