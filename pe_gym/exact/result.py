"""What evaluating a policy tells, and all that follows from its values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pe_gym.arrays import Floats, Ints, read_only
from pe_gym.exact import horizon as horizons
from pe_gym.exact import summary
from pe_gym.exact.explanation import Backup, explain
from pe_gym.exact.policies import playable_policy
from pe_gym.exact.problem import by_action, mdp_of, policy_chain
from pe_gym.exact.visits import expected_visits, timed_visits
from pe_gym.model import Model
from pe_gym.results import Result, fields_of
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.linear.solving import Accuracy
from pe_gym.solvers.long_run.loops import Loop


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Result):
    """A policy's ``values``, one for each state. No finite one is off by over ``error_bound``."""

    FIELDS: ClassVar[tuple[str, ...]] = (
        *("gamma", "horizon", "method", "sweeps", "start_value", "time_limited_value"),
        *("error_bound", "values", "q"),
    )

    model: Model
    gamma: float
    values: Floats
    error_bound: float
    method: str
    probabilities: Floats
    """``(S, A)``: the policy, or for one that depends on the step, its first step."""
    sweeps: int = 0
    horizon: int | None = None
    loops: tuple[Loop, ...] = ()
    """At γ = 1, the first few of the ``n_loops`` sets of states that the policy never leaves."""
    n_loops: int = 0
    next_values: Floats | None = None
    """With a horizon, the values one step later."""
    timed_actions: Ints | None = None

    @cached_property
    def q(self) -> Floats:
        """``(S, A)``: take the action, then follow the policy. ``-inf`` if it is not offered."""
        q = action_values(mdp_of(self.model), self.gamma, self._successor_values)
        table: Floats = by_action(self.model, q if self.horizon != 0 else np.zeros_like(q), -np.inf)
        return table

    @cached_property
    def start_value(self) -> float | None:
        """The value over the start distribution, or None if the model has none."""
        return self._at_start(self.values)

    @cached_property
    def time_limited_value(self) -> float | None:
        """The start value if episodes are cut at the env's time limit, where there is one."""
        limit = self.model.time_limit
        if limit is None or self.model.start is None or self.timed_actions is not None:
            return None
        chain = policy_chain(self.model, self.probabilities, self.gamma)
        accuracy = Accuracy(1e-6, self.model.largest_reward)
        return self._at_start(horizons.follow(chain, self.gamma, limit, accuracy).values)

    def value(self, observation: Any) -> float:
        """The states behind the observation count by how often the policy visits them."""
        self.model.states_behind(observation)
        return float(self.observation_values[self.model.position_of(observation)])

    def explain(self, observation: Any) -> Backup:
        """The backup at one observation: each action, successor, probability and contribution."""
        if self.horizon == 0:
            raise ValueError("with a horizon of 0 no step is taken, so there is no backup to show")
        states = self.model.states_behind(observation).tolist()
        weights = {s: float(self._weights[s]) for s in states if self._weights[s]}
        return explain(self.model, weights, self.probabilities, self.gamma, self._successor_values)

    @cached_property
    def observation_values(self) -> Floats:
        """One value for each of ``model.distinct_observations``; NaN if no state shows it."""
        return self._by_observation(self.values)

    @cached_property
    def observation_q(self) -> Floats:
        return self._by_observation(self.q)

    @cached_property
    def observation_probabilities(self) -> Floats:
        return self._by_observation(self.probabilities)

    def summary_rows(self) -> list[tuple[str, str]]:
        model = self.model
        size = f"{model.n_states:,} states, {model.n_actions:,} actions"
        steps = "to the episode's end" if model.notes else "no time limit"  # a note may set one
        steps = steps if self.horizon is None else f"{self.horizon:,} steps"
        rows = [
            ("model", f"{model.name}: {size}" if model.name else size),
            ("gamma", f"{self.gamma:.15g}"),
            ("method", self._method_text()),
            ("values", summary.value_range(self.values)),
        ]
        if self.start_value is not None:
            rows.append(("start value", f"{summary.number(self.start_value)} ({steps})"))
        if self.horizon is None and self.time_limited_value is not None:
            limited = summary.number(self.time_limited_value)
            rows.append(("under the time limit", f"{limited} ({model.time_limit:,} steps)"))
        rows += self._planning_rows()
        rows.append(("error bound", summary.rounded_up(self.error_bound)))
        rows += summary.loop_rows(model, self.loops, self.n_loops)
        return rows + [("note", note) for note in model.notes]

    def fields(self) -> dict[str, Any]:
        return {
            **fields_of(self.model, "name", "time_limit", "action_names"),
            **super().fields(),
            "policy": self._exported_policy(),
            "observations": self.model.observations,
            "loops": [fields_of(loop, "states", "total") for loop in self.loops],
            "notes": self.model.notes,
        }

    def records(self) -> Iterator[list[Any]]:
        """For each observation: its value, its action if that is certain, then Q and π."""
        model, chances = self.model, self.observation_probabilities
        labels = [model.action_name(action) for action in range(model.n_actions)]
        choice = ["action", "action_name"] if model.action_names else ["action"]
        yield ["observation", "value", *choice, *(f"{k}_{label}" for k in "qp" for label in labels)]
        numbers = np.column_stack([self.observation_values, self.observation_q, chances])
        certain = np.count_nonzero(chances, axis=1) == 1
        for position in np.unique(model.observation_index).tolist():
            value, *rest = numbers[position].tolist()
            action = int(chances[position].argmax())
            cells = (
                [action + model.first_action, labels[action]] if certain[position] else [None] * 2
            )
            yield [model.distinct_observations[position], value, *cells[: len(choice)], *rest]

    def _exported_policy(self) -> Any:
        model = self.model
        if self.timed_actions is not None:
            return playable_policy(model, self.timed_actions)
        # An observation that no state shows has no rule.
        chances = np.nan_to_num(self.observation_probabilities)
        if isinstance(model.distinct_observations, range):
            return chances
        return dict(zip(model.distinct_observations, chances, strict=True))

    def _method_text(self) -> str:
        counted = self.sweeps and self.horizon is None
        return self.method + (
            f", {self.sweeps:,} sweep{'s' * (self.sweeps > 1)}" if counted else ""
        )

    def _planning_rows(self) -> list[tuple[str, str]]:
        return []

    def _at_start(self, values: Floats) -> float | None:
        start = self.model.start
        if start is None:
            return None
        with np.errstate(invalid="ignore"):  # inf and -inf together have no mean
            return float(start[start > 0] @ values[start > 0])

    @property
    def _successor_values(self) -> Floats:
        return self.values if self.next_values is None else self.next_values

    @cached_property
    def _weights(self) -> Floats:
        """Each state's share of its observation."""
        model = self.model
        shares = np.zeros(model.n_states)
        seen = model.observation_index
        # Where the policy never goes, use where any play goes; failing that, count states equally.
        for weights in self._visit_counts():
            unset = np.bincount(seen, shares)[seen] == 0
            endless = np.bincount(seen, np.isinf(weights))[seen] > 0
            shares[unset] = np.where(endless, np.isinf(weights), weights)[unset]
        return read_only(shares / np.bincount(seen, shares)[seen])

    def _visit_counts(self) -> list[Floats]:
        model, counts = self.model, []
        if model.has_hidden_state and model.start is not None:
            uniform = model.available / model.available.sum(axis=1, keepdims=True)
            if self.timed_actions is None:
                counts.append(expected_visits(model, self.probabilities, horizon=self.horizon))
            else:
                counts.append(timed_visits(model, self.timed_actions))
            counts.append(expected_visits(model, uniform, gamma=0.99))
        acting = ~model.terminal
        return [*counts, acting.astype(float), np.ones(model.n_states)]

    def _by_observation(self, table: Floats) -> Floats:
        model = self.model
        if model.states_are_observations:
            return table
        counted = np.flatnonzero(self._weights)
        seen = model.observation_index[counted]
        result = np.full((len(model.distinct_observations), *table.shape[1:]), np.nan)
        result[seen] = 0
        with np.errstate(invalid="ignore"):
            np.add.at(result, seen, (table[counted].T * self._weights[counted]).T)
        return result
