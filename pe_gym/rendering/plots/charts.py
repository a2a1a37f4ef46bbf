"""The chart of value by state, for models that have no map."""

import reprlib

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pe_gym.arrays import Floats, Ints
from pe_gym.model import Model
from pe_gym.rendering.colours import ColourScale
from pe_gym.rendering.digits import Digits
from pe_gym.rendering.picture import Picture
from pe_gym.rendering.plots.figures import COLOURS, finish, literal, private_figure
from pe_gym.rendering.readings import Readings, acting

_MAX_BARS = 40
_MAX_NUMBERED_BARS = 14
_MAX_POLICY_MARKS = 5000


def value_chart(
    model: Model,
    readings: Readings,
    title: str,
    *,
    q: bool,
    scale: str,
    limits: tuple[float, float] | None,
) -> Picture:
    """Values above, and below them the actions that the policy takes."""
    positions = np.flatnonzero(acting(model))
    values = readings.values[positions]
    span = ColourScale.spanning(values, noise=readings.noise, scale=scale, limits=limits)
    figure = private_figure(4.8 if readings.arrows is None else 5.8)
    if readings.arrows is None:
        ax = foot = figure.add_subplot()
    else:
        ax, foot = figure.subplots(2, sharex=True, height_ratios=[3, 1 + (model.n_actions > 5)])
        _draw_policy(foot, model, positions, readings.arrows[positions])
    if q and readings.q is not None:
        _draw_q(ax, model, positions, readings.q[positions])
    else:
        _draw_values(ax, positions, values, Digits.suiting(values, readings.noise))
    _mark_unbounded(ax, positions, values)
    if span.floor is not None:
        ax.set_yscale("symlog", linthresh=max(span.floor, 1e-100 * max(-span.low, span.high)))
    if limits is not None:
        ax.set_ylim(*limits)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    finish(
        ax,
        "\n".join(filter(None, (title, readings.caption))),
        "",
        "action value" if q else readings.quantity,
    )
    _label_observations(foot, model)
    return Picture(figure)


def _draw_values(ax: Axes, positions: Ints, values: Floats, digits: Digits) -> None:
    finite = np.isfinite(values)
    if len(positions) > _MAX_BARS:
        ax.plot(positions, np.where(finite, values, np.nan), color=COLOURS[0])
        return
    bars = ax.bar(positions[finite], values[finite], color=COLOURS[0], width=0.7)
    if len(positions) <= _MAX_NUMBERED_BARS:
        ax.bar_label(bars, list(map(digits, values[finite])), padding=3)
        ax.margins(y=0.1)


def _draw_q(ax: Axes, model: Model, positions: Ints, q: Floats) -> None:
    marker = "o" if len(positions) <= _MAX_BARS else None
    for action, column in enumerate(np.where(np.isfinite(q), q, np.nan).T):
        label = (
            literal(model.interface.action_name(action))
            if model.n_actions <= len(COLOURS)
            else None
        )
        ax.plot(positions, column, marker=marker, color=COLOURS[action % len(COLOURS)], label=label)


def _mark_unbounded(ax: Axes, positions: Ints, values: Floats) -> None:
    for found, height, marker, label in (
        (values == np.inf, 0.97, "^", "+∞"),
        (values == -np.inf, 0.03, "v", "−∞"),
    ):
        if found.any():
            x, edge = positions[found], ax.get_xaxis_transform()
            ax.plot(
                x, np.full(len(x), height), marker, color="k", ms=9, transform=edge, label=label
            )

    if np.isnan(values).any():
        x, edge = positions[np.isnan(values)], ax.get_xaxis_transform()
        ax.vlines(x, 0, 1, "grey", ":", transform=edge, label="NaN")


def _draw_policy(ax: Axes, model: Model, positions: Ints, chances: Floats) -> None:
    step = 1 + np.count_nonzero(chances) // _MAX_POLICY_MARKS
    rows, actions = np.nonzero(chances[::step])
    area = 70 if len(positions) <= _MAX_BARS else 14
    ax.scatter(positions[::step][rows], actions, area * chances[::step][rows, actions], COLOURS[1])
    ticks = range(
        0, model.n_actions, 1 if model.n_actions <= 8 else 5 * (1 + model.n_actions // 35)
    )
    ax.set_yticks(ticks, [literal(model.interface.action_name(action)[:24]) for action in ticks])
    ax.set_ylim(-0.6, model.n_actions - 0.4)
    finish(ax, "", "", "action")


def _label_observations(ax: Axes, model: Model) -> None:
    seen = model.distinct_observations

    def label(x: float, _: int) -> str:
        text = reprlib.repr(seen[int(x)]) if x == int(x) and 0 <= x < len(seen) else ""
        return literal(text if len(text) <= 24 else f"{text[:23]}…")

    short = len(reprlib.repr(seen[-1])) <= 3
    ax.xaxis.set_major_locator(
        MaxNLocator(16 if short else 7, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    ax.xaxis.set_major_formatter(FuncFormatter(label))
    if len(reprlib.repr(seen[-1])) > 10:
        ax.tick_params("x", labelrotation=30, labelsize=8)
    ax.set_xlabel("state" if isinstance(seen, range) else "observation", fontsize=12)
