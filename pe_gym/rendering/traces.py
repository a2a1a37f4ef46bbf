"""Runs of sweeps beside the exact answer, for animations, plots and the viewer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pe_gym.adapters import as_model
from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.exact.evaluation import evaluate
from pe_gym.exact.policies import policy_for
from pe_gym.exact.result import Evaluation
from pe_gym.exact.sweeping import Sweep, sweeps
from pe_gym.rendering.digits import heading
from pe_gym.rendering.readings import Readings, readings_of

MAX_SWEEPS = 1_000_000
METHODS = ("two_array", "in_place")


class Problem:
    """A model, a policy and a γ, with the values that sweeps should reach."""

    def __init__(self, source: Any, policy: Any, gamma: float) -> None:
        self.model = model = as_model(source)
        self.probabilities = policy_for(model, policy, gamma).stationary()
        self.exact = evaluate(model, self.probabilities, gamma=gamma)
        self.gamma = self.exact.gamma
        self.title = heading(model.name, self.gamma)
        self.readings = readings_of(model, self.exact)
        self.largest = self.error(np.zeros(model.n_states))

    def sweeps(self, method: str, order: Any = None, **options: Any) -> Iterator[Sweep]:
        """Sweeps that could never converge are worth seeing too, so they just end."""
        order = order if method == "in_place" else None
        policy = self.probabilities
        with suppress(ConvergenceError):
            yield from sweeps(
                self.model, policy, gamma=self.gamma, method=method, order=order, **options
            )

    def error(self, values: Floats) -> float:
        """The largest distance from the exact values that are finite."""
        finite = np.isfinite(self.exact.values)
        return float(np.abs(values[finite] - self.exact.values[finite]).max(initial=0))

    def is_close(self, values: Floats, tol: float) -> bool:
        return self.error(values) <= max(tol * self.largest, self.exact.error_bound)

    def at(self, values: Floats) -> Evaluation:
        """Action values and backups as they follow from ``values``, not from the exact ones."""
        return replace(self.exact, values=values)

    def readings_at(self, values: Floats, *, with_q: bool = False) -> Readings:
        interim = self.at(values)
        q = interim.observation_q if with_q else None
        return replace(self.readings, values=interim.observation_values, q=q)


def method_name(method: str, order: Any = None) -> str:
    name = method.replace("two_", "two-").replace("_", " ")
    if method != "in_place":
        return name
    return (
        f"{name}, {order or 'forward'}" if isinstance(order, str | None) else f"{name}, own order"
    )
