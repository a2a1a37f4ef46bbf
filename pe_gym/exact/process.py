"""A model with its policy and horizon fixed: the process that episodes are drawn from."""

import reprlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pe_gym.adapters.wrappers import tightest
from pe_gym.arrays import Floats, Ints, Mask, owners
from pe_gym.errors import PolicyError
from pe_gym.exact.policies import resolve_policy, timed_actions
from pe_gym.limits import checked_horizon
from pe_gym.model import Model
from pe_gym.model.outcomes import Outcomes, grouped
from pe_gym.model.reachability import reachable
from pe_gym.policy import TimedPolicy, action_probabilities


@dataclass(frozen=True, eq=False)
class Process:
    """``probabilities`` is ``(S, A)``. A timed policy has a ``schedule``, ``(H, S)``, instead."""

    model: Model
    probabilities: Floats | None
    schedule: Ints | None
    horizon: int | None

    @property
    def start(self) -> Floats:
        return self.model.required_start("an episode")

    @cached_property
    def chosen(self) -> Mask:
        """``(S, A)``: the actions that the policy ever chooses."""
        if self.probabilities is not None:
            return self.probabilities > 0
        assert self.schedule is not None
        return np.stack([(self.schedule == a).any(axis=0) for a in range(self.model.n_actions)], 1)

    @cached_property
    def taken(self) -> Mask:
        """Those of them that an episode can get to take, if time allows."""
        return self.chosen & self.model.reachable(self.chosen)[:, None]

    @cached_property
    def moves(self) -> Outcomes:
        """The outcomes of those actions. ``rows(step)`` says which row each state draws from.

        A policy that ignores the step is folded in, which leaves one row a state.
        """
        outcomes = self.model.outcomes
        kept = outcomes.keep(np.repeat(self.taken.ravel(), np.diff(outcomes.offsets)))
        if self.probabilities is None:
            return kept
        return kept._replace(
            n_actions=1,
            offsets=kept.offsets[:: kept.n_actions].copy(),
            probabilities=kept.probabilities * self.probabilities.ravel()[self.pairs],
        )

    @cached_property
    def pairs(self) -> Ints:
        """For each move, ``state * n_actions + action``."""
        pairs = owners(self.model.outcomes.offsets)
        return pairs[self.taken.ravel()[pairs]]

    @cached_property
    def origins(self) -> Ints:
        """For each move, the state it leaves."""
        return self.pairs // self.model.n_actions

    def rows(self, step: int) -> Ints:
        return self._first_rows if self.schedule is None else self._first_rows + self.schedule[step]

    @cached_property
    def endless(self) -> Mask:
        """States that an episode can reach, and from which it can never end by itself."""
        moves = self.moves
        ending = np.bincount(self.origins[moves.done], minlength=moves.n_states) > 0
        endless: Mask = self.taken.any(axis=1) & ~leading_to(moves, ending)
        return endless

    def require_end(self, whose: str = "the policy") -> None:
        if self.horizon is None and self.endless.any():
            observation = self.model.observations[int(self.endless.argmax())]
            raise PolicyError(
                f"under {whose} an episode never ends once it reaches observation "
                f"{reprlib.repr(observation)}, and there is no time limit; give a horizon"
            )

    def from_anywhere_in(self, other: "Process") -> "Process":
        """This policy, taking over in any state that an episode of ``other`` can reach."""
        reached = other.taken.any(axis=1)
        return replace(self, model=self.model.replace(start=reached / reached.sum()))

    def within(self, horizon: int | None) -> "Process":
        return replace(self, horizon=horizon)

    @cached_property
    def _first_rows(self) -> Ints:
        return np.arange(self.model.n_states, dtype=np.int32) * self.moves.n_actions


def process_of(model: Model, policy: Any, gamma: float | None, horizon: int | None) -> Process:
    """Episodes last until the model's time limit or ``horizon``, whichever comes first."""
    model.required_start("an episode")
    if gamma is None and isinstance(policy, str) and policy == "optimal":
        raise PolicyError('the policy "optimal" depends on the discount; give gamma as well')
    asked = None if horizon is None else checked_horizon(horizon)
    policy = resolve_policy(model, policy, 1.0 if gamma is None else gamma)
    if not isinstance(policy, TimedPolicy):
        steps = tightest(asked, model.time_limit)
        return Process(model, action_probabilities(model, policy), None, steps)
    steps = tightest(len(policy) if asked is None else asked, model.time_limit)
    if steps is not None and steps > len(policy):
        raise PolicyError(
            f"the policy covers {len(policy):,} steps, but episodes may last {steps:,}; "
            f"give a horizon of at most {len(policy):,}"
        )
    return Process(model, None, np.ascontiguousarray(timed_actions(model, policy)), steps)


def leading_to(moves: Outcomes, targets: Mask) -> Mask:
    """States from which some run of moves reaches one of ``targets``."""
    origins = owners(moves.offsets) // moves.n_actions
    columns = (moves.probabilities, origins, moves.rewards, moves.done)
    backwards = grouped(moves.n_states, 1, moves.successors, *columns)
    return reachable(backwards, targets, np.ones((moves.n_states, 1), bool))
