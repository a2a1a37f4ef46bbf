"""Matplotlib plots of convergence, sampled returns and learning. Each returns its axes."""

import reprlib
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pe_gym.arrays import Floats
from pe_gym.exact.forecast.forecasting import forecast_of
from pe_gym.exact.problem import checked_method
from pe_gym.limits import checked_count
from pe_gym.progress import Progress
from pe_gym.rendering.digits import brief, heading
from pe_gym.rendering.plots.figures import COLOURS, axes_or_new, finish, literal
from pe_gym.rendering.traces import MAX_SWEEPS, METHODS, Problem, method_name
from pe_gym.sampling import Comparison, Episodes, LearningCurves

_BINS = 50
_MEASURES: dict[str, Literal["-", ":", "--"]] = {
    "true error": "-",
    "largest change Δ": ":",
    "error bound": "--",
}


def plot_convergence(
    source: Any,
    policy: Any,
    *,
    gamma: float,
    methods: Sequence[str] = METHODS,
    orders: Sequence[Any] = ("forward", "backward"),
    tol: float = 1e-6,
    max_sweeps: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """The true error, Δ and the error bound by sweep, for each method and in-place order."""
    max_sweeps = checked_count("max_sweeps", max_sweeps, most=MAX_SWEEPS)
    methods = [methods] if isinstance(methods, str) else methods
    orders = [orders] if isinstance(orders, str) else orders
    runs = [
        (method, order)
        for method in (checked_method(method, METHODS) for method in methods)
        for order in (orders if method == "in_place" else [None])
    ]
    problem = Problem(source, policy, gamma)
    tables = [_measured(problem, *run, tol, max_sweeps) for run in runs]
    ax = axes_or_new(ax)
    handles: list[Line2D] = []
    for run, table, colour in zip(runs, tables, cycle(COLOURS), strict=False):
        name, numbers = method_name(*run), np.arange(1, len(table) + 1)
        # Each run is thinner than the last, so that runs which coincide can all be seen.
        width = max(1.2, 3.2 - len(handles))
        look: dict[str, Any] = {"color": colour, "linewidth": width, "markersize": 2.6 * width}
        look["marker"] = "o" * (len(table) <= 30)
        for (measure, style), column in zip(_MEASURES.items(), table.T, strict=True):
            ax.plot(numbers, column, linestyle=style, label=f"{name}: {measure}", **look)
        handles.append(Line2D([], [], color=colour, linewidth=5, label=name))
    handles += [
        Line2D([], [], color="k", linestyle=style, label=name) for name, style in _MEASURES.items()
    ]
    # Sweeps can end exactly, and a log axis has no place for the zero that results.
    sizes = np.concatenate([table.ravel() for table in tables])
    if sizes.min() > 1e-13 * problem.largest:
        ax.set_yscale("log")
    else:
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(tol * (problem.largest or 1))))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.legend(
        handles=handles, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False
    )
    return finish(ax, problem.title, "sweep", "largest over the states")


def _measured(problem: Problem, method: str, order: Any, tol: float, most: int) -> Floats:
    rows = []
    with Progress("sweeping", most) as progress:
        for sweep in islice(problem.sweeps(method, order, tol=tol), most):
            rows.append((problem.error(sweep.values), sweep.delta, sweep.error_bound))
            progress.update(sweep.number)
    return np.array(rows)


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
