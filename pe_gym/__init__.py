"""Exact policy evaluation and planning for Gymnasium environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pe_gym.errors import ConvergenceError, ModelError, PolicyError

if TYPE_CHECKING:
    from pe_gym.adapters import discover, from_env
    from pe_gym.coursework import check
    from pe_gym.exact.evaluation import evaluate
    from pe_gym.exact.forecasting import forecast
    from pe_gym.exact.planning import iterations, solve
    from pe_gym.exact.sweeping import sweeps
    from pe_gym.files import load_model, load_policy, save_model
    from pe_gym.model import Layout, Model, TimedPolicy, greedy
    from pe_gym.rendering import (
        animate,
        plot_convergence,
        plot_learning_curves,
        plot_returns,
        render,
        view,
    )
    from pe_gym.sampling import compare, estimate, learning_curves, rollout

__all__ = [
    "ConvergenceError",
    "Layout",
    "Model",
    "ModelError",
    "PolicyError",
    "TimedPolicy",
    "animate",
    "check",
    "compare",
    "discover",
    "estimate",
    "evaluate",
    "forecast",
    "from_env",
    "greedy",
    "iterations",
    "learning_curves",
    "load_model",
    "load_policy",
    "plot_convergence",
    "plot_learning_curves",
    "plot_returns",
    "render",
    "rollout",
    "save_model",
    "solve",
    "sweeps",
    "view",
]

# Each name loads on first use, so that a short command pays only for what it runs.
_HOMES = {
    "adapters": ("discover", "from_env"),
    "coursework": ("check",),
    "exact.evaluation": ("evaluate",),
    "exact.forecasting": ("forecast",),
    "exact.planning": ("iterations", "solve"),
    "exact.sweeping": ("sweeps",),
    "files": ("load_model", "load_policy", "save_model"),
    "model": ("Layout", "Model", "TimedPolicy", "greedy"),
    "rendering": (
        "animate",
        "plot_convergence",
        "plot_learning_curves",
        "plot_returns",
        "render",
        "view",
    ),
    "sampling": ("compare", "estimate", "learning_curves", "rollout"),
}

import_module("pe_gym.envs")  # registers the pe_gym/ ids


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"pe_gym.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'pe_gym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
