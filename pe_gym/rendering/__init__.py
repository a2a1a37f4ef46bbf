"""Pictures, plots and terminal text. Importing this package loads no drawing library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pe_gym.rendering.animation import animate
    from pe_gym.rendering.overlay import render
    from pe_gym.rendering.plots import plot_convergence, plot_learning_curves, plot_returns
    from pe_gym.rendering.results import save_image
    from pe_gym.rendering.viewer.window import view

__all__ = [
    "animate",
    "plot_convergence",
    "plot_learning_curves",
    "plot_returns",
    "render",
    "save_image",
    "view",
]

_HOMES = {
    "animate": "animation",
    "render": "overlay",
    "save_image": "results",
    "view": "viewer.window",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'plots')}"), name)
