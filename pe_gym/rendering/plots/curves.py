"""Matplotlib plots of sampled returns and learning. Each returns its axes."""

import reprlib
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pe_gym.arrays import Floats
from pe_gym.exact.forecast.forecasting import forecast_of
from pe_gym.rendering.digits import brief, heading
from pe_gym.rendering.plots.figures import COLOURS, axes_or_new, finish, literal
from pe_gym.sampling import Comparison, Episodes, LearningCurves

_BINS = 50


def plot_returns(
    result: Comparison | Episodes, *, gamma: float | None = None, ax: Axes | None = None
) -> Axes:
    """A histogram of the sampled returns, with their mean and, given a model, the exact mean."""
    if not isinstance(result, Comparison | Episodes):
        raise ValueError(f"cannot plot {reprlib.repr(result)}; give a result of compare or rollout")
    episodes = result.episodes if isinstance(result, Comparison) else result
    gamma = episodes.gamma if gamma is None else gamma
    if gamma is None:
        raise ValueError("returns need a discount, and these episodes have none; give gamma=")
    returns = episodes.returns(gamma)
    ax = axes_or_new(ax)
    counts, _, _ = ax.hist(
        returns, _bin_edges(returns), color="#B8C4D2", edgecolor="white", linewidth=0.5
    )
    mean = float(returns.mean())
    ax.axvline(mean, color=COLOURS[0], linewidth=3, label=f"sampled mean {brief(mean)}")
    if isinstance(result, Comparison) and gamma == episodes.gamma:
        exact: float | None = result.exact
        if np.isfinite(result.interval).all():
            label = "interval, {} to {}".format(*map(brief, result.interval))
            ax.axvspan(*result.interval, color=COLOURS[0], alpha=0.2, linewidth=0, label=label)
    else:
        exact = _exact_mean(episodes, gamma)
    if exact is not None and np.isfinite(exact):
        ax.axvline(exact, color=COLOURS[1], linestyle="--", label=f"exact mean {brief(exact)}")
    if np.max(counts) > 0.9 * len(returns) and np.count_nonzero(counts) > 1:
        ax.set_yscale("log")  # or the rare returns, which decide the mean, could not be seen
        ax.set_ylim(bottom=0.5)
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.legend()
    return finish(
        ax, f"{heading(episodes.name, gamma)} · {len(episodes):,} episodes", "return", "episodes"
    )


def plot_learning_curves(curves: LearningCurves, *, ax: Axes | None = None) -> Axes:
    """Each estimator's RMS error against the number of episodes that it has seen."""
    if not isinstance(curves, LearningCurves):
        raise ValueError(f"cannot plot {reprlib.repr(curves)}; give a result of learning_curves")
    ax = axes_or_new(ax)
    for (method, errors), colour, marker in zip(
        curves.errors.items(), cycle(COLOURS), cycle("os^vDPX*"), strict=False
    ):
        label = literal(curves.estimates[method].estimator.title)
        ax.plot(curves.episodes, errors, color=colour, marker=marker, markersize=4, label=label)
    ax.set_xscale("log")
    if all((errors > 1e-12).all() for errors in curves.errors.values()):
        ax.set_yscale("log")
    ax.legend()
    first = next(iter(curves.estimates.values()))
    return finish(ax, heading(first.episodes.name, first.gamma), "episodes", "RMS error")


def _exact_mean(episodes: Episodes, gamma: float) -> float | None:
    return None if episodes.process is None else forecast_of(episodes.process, gamma).mean


def _bin_edges(returns: Floats) -> list[float]:
    """Whole-number returns get whole-number bins, or the bars would alternate in height."""
    low, high = returns.min(), returns.max()
    if (returns == np.round(returns)).all() and max(-low, high) < 1e12:
        width = 1 + (high - low) // _BINS
        return list(np.arange(low - 0.5, high + width, width))
    if high - low <= 1e-9 * max(-low, high):
        low, high = low - abs(low) / 10, high + abs(high) / 10
    return list(np.linspace(low, high, _BINS))
