"""A finite MDP as flat, read-only arrays."""

from pe_gym.model.layout import Layout
from pe_gym.model.model import Model
from pe_gym.model.observations import native_observation, observation_key

__all__ = ["Layout", "Model", "native_observation", "observation_key"]
