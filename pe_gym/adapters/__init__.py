"""From an env to its Model: by its table where that is the truth, else by its ``step()``."""

from pe_gym.adapters.making import as_gymnasium, is_env, make_env
from pe_gym.adapters.sources import as_model, discover, from_env, known_model
from pe_gym.adapters.wrappers import time_limit_of

__all__ = [
    "as_gymnasium",
    "as_model",
    "discover",
    "from_env",
    "is_env",
    "known_model",
    "make_env",
    "time_limit_of",
]
