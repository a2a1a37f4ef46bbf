"""``plot_convergence``: how the error of sweeps falls."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pe_gym.arrays import Floats
from pe_gym.exact.problem import checked_method
from pe_gym.limits import checked_count
from pe_gym.progress import Progress
from pe_gym.rendering.plots.figures import COLOURS, axes_or_new, finish
from pe_gym.rendering.traces import MAX_SWEEPS, METHODS, Problem, method_name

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
