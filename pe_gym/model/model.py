"""The model that every adapter produces and every solver reads."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from pe_gym.arrays import Floats, Ints, Mask, read_only, reduce_rows
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model import tables
from pe_gym.model.layout import Layout
from pe_gym.model.observations import observation_key
from pe_gym.model.outcomes import SUM_TOLERANCE, Outcomes, absorbing, grouped, validated
from pe_gym.model.reachability import reachable


class Model:
    """A validated finite MDP, from a table ``P[s][a] = [(p, s', r, done)]``. It never changes."""

    outcomes: Outcomes
    expected_rewards: Floats
    """``(S, A)``: Σ p·r."""
    reward_magnitudes: Floats
    """``(S, A)``: Σ p·|r|, which sizes the rounding in ``expected_rewards``."""
    largest_reward: float

    # Details, which ``replace`` sets.
    observations: Sequence[Hashable]
    """What the player sees in each state, as keys (see ``observation_key``)."""
    observation_space: spaces.Space[Any] | None = None
    start: Floats | None = None
    time_limit: int | None = None
    reward_threshold: float | None = None
    first_action: int = 0
    """The env's number for action 0, where its ``Discrete`` space starts elsewhere."""
    action_names: tuple[str, ...] | None = None
    layout: Layout | None = None
    name: str | None = None
    notes: tuple[str, ...] = ()
    """Facts that summaries repeat, such as a dropped tail."""

    def __init__(self, P: Any, *, start: Any = None) -> None:
        self._adopt(P if isinstance(P, Outcomes) else tables.read_table(P))
        self.observations = range(self.n_states)
        self.start = _start_distribution(start, self.n_states)

    @classmethod
    def from_arrays(
        cls, transitions: Any, rewards: Any, *, terminal: Any = None, start: Any = None
    ) -> Self:
        """From dense ``(S, A, S)``, sparse ``(S*A, S)`` or a list of ``A`` matrices ``(S, S)``.

        ``rewards`` is ``(S, A)``, where ``-inf`` marks an action that is not offered, or is per
        transition. Entering a state of the boolean mask ``terminal`` ends the episode.
        """
        from pe_gym.model.matrices import read_arrays

        return cls(read_arrays(transitions, rewards, terminal), start=start)

    @classmethod
    def from_outcomes(
        cls,
        shape: tuple[int, int],
        *,
        states: ArrayLike,
        actions: ArrayLike,
        probabilities: ArrayLike,
        successors: ArrayLike,
        rewards: ArrayLike,
        done: ArrayLike,
        start: Any = None,
    ) -> Self:
        """From ``(S, A)`` and one entry per outcome, in any order. The columns broadcast."""
        columns = np.broadcast_arrays(states, actions, probabilities, successors, rewards, done)
        check_size(*shape, columns[0].size)
        s, a, p, targets, r, ends = (column.flatten() for column in columns)
        try:
            rows = np.ravel_multi_index((s, a), shape)
        except (TypeError, ValueError) as error:
            raise ModelError(f"states and actions must be whole numbers below {shape}") from error
        p, r = p.astype(np.float64, copy=False), r.astype(np.float64, copy=False)
        return cls(validated(grouped(*shape, rows, p, targets, r, ends)), start=start)

    def replace(self, **details: Any) -> Self:
        """A model with the same transitions and other details (``start``, ``time_limit``, ...)."""
        if unknown := details.keys() - set(_DETAILS):
            raise TypeError(f"{min(unknown)!r} is not one of a model's details: {_DETAILS}")
        if "start" in details:
            details["start"] = _start_distribution(details["start"], self.n_states)
        if "observations" in details and not isinstance(details["observations"], range):
            details["observations"] = tuple(map(observation_key, details["observations"]))
        twin = object.__new__(type(self))
        kept = {name: getattr(self, name) for name in (*_TRANSITIONS, *_DETAILS)}
        vars(twin).update(kept | details)
        twin._check_details()
        return twin

    def with_terminal(self, states: Mask) -> Self:
        """A model in which these states have no further moves, and so are worth 0."""
        twin = self.replace()
        twin._adopt(absorbing(self.outcomes, states))
        return twin

    @property
    def n_states(self) -> int:
        return self.outcomes.n_states

    @property
    def n_actions(self) -> int:
        return self.outcomes.n_actions

    @property
    def P(self) -> tables.Table:
        """The table in plain Python numbers. Editing it does not change the model."""
        return self._table

    def to_mdptoolbox(self, *, sparse: bool = False) -> tuple[Any, Floats]:
        """Transitions ``(A, S, S)`` and rewards ``(S, A)``. They may have an extra, last state."""
        from pe_gym.model.exports import toolbox_arrays

        return toolbox_arrays(self, sparse)

    def to_quantecon(self) -> dict[str, Any]:
        """The keywords of ``DiscreteDP``, but for ``beta``. They may have an extra, last state."""
        from pe_gym.model.exports import quantecon_arrays

        return quantecon_arrays(self)

    def outcomes_of(self, state: int, action: int) -> list[tables.Outcome]:
        """``P[state][action]``, without building the whole table."""
        row = state * self.n_actions + action
        first, last = self.outcomes.offsets[row : row + 2]
        return tables.merged(tables.entries_between(self.outcomes, first, last))

    @cached_property
    def available(self) -> Mask:
        """``(S, A)``: the actions that each state offers."""
        offsets = self.outcomes.offsets
        return read_only((offsets[:-1] < offsets[1:]).reshape(-1, self.n_actions))

    @cached_property
    def offers_every_action(self) -> bool:
        return bool(self.available.all())

    @cached_property
    def terminal(self) -> Mask:
        """States in which every action ends in place and pays nothing."""
        _, offsets, _, successors, rewards, done = self.outcomes
        bounds = offsets[:: self.n_actions]
        states = np.arange(self.n_states)
        idle: Mask = reduce_rows(np.logical_and, done & (rewards == 0), bounds)
        for extreme in (np.minimum, np.maximum):
            idle &= reduce_rows(extreme, successors, bounds) == states
        return read_only(idle)

    def reachable(self, taken: Mask | None = None) -> Mask:
        """States in which an episode can act, using the ``(S, A)`` actions ``taken`` or any."""
        sources = self.required_start("finding reachable states") > 0
        return reachable(self.outcomes, sources, self.available if taken is None else taken)

    def required_start(self, purpose: str) -> Floats:
        if self.start is None:
            raise ModelError(
                f"{purpose} needs a start, and a bare table has none; "
                "give a state or a distribution with Model(P, start=...)"
            )
        return self.start

    def action_name(self, action: int) -> str:
        return self.action_names[action] if self.action_names else str(action + self.first_action)

    @cached_property
    def distinct_observations(self) -> Sequence[Hashable]:
        """Each observation once. For a ``Discrete`` space this is its whole range."""
        space = self.observation_space
        if isinstance(space, spaces.Discrete):
            return range(int(space.start), int(space.start + space.n))
        if isinstance(self.observations, range):
            return self.observations
        return tuple(dict.fromkeys(self.observations))

    @cached_property
    def observation_index(self) -> Ints:
        """For each state, the position of its observation in ``distinct_observations``."""
        if self.states_are_observations:
            return read_only(np.arange(self.n_states))
        return read_only(np.array([self._positions[key] for key in self.observations]))

    @cached_property
    def states_are_observations(self) -> bool:
        """Whether state ``i`` is, and is the only one behind, ``distinct_observations[i]``."""
        seen, distinct = self.observations, self.distinct_observations
        return seen == distinct or tuple(seen) == tuple(distinct)

    @cached_property
    def has_hidden_state(self) -> bool:
        """Whether two states that are not terminal look the same to the player."""
        if self.states_are_observations:
            return False
        return bool((np.bincount(self.observation_index[~self.terminal]) > 1).any())

    def position_of(self, observation: Any) -> int:
        """Where ``observation`` stands in ``distinct_observations``."""
        key, known = observation_key(observation), self.distinct_observations
        if isinstance(known, range):
            if isinstance(key, int) and key in known:
                return known.index(key)
        elif key in self._positions:
            return self._positions[key]
        raise ModelError(
            f"the model has no observation {reprlib.repr(key)}; "
            f"its observations run from {reprlib.repr(known[0])} to {reprlib.repr(known[-1])}"
        )

    def states_behind(self, observation: Any) -> Ints:
        position = self.position_of(observation)
        if self.states_are_observations:
            return np.array([position])
        states = np.flatnonzero(self.observation_index == position)
        if not len(states):
            raise ModelError(f"no episode shows the observation {reprlib.repr(observation)}")
        return states

    def __repr__(self) -> str:
        return (
            f"<Model{f' of {self.name}' if self.name else ''}: {self.n_states:,} states, "
            f"{self.n_actions:,} actions, {len(self.outcomes.done):,} transitions>"
        )

    @cached_property
    def _table(self) -> tables.Table:
        return tables.write_table(self.outcomes)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {key: position for position, key in enumerate(self.distinct_observations)}

    def _adopt(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self.largest_reward = float(max(outcomes.rewards.max(), -outcomes.rewards.min()))
        paid = _products(outcomes.probabilities, outcomes.rewards)
        shape = (self.n_states, self.n_actions)
        self.expected_rewards = read_only(
            reduce_rows(np.add, paid, outcomes.offsets).reshape(shape)
        )
        self.reward_magnitudes = self.expected_rewards
        if paid.min() < 0:
            magnitudes = reduce_rows(np.add, np.abs(paid, out=paid), outcomes.offsets)
            self.reward_magnitudes = read_only(magnitudes.reshape(shape))

    def _check_details(self) -> None:
        if len(self.observations) != self.n_states:
            raise ModelError(f"{len(self.observations)} observations for {self.n_states} states")
        if self.action_names is not None and len(self.action_names) != self.n_actions:
            raise ModelError(f"{len(self.action_names)} action names for {self.n_actions} actions")
        limit = self.time_limit
        if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
            raise ModelError(f"time_limit is {limit!r}; it must be a positive whole number or None")
        if self.layout is not None and self.layout.cells.max() >= len(self.distinct_observations):
            raise ModelError(
                f"the layout has a cell numbered {self.layout.cells.max()}, "
                f"but there are only {len(self.distinct_observations)} observations"
            )


_TRANSITIONS = ("outcomes", "expected_rewards", "reward_magnitudes", "largest_reward")
_DETAILS = (
    "observations",
    "observation_space",
    "start",
    "time_limit",
    "reward_threshold",
    "first_action",
    "action_names",
    "layout",
    "name",
    "notes",
)


def _products(probabilities: Floats, rewards: Floats) -> Floats:
    """p·r, never rounded to zero: at γ = 1 the least gain in a loop is infinite."""
    try:
        with np.errstate(under="raise"):
            return probabilities * rewards
    except FloatingPointError:
        paid: Floats = np.sign(rewards) * np.maximum(np.abs(probabilities * rewards), 2.0**-1060)
        return paid


def _start_distribution(start: Any, n_states: int) -> Floats | None:
    if start is None:
        return None
    problem = ModelError(
        f"start is {reprlib.repr(start)}; it must be a state from 0 to {n_states - 1}, "
        f"or {n_states} probabilities that total 1"
    )
    if isinstance(start, int | np.integer):
        start = {start: 1.0}
    try:
        if isinstance(start, Mapping):
            chances = np.zeros(n_states)
            chances[np.ravel_multi_index([list(start)], (n_states,))] = list(start.values())
        else:
            chances = np.array(start, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise problem from error
    if chances.shape != (n_states,) or not ((chances >= 0) & (chances < 2)).all():
        raise problem
    total = chances.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise problem
    return read_only(chances / total if abs(total - 1) > 1e-14 else chances)
