"""ICU-Sepsis, from its own arrays. Discovery would replay each of its 1.5 million outcomes."""

from typing import Any

import numpy as np

from pe_gym.adapters.wrappers import Env, author_of
from pe_gym.model import Model

_ENV = "icu_sepsis.envs.sepsis.ICUSepsisEnv"
_FLATTENER = "icu_sepsis.wrappers.two_d_actions.FlattenActionWrapper"
_METHODS = (
    *("reset", "step", "_get_obs", "_get_action_idx", "_take_action", "_make_state_transition"),
    *("_is_terminal_state", "_is_admissible_action"),
)


def is_standard(env: Env) -> bool:
    """Whether the env runs the package's own code, and moves by its arrays on every action."""
    is_own = all(author_of(env, method) == _ENV for method in _METHODS)
    return is_own and getattr(env, "_inadmissible_action_strategy", None) == "mean"


def numbers_actions(layer: Env) -> bool:
    """Whether this is the package's wrapper, which numbers actions in the model's order."""
    authors = [author_of(layer, method) for method in ("action", "step", "reset")]
    return authors == [_FLATTENER, "gymnasium.core.ActionWrapper", "gymnasium.core.Wrapper"]


def sepsis_model(env: Any) -> Model:
    chances, rewards = env.dynamics["tx_mat"], env.dynamics["r_mat"]
    ends = np.array([env._is_terminal_state(state) for state in range(len(chances))])
    states, actions, successors = entries = np.nonzero(chances)
    model = Model.from_outcomes(
        chances.shape[:2],
        states=states,
        actions=actions,
        probabilities=chances[entries],
        successors=successors,
        rewards=rewards[entries],
        done=ends[successors],
        start=env.dynamics["d_0"],
    )
    return model.with_terminal(ends).replace(
        observation_space=env.observation_space, action_space=env.action_space
    )
