"""How people write observations."""

from typing import Any

from pe_gym.model import Model
from pe_gym.sheets import literal

__all__ = ["literal", "position_in"]


def position_in(model: Model, written: Any) -> int:
    return model.interface.position_in(written)
