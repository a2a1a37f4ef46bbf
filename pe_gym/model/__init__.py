"""A finite MDP as flat, read-only arrays, and the policies that act on it."""

from pe_gym.model.greedy_policy import greedy
from pe_gym.model.layout import Layout
from pe_gym.model.model import Model
from pe_gym.model.observations import native_observation, observation_key
from pe_gym.model.policies import TimedPolicy, action_probabilities

__all__ = [
    "Layout",
    "Model",
    "TimedPolicy",
    "action_probabilities",
    "greedy",
    "native_observation",
    "observation_key",
]
