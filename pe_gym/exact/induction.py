"""Values over a fixed number of steps, by backward induction: of a policy, or of the best one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints, Mask, owners, read_only
from pe_gym.compiling import Kernel
from pe_gym.exact.induction_steps import (
    ERROR,
    VALUE,
    WIDTH,
    Choices,
    Rows,
    Run,
    follow_steps,
    likeliest_targets,
    plan_steps,
)
from pe_gym.exact.problem import policy_chain, rewards_by_step
from pe_gym.limits import MAX_HORIZON, MAX_TIMED_POLICY_ENTRIES, MAX_UPDATES
from pe_gym.model import Model
from pe_gym.policy import Policy
from pe_gym.progress import Progress
from pe_gym.solvers.certificate import ROUND_UP, UNDERFLOW
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.mdp import unsigned

UPDATES_PER_BATCH = 10_000_000
"""Short enough that Ctrl-C is felt at once."""
LONGEST = 2**62
"""A longer time limit is read as this one, which kernels can count. Neither is ever reached."""

_TIE = 1e-14
_ORDINARY_LIMIT = 10_000
_PATIENCE = 200_000_000
_THREADED_SIZE = 100_000
_SMALL_WORK, _CALL_OVERHEAD = 10_000_000, 2_000  # in outcomes visited
_WORK_PER_UPDATE = 4  # a backup with its bound, against a plain one
_NO_ACTIONS, _NO_WEIGHTS = read_only(np.empty((0, 0), np.int64)), read_only(np.empty((0, 0, 0)))
_ROWS: WeakKeyDictionary[Model, Rows] = WeakKeyDictionary()


class Induction:
    """Steps back from the horizon, where all values are 0. ``step`` is that of ``values``."""

    def __init__(
        self,
        model: Model,
        rows: Rows,
        gamma: float,
        horizon: int,
        kernel: Kernel[..., int],
        *rest: Any,
        candidates: Callable[[], Mask] | None = None,
    ) -> None:
        """``rest`` are the kernel's last arguments.

        ``candidates`` gives the rows among which each state takes the best, if all steps are alike.
        """
        self.candidates = candidates if model.clock is None else None
        self.step = self.horizon = min(horizon, LONGEST)
        self.peaks = np.zeros(model.n_states)
        """The largest absolute value or expected absolute reward that each state has had."""
        self._model, self._rows, self._gamma = model, rows, gamma
        self._kernel, self._rest = kernel, rest
        self._tables = np.zeros(size := WIDTH * (model.n_states + 1)), np.zeros(size)
        """That of ``step``, and that of the step after it."""
        self._size = len(rows.chances) + model.n_states
        self._rewards_at = None if model.clock is None else rewards_by_step(model)
        self.settled_at = 0
        """All steps from 1 to this one are alike, so they were skipped."""

    @property
    def values(self) -> Floats:
        return self._tables[0][VALUE:-WIDTH:WIDTH].copy()

    @property
    def next_values(self) -> Floats:
        return self._tables[1][VALUE:-WIDTH:WIDTH].copy()

    @property
    def bounds(self) -> Floats:
        underflow = (
            UNDERFLOW * min(self.horizon, MAX_HORIZON) if self._model.largest_reward else 0.0
        )
        return self._tables[0][ERROR:-WIDTH:WIDTH] * ROUND_UP + underflow

    def finish(self) -> "Induction":
        check_work(self.horizon, self._size)
        self._finishes_within(self.horizon)
        return self

    def finishes_soon(self) -> bool:
        """For a time limit, which may be huge: gives up unless the values settle in good time."""
        small = self.step * (self._size + _CALL_OVERHEAD) <= _SMALL_WORK
        if small and self.candidates is not None and not Kernel.numba_is_loaded():
            self._finish_with_arrays(self.candidates())
            return True
        return self._finishes_within(max(_ORDINARY_LIMIT, _PATIENCE // self._size))

    def _finish_with_arrays(self, candidates: Mask) -> None:
        """Values and bounds alone, so that a small command's summary need not load Numba."""
        rows, gamma, n = self._rows, self._gamma, self._model.n_states
        offsets, targets = rows.offsets.astype(np.intp), rows.targets.astype(np.intp)
        owner, rounding = owners(offsets), rows.rounding + (np.diff(offsets) + 4) * 2 * EPSILON
        rewards = np.where(candidates.ravel(), rows.rewards, -np.inf)
        values, errors = (self._tables[0][column::WIDTH] for column in (VALUE, ERROR))

        def expected(later: Floats) -> Floats:
            totals = np.bincount(owner, rows.chances * later[targets], len(rewards))
            return np.asarray(gamma * totals, np.float64)

        with np.errstate(all="ignore"):
            for _ in range(self.step):
                q = (rewards + expected(values)).reshape(n, -1)
                sizes = rounding * (rows.magnitudes + expected(np.abs(values)))
                doubts = ((sizes + expected(errors)) * (1 + rounding)).reshape(n, -1)
                values[:n] = q.max(axis=1)
                # An action that is worse by more than its own doubt adds none.
                errors[:n] = (doubts - (values[:n, None] - q) * (1 - 2 * EPSILON)).max(axis=1)
        self.step = 0

    def _finishes_within(self, most_steps: int) -> bool:
        """Goes on to step 0, unless that takes more work than so many steps."""
        singly = self._rewards_at is not None or self._size >= _THREADED_SIZE
        batch = 1 if singly else UPDATES_PER_BATCH // self._size
        with Progress("backward induction", self.horizon) as progress, np.errstate(all="ignore"):
            while self.step and most_steps > 0:
                count = min(batch, self.step, most_steps)
                unchanged_at = self._back(count)
                most_steps -= count
                if unchanged_at > 0 and self._rewards_at is None:
                    self.settled_at, self.step, most_steps = unchanged_at, 1, 1
                progress.update(self.horizon - self.step)
        return not self.step

    def each_step(self) -> Iterator[tuple[int, Floats]]:
        """Each step and its values, from the horizon down to 0."""
        check_work(self.horizon, self._size)
        yield self.step, self.values
        while self.step:
            self._back(1)
            yield self.step, self.values

    def _back(self, count: int) -> int:
        rows, n = self._rows, self._model.n_states
        if self._rewards_at is not None:
            rewards, magnitudes = self._rewards_at(self.step - 1)
            rows = rows._replace(rewards=rewards.ravel(), magnitudes=magnitudes.ravel())
        latest, spare = self._tables
        run = Run(self._gamma, self.step - 1, count, spare, latest, self.peaks)
        self._tables = (spare, latest) if count % 2 else (latest, spare)
        work, self.step = self._size * min(self.step, _THREADED_SIZE), self.step - count
        if self._size < _THREADED_SIZE:
            return self._kernel.for_work(work)(0, n, rows, run, *self._rest)
        work = _WORK_PER_UPDATE * self._size
        return min(self._kernel.spread(n, rows, run, *self._rest, work=work))


def following(model: Model, policy: Policy, gamma: float, horizon: int) -> Induction:
    rows, actions, weights = _rows_of(model), policy.choices, _NO_WEIGHTS
    if actions is None and not policy.timed and model.clock is None:
        rows = _rows_of_chain(policy_chain(model, policy.probabilities, 1.0))
        actions = read_only(np.zeros((1, model.n_states), np.int64))
    elif actions is None:
        actions, weights = _NO_ACTIONS, np.ascontiguousarray(policy.rules)

    def taken() -> Mask:
        return policy.chosen if rows.n_actions > 1 else np.ones(model.n_states, bool)

    rest, steady = (np.ascontiguousarray(actions), weights), None if policy.timed else taken
    return Induction(model, rows, gamma, horizon, follow_steps, *rest, candidates=steady)


def maximising(model: Model, gamma: float, horizon: int) -> Induction:
    """The optimal values, without keeping the policy."""
    nothing = _choices(model, np.empty((0, 0), np.int8), np.empty(0, bool), 0.0)
    rows, offered = _rows_of(model), lambda: model.available
    return Induction(model, rows, gamma, horizon, plan_steps, nothing, candidates=offered)


class TimedPlan(NamedTuple):
    induction: Induction
    actions: Ints
    """``(H, S)``."""
    tied: Mask
    """``(S, A)``: the actions that tie for the best at the first step."""
    rivals: Mask
    """``(S, A)``: the actions that, at some step, rounding could not tell from the best."""


def planned(model: Model, gamma: float, horizon: int, tol: float) -> TimedPlan:
    """The best action at each step, for a player who sees the state."""
    actions = blank_schedule(model, horizon)
    tied = model.available.copy()
    # Each step may give up the margin of a tie, and all of them together must stay within tol.
    margin = min(_TIE, tol / 20 * max(1 - gamma, 1 / (horizon + 1)))
    choices = _choices(model, actions, tied.ravel(), margin)
    induction = Induction(model, _rows_of(model), gamma, horizon, plan_steps, choices).finish()
    if induction.settled_at:
        actions[: induction.settled_at] = actions[induction.settled_at]
    return TimedPlan(induction, read_only(actions), tied, choices.rivals.reshape(tied.shape))


def _choices(model: Model, actions: Ints, tied: Mask, margin: float) -> Choices:
    # Where rewards change with the step, any row can overtake any other.
    drift = np.zeros(2) if model.clock is None else np.full(2, np.inf)
    can_end, wake_at = bool(model.outcomes.done.any()), np.zeros(model.expected_rewards.size)
    rivals, mild_gamma = np.zeros(len(wake_at), bool), 1 - 1 / (len(actions) + 2)
    return Choices(actions, tied, rivals, margin, mild_gamma, can_end, drift, wake_at)


def blank_schedule(model: Model, horizon: int) -> Ints:
    """Room for an action at each step and state."""
    if horizon * model.n_states > MAX_TIMED_POLICY_ENTRIES:
        raise ValueError(
            f"horizon is {horizon:,}; a policy for each step of this model allows at most "
            f"{MAX_TIMED_POLICY_ENTRIES // model.n_states:,}"
        )
    return np.empty((horizon, model.n_states), np.min_scalar_type(-model.n_actions))


def check_work(horizon: int, updates_per_step: int) -> None:
    if horizon * updates_per_step > MAX_UPDATES:
        raise ValueError(
            f"horizon is {horizon:,}; on a model of this size the limit is "
            f"{MAX_UPDATES // updates_per_step:,}"
        )


def _rows_of(model: Model) -> Rows:
    if (rows := _ROWS.get(model)) is None:
        n_actions, offsets, chances, successors, _, done = model.outcomes
        targets = np.where(done, model.n_states, successors)
        rewards, magnitudes = model.expected_rewards.ravel(), model.reward_magnitudes.ravel()
        rows = _ROWS[model] = _rows(n_actions, offsets, chances, targets, rewards, magnitudes, 0.0)
    return rows


def _rows_of_chain(chain: Chain) -> Rows:
    """One row for each state: its moves, then staying, then ending."""
    n = chain.n_states
    offsets = chain.offsets + 2 * np.arange(n + 1)
    stays, ends = offsets[1:] - 2, offsets[1:] - 1
    moves = np.ones(offsets[-1], bool)
    moves[stays] = moves[ends] = False
    chances, targets = np.empty(len(moves)), np.empty(len(moves), np.int32)
    chances[moves], chances[stays], chances[ends] = (
        chain.chances,
        chain.stay,
        chain.exit_probability,
    )
    targets[moves], targets[stays], targets[ends] = chain.targets, np.arange(n), n
    return _rows(1, offsets, chances, targets, chain.rewards, chain.magnitudes, chain.rounding)


def _rows(
    n_actions: int,
    offsets: Ints,
    chances: Floats,
    targets: Ints,
    rewards: Floats,
    magnitudes: Floats,
    rounding: float,
) -> Rows:
    moves = unsigned(offsets), read_only(chances), unsigned(targets)
    paid = read_only(rewards), read_only(magnitudes)
    return Rows(n_actions, *moves, likeliest_targets(*moves), *paid, rounding)
