"""Policy, map, model and result files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pe_gym.files.maps import load_map
    from pe_gym.files.models import load_model, save_model
    from pe_gym.files.policies import load_policy
    from pe_gym.files.results import save_result

__all__ = ["load_map", "load_model", "load_policy", "save_model", "save_result"]

_HOMES = {"load_map": "maps", "load_policy": "policies", "save_result": "results"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'models')}"), name)
