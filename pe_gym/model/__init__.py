"""A finite MDP as flat, read-only arrays."""

from pe_gym.model.clock import Clock
from pe_gym.model.interface import Interface
from pe_gym.model.layout import Layout
from pe_gym.model.model import Model
from pe_gym.model.numbering import Numbering
from pe_gym.model.observations import native_observation, observation_key
from pe_gym.model.poses import Poses

__all__ = [
    "Clock",
    "Interface",
    "Layout",
    "Model",
    "Numbering",
    "Poses",
    "native_observation",
    "observation_key",
]
