"""What a picture shows for each observation, taken from a result or from plain numbers."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Mask
from pe_gym.exact.forecast.forecasting import Forecast
from pe_gym.exact.result import Evaluation
from pe_gym.exact.solution import Solution
from pe_gym.learning import Learning, Study
from pe_gym.model import Model
from pe_gym.rendering.digits import brief, heading
from pe_gym.results import rounded_up
from pe_gym.sampling import Estimate


@dataclass(frozen=True, eq=False)
class Readings:
    """Each array has a row for each of ``model.distinct_observations``."""

    values: Floats
    q: Floats | None = None
    arrows: Floats | None = None
    """The chance of each action."""
    noise: float = 0.0
    """Magnitudes up to this are the solver's rounding."""
    caption: str = ""
    quantity: str = "value"


def acting(model: Model) -> Mask:
    """The observations at which an episode can act. Only these carry a value and arrows."""
    return model.interface.anywhere(model.interface.reached)


def offered_actions(model: Model) -> Mask:
    return model.interface.anywhere(model.available)


def readings_of(model: Model, shown: Any, *, with_q: bool = True) -> Readings:
    if isinstance(shown, Evaluation):
        return _of_evaluation(model, shown, with_q)
    if isinstance(shown, Forecast):
        visits = _of_numbers(model, shown.observation_visits).values
        return Readings(visits, caption="expected visits in an episode", quantity="visits")
    if isinstance(shown, Estimate):
        return _of_estimate(model, shown)
    if isinstance(shown, Learning | Study):
        return _of_learning(model, shown.best if isinstance(shown, Study) else shown)
    if isinstance(shown, Mapping):
        return _of_numbers(model, _listed(model, shown))
    values = getattr(shown, "values", shown)
    return _of_numbers(model, values)


def _of_evaluation(model: Model, result: Evaluation, with_q: bool) -> Readings:
    values = result.observation_values
    if len(values) != len(model.distinct_observations):
        raise ValueError(
            f"the result has values for {len(values):,} observations and the env has "
            f"{len(model.distinct_observations):,}; pass the env that the result came from"
        )
    ours, theirs = model.layout, result.model.layout
    if (
        ours
        and theirs
        and ours.tiles.shape == theirs.tiles.shape
        and (ours.tiles != theirs.tiles).any()
    ):
        raise ValueError("the result belongs to another map; pass the env that it came from")
    arrows, facts = result.observation_probabilities, [heading(None, result.gamma)]
    if isinstance(result, Solution):
        # An action counts as tied only if it is optimal in every state behind the observation.
        tied = model.interface.everywhere(_worth_showing(result)) & offered_actions(model)
        arrows = (tied | (arrows > 0)).astype(np.float64)
        facts.insert(0, "optimal values")
    if result.horizon is not None:
        facts.append(f"{result.horizon:,} steps to go")
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    # A loose bound, as after the textbook's stop, is no reason to hide what was computed.
    noise = min(result.error_bound, 1e-8 * max(largest, model.largest_reward))
    if result.start_value is not None:
        facts.append(f"start value {_above_noise(result.start_value, noise)}")
    if result.error_bound > 1e-5 * max(largest, model.largest_reward):
        facts.append(f"error up to {rounded_up(result.error_bound)}")
    q = result.observation_q if with_q else None
    return Readings(values, q, arrows, noise, " · ".join(facts))


def _worth_showing(result: Solution) -> Mask:
    """At γ = 1 standing still for nothing ties with the best, yet never collects the value."""
    if result.gamma < 1 or result.horizon is not None:
        return result.optimal_actions
    outcomes = result.model.outcomes
    rows = np.repeat(np.arange(len(outcomes.offsets) - 1), np.diff(outcomes.offsets))
    leaving = (outcomes.successors != rows // outcomes.n_actions) | (outcomes.done != 0)
    useful = np.repeat(result.values <= result.error_bound, outcomes.n_actions)
    useful[rows[leaving]] = True
    return result.optimal_actions & useful.reshape(-1, outcomes.n_actions)


def _of_estimate(model: Model, estimate: Estimate) -> Readings:
    values = estimate.values[: len(model.distinct_observations)]
    if estimate.observations != model.distinct_observations:  # they are in the order seen
        values = _listed(model, dict(zip(estimate.observations, estimate.values, strict=True)))
    caption = (
        f"{heading(estimate.estimator.title, estimate.gamma)} · {len(estimate.episodes):,} episodes"
    )
    return replace(_of_numbers(model, values), caption=caption)


def _of_learning(model: Model, learned: Learning) -> Readings:
    """The first run's own estimates, and its greedy actions."""
    readings = _of_numbers(model, learned.q[0])
    if learned.critic is not None:
        readings = replace(readings, values=learned.critic[0], q=None)
    facts = (
        heading(learned.title, learned.gamma),
        f"{learned.checkpoints[-1]:,} episodes",
        f"policy worth {brief(learned.greedy_values[0, -1])}",
    )
    return replace(readings, caption=" · ".join(facts), quantity="learned value")


def _above_noise(value: float, noise: float) -> str:
    if 0 < abs(value) <= noise:
        return "≈ 0"
    return brief(value, 1 + sum(abs(value) >= noise * 10**figures for figures in (2, 3, 4)))


def _listed(model: Model, table: Mapping[Any, Any]) -> Floats:
    rows = _as_floats(list(table.values()))
    listed = np.full((len(model.distinct_observations), *rows.shape[1:]), np.nan)
    listed[[model.interface.position_of(observation) for observation in table]] = rows
    return listed


def _of_numbers(model: Model, given: Any) -> Readings:
    numbers, count = _as_floats(given), len(model.distinct_observations)
    layout = model.layout
    if layout is not None and (1, *numbers.shape) == layout.cells.shape:
        on_grid, placed = numbers[None], layout.cells >= 0
        numbers = np.full(count, np.nan)
        numbers[layout.cells[placed]] = on_grid[placed]
    rows = numbers.shape[0] if numbers.ndim else 0
    if rows not in (count, model.n_states) or numbers.shape[1:] not in ((), (model.n_actions,)):
        raise ValueError(
            f"the values have shape {numbers.shape}; give ({count},) with a value for each "
            f"observation, or ({count}, {model.n_actions}) with action values"
        )
    caption = ""
    if rows != count:
        numbers = model.interface.mean(numbers)
        caption = "states that look alike are averaged equally" * model.has_hidden_state
    if numbers.ndim == 1:
        return Readings(numbers, caption=caption)
    offered = offered_actions(model)
    q = np.where(offered, numbers, -np.inf)
    best = np.fmax.reduce(np.where(offered, numbers, np.nan), axis=1)
    return Readings(best, q, (offered & (q == best[:, None])).astype(np.float64), caption=caption)


def _as_floats(given: Any) -> Floats:
    try:
        return np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cannot draw {reprlib.repr(given)}; give a result of evaluate or solve, "
            "an array of numbers, or a dict from observation to number"
        ) from error
