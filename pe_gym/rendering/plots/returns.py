"""``plot_returns``: sampled returns, with their exact distribution over them."""

import reprlib
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.exact.forecast.forecasting import Forecast, forecast_of
from pe_gym.exact.forecast.returns.distribution import ReturnDistribution
from pe_gym.rendering.digits import brief, heading, proven
from pe_gym.rendering.plots.figures import COLOURS, axes_or_new, finish
from pe_gym.results import counted
from pe_gym.sampling import Comparison, Episodes

_BINS = 50
_MOST_OUTCOMES = 200_000
_MOST_BARS, _MOST_TICKS = 40, 12
_UNSEEN_TAIL = 1e-3
"""The axis leaves out this much of each tail of the exact distribution, unless it was sampled."""
_GREY = "#B8C4D2"


def plot_returns(
    result: Comparison | Episodes | Forecast | ReturnDistribution,
    *,
    gamma: float | None = None,
    exact: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The sampled returns and their mean. Given a model, the exact ones are drawn over them.

    ``exact=False`` leaves those out, and so never reads the env's model.
    """
    if isinstance(result, ReturnDistribution):
        ax = axes_or_new(ax)
        _draw_exact_alone(ax, result)
        return finish(ax, "", "return", "chance")
    if isinstance(result, Forecast):
        if gamma not in (None, result.gamma):
            raise ValueError(f"this forecast is for gamma={result.gamma}; make another for {gamma}")
        ax = plot_returns(result.distribution, ax=ax)
        _draw_exact_mean(ax, result)
        ax.legend()
        return finish(ax, heading(result.model.name, result.gamma), "return", "chance")
    if not isinstance(result, Comparison | Episodes):
        raise ValueError(
            f"cannot plot {reprlib.repr(result)}; give a result of compare, rollout or forecast"
        )
    episodes = result.episodes if isinstance(result, Comparison) else result
    gamma = episodes.gamma if gamma is None else gamma
    if gamma is None:
        raise ValueError("returns need a discount, and these episodes have none; give gamma=")
    returns = episodes.returns(gamma)
    forecast = _forecast(result, gamma) if exact else None

    ax = axes_or_new(ax)
    _draw_samples(ax, returns, _distribution(forecast))
    mean = float(returns.mean())
    ax.axvline(mean, color=COLOURS[0], linewidth=3, label=f"sampled mean {brief(mean)}")
    judged = isinstance(result, Comparison) and gamma == episodes.gamma
    if isinstance(result, Comparison) and judged and np.isfinite(result.interval).all():
        label = "interval, {} to {}".format(*map(brief, result.interval))
        ax.axvspan(*result.interval, color=COLOURS[0], alpha=0.2, linewidth=0, label=label)
    if forecast is not None:
        _draw_exact_mean(ax, forecast)
    ax.legend()
    title = f"{heading(episodes.name, gamma)} · {counted(len(episodes), 'episode')}"
    return finish(ax, title, "return", "episodes")


def _forecast(result: Comparison | Episodes, gamma: float) -> Forecast | None:
    if isinstance(result, Comparison):
        own = result.forecast
        return own if gamma == own.gamma else forecast_of(own.process, gamma)
    return None if result.process is None else forecast_of(result.process, gamma)


def _distribution(forecast: Forecast | None) -> ReturnDistribution | None:
    """None where it would be slow, or cannot be found, as with continuous noise."""
    if forecast is not None and len(forecast.process.moves.rewards) <= _MOST_OUTCOMES:
        with suppress(ValueError, ConvergenceError):
            return forecast.distribution
    return None


def _draw_exact_mean(ax: Axes, forecast: Forecast) -> None:
    if np.isfinite(forecast.mean):
        label = f"exact mean {proven(forecast.mean, forecast.error_bound)}"
        ax.axvline(forecast.mean, color=COLOURS[1], linestyle="--", label=label)


def _draw_samples(ax: Axes, returns: Floats, exact: ReturnDistribution | None) -> None:
    span = returns if exact is None else np.append(returns, _likely_returns(exact))
    distinct = _few_values(span)
    if distinct is not None and (exact is None or exact.error <= _spacing(distinct) / 100):
        counts = _at_nearest(distinct, returns, np.ones(len(returns)))
        ax.bar(distinct, counts, 0.5 * _spacing(distinct), color=_GREY, label="sampled")
        _tick_each(ax, distinct)
        if exact is not None:
            chances = _at_nearest(distinct, exact.returns, exact.probabilities)
            ax.plot(distinct, len(returns) * chances, "D", color=COLOURS[1], label="exact")
    else:
        edges = _bin_edges(span, 0.0 if exact is None else exact.error)
        look: Any = {"color": _GREY, "edgecolor": "white", "linewidth": 0.5, "label": "sampled"}
        counts = np.asarray(ax.hist(returns, list(edges), **look)[0])
        if exact is not None:
            expected = len(returns) * _binned(exact, edges)
            ax.stairs(expected, edges, color=COLOURS[1], linewidth=1.6, label="exact")
    if counts.max() > 0.9 * len(returns) and np.count_nonzero(counts) > 1:
        ax.set_yscale("log")  # or the rare returns, which decide the mean, could not be seen
        ax.set_ylim(0.5, 2 * len(returns))
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))


def _draw_exact_alone(ax: Axes, exact: ReturnDistribution) -> None:
    span = _likely_returns(exact)
    if (distinct := _few_values(span)) is not None:
        chances = _at_nearest(distinct, exact.returns, exact.probabilities)
        ax.bar(distinct, chances, 0.5 * _spacing(distinct), color=_GREY)
        _tick_each(ax, distinct)
    else:
        edges = _bin_edges(span, exact.error)
        ax.stairs(_binned(exact, edges), edges, color=_GREY, fill=True)


def _likely_returns(exact: ReturnDistribution) -> Floats:
    if len(exact.returns) <= _MOST_BARS:
        return exact.returns
    low, high = exact.quantile([_UNSEEN_TAIL, 1 - _UNSEEN_TAIL])
    likely: Floats = exact.returns[(low <= exact.returns) & (exact.returns <= high)]
    return likely


def _few_values(returns: Floats) -> Floats | None:
    """The distinct returns, if each can have a bar that is wide enough to see."""
    distinct = np.unique(returns)
    # Sums of the same rewards in another order differ by rounding.
    distinct = distinct[np.diff(distinct, prepend=-np.inf) > 1e-9 * np.abs(distinct).max()]
    few = len(distinct) <= _MOST_BARS and np.ptp(distinct) <= 100 * _spacing(distinct)
    return distinct if few else None


def _spacing(distinct: Floats) -> float:
    return float(np.diff(distinct).min() if len(distinct) > 1 else abs(distinct[0]) / 5 or 1)


def _at_nearest(distinct: Floats, returns: Floats, weights: Floats) -> Floats:
    nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, returns)
    near = np.abs(returns - distinct[nearest]) < _spacing(distinct) / 4
    return np.bincount(nearest[near], weights[near], len(distinct)).astype(np.float64)


def _tick_each(ax: Axes, distinct: Floats) -> None:
    if len(distinct) <= _MOST_TICKS:
        ax.set_xticks(distinct, list(map(brief, distinct)))
    ax.set_xlim(distinct[0] - 0.7 * _spacing(distinct), distinct[-1] + 0.7 * _spacing(distinct))


def _binned(exact: ReturnDistribution, edges: Floats) -> Floats:
    return np.histogram(exact.returns, edges, weights=exact.probabilities)[0].astype(np.float64)


def _bin_edges(returns: Floats, error: float) -> Floats:
    """Whole-number returns get whole-number bins, or the bars would alternate in height."""
    low, high = returns.min(), returns.max()
    if (returns == np.round(returns)).all() and max(-low, high) < 1e12:
        width = 1 + (high - low) // _BINS
        return np.arange(low - 0.5, high + width, width, dtype=np.float64)
    return np.linspace(low - error, high + error, _BINS)
