"""``plot_learning_curves``: how the errors of estimators fall."""

import reprlib

import numpy as np
from matplotlib.axes import Axes

from pe_gym.rendering.digits import heading
from pe_gym.rendering.plots.figures import axes_or_new, finish, legend, line_looks, literal
from pe_gym.sampling import LearningCurves

_MOST_MARKERS = 20


def plot_learning_curves(
    curves: LearningCurves, *, scale: str = "log", ax: Axes | None = None
) -> Axes:
    """Each estimator's RMS error against the episodes it has seen, on "log" or "linear" axes."""
    if not isinstance(curves, LearningCurves):
        raise ValueError(f"cannot plot {reprlib.repr(curves)}; give a result of learning_curves")
    if scale not in ("log", "linear"):
        raise ValueError(f"scale is {scale!r}; it must be 'log' or 'linear'")
    ax = axes_or_new(ax)
    measured = {key: errors for key, errors in curves.errors.items() if np.isfinite(errors).any()}
    every = 1 + len(curves.episodes) // _MOST_MARKERS
    for (key, errors), look in zip(measured.items(), line_looks(), strict=False):
        ax.plot(curves.episodes, errors, label=literal(curves.titles[key]), markevery=every, **look)
    if not measured:
        ax.text(0.5, 0.5, "no exact values to measure against", ha="center", transform=ax.transAxes)
    elif scale == "log":
        ax.set_xscale("log")
        if all((errors > 1e-12).all() for errors in measured.values()):
            ax.set_yscale("log")
    legend(ax)
    first = next(iter(curves.estimates.values()))
    title = heading(first.episodes.name, first.gamma)
    title += f" · mean of {curves.runs:,} runs" * (curves.runs > 1)
    return finish(ax, title, "episodes", "RMS error")
