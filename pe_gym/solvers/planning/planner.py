"""One planning problem from start to proof. Any method's values end in the same choice of ties."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints, Mask
from pe_gym.errors import ConvergenceError
from pe_gym.solvers.backup import Margin, advantages, improve
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph.reach import ending_policy
from pe_gym.solvers.linear.method import largest, largest_finite
from pe_gym.solvers.linear.solving import Accuracy, solve_chain
from pe_gym.solvers.long_run.loops import Loop, settle_loops
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning import optimality
from pe_gym.solvers.planning.eager import eager_planning
from pe_gym.solvers.planning.policy_iteration import (
    EndlessGain,
    Step,
    last,
    made_to_end,
    policy_iteration,
    resolution_for,
)
from pe_gym.solvers.planning.soonest import soonest_policy
from pe_gym.solvers.planning.undiscounted import reduced
from pe_gym.solvers.textbook.value_iteration import value_iteration


class Plan(NamedTuple):
    values: Floats
    policy: Ints
    tied: Mask
    error_bound: float
    loops: tuple[Loop, ...] = ()
    n_loops: int = 0


class Planner:
    """Methods run on ``core``: the MDP itself, or at γ = 1 its finite part."""

    def __init__(self, mdp: Mdp, gamma: float, accuracy: Accuracy) -> None:
        self.mdp, self.gamma, self.accuracy = mdp, gamma, accuracy
        self._reduction = reduced(mdp) if gamma == 1 else None
        self.core = self._reduction.core if self._reduction else mdp
        self._resolution = resolution_for(mdp, gamma, accuracy)
        self._fallback = ending_policy(self.core) if gamma == 1 else mdp.rows[:-1].astype(np.int32)

    def by_policies(self, values: Floats | None, rows: Ints | None, eager: bool) -> Iterator[Step]:
        if rows is not None:
            return self._improving(self._core_policy(rows), None, eager)
        if values is None and self.gamma == 1:
            return self._improving(self._fallback, None, eager)
        policy = self._fallback.copy()
        if values is None and eager:
            return eager_planning(self.mdp, self.gamma, self._resolution)
        start = self._core_values(values)
        improve(self.core, self.gamma, start, start.copy(), policy, Margin(0.0))
        return self._improving(policy, start, eager)

    def by_values(
        self, values: Floats | None, rows: Ints | None, k: int, in_place: bool
    ) -> Iterator[Step]:
        # Round a balanced loop, values can swing for ever unless they rise from a policy's own.
        if rows is not None or (self._reduction and self._reduction.balanced):
            policy = self._fallback.copy() if rows is None else self._core_policy(rows)
            chain = made_to_end(self.core, self.gamma, policy, self._fallback)
            start = solve_chain(chain, self.accuracy).values
        else:
            start = self._core_values(values)
        return value_iteration(self.core, self.gamma, self.accuracy, start, k, in_place)

    def polished(self, step: Step) -> Step:
        """Value iteration's last step, made as sharp as policy iteration's."""
        return last(self._improving(step.policy.copy(), step.values.copy(), eager=True))[0]

    def shown(self, step: Step) -> tuple[Floats, Ints]:
        """A step's values and rows in the caller's own states."""
        reduction = self._reduction
        if reduction is None:
            return step.values.copy(), step.policy
        taken = self._taken(step.policy)
        leaves = self.mdp.any_row(taken)
        inward, towards = reduction.reach.heading(reduction.idle, leaves, or_end=False)
        rows = np.select(
            [reduction.totals != 0, leaves, inward],
            [reduction.endless_policy, self.mdp.first_row(taken), towards],
            self.mdp.first_row(reduction.idle),
        )
        return reduction.lifted(step.values) + reduction.totals, rows

    def conclude(self, step: Step) -> Plan:
        reduction, mdp = self._reduction, self.mdp
        values = reduction.lifted(step.values) if reduction else step.values
        size = largest(values)
        if not math.isfinite(size):
            return Plan(*self.shown(step), np.zeros(len(mdp.rewards), bool), math.inf)
        margin = self._resolution.margin(size)
        if reduction:
            mdp = mdp.paying(np.where(reduction.safe, mdp.rewards, -1e300), mdp.magnitudes)
        hopeless = 10 * (margin.absolute + self.accuracy.allowed(size)) + 1e-9 * size
        found = advantages(mdp, self.gamma, values, margin, hopeless)
        if not reduction:
            bound = (found.most_gain + found.most_loss) / (1 - self.gamma) * ROUND_UP
            if bound <= self.accuracy.allowed(size):
                return Plan(values, found.first_tied, found.tied, bound)

        ceiling, best_policy = optimality.ceiling(self.core, self.gamma, step, self.accuracy)
        if reduction:
            ceiling = reduction.lifted(ceiling)
            tied = (found.tied & reduction.safe) | reduction.idle
            may_rest = self.mdp.any_row(reduction.idle) & (values <= margin.absolute)
            plan = self._earned(self._soonest(tied, may_rest, step.policy), tied, ceiling)
        else:
            plan = self._earned(found.first_tied, found.tied, ceiling)
        if plan.error_bound <= self.accuracy.allowed(largest_finite(plan.values)):
            return plan
        # Over very long episodes, even the differences that count as ties add up.
        if reduction:
            best_policy = self._soonest(reduction.idle, np.zeros(len(values), bool), best_policy)
        return self._earned(best_policy, plan.tied, ceiling)

    def _earned(self, policy: Ints, tied: Mask, ceiling: Floats) -> Plan:
        """The policy's own proven values, and how far below the optimum they can be."""
        settled = settle_loops(chain_of(self.mdp, policy, self.gamma))
        answer = solve_chain(settled.chain, self.accuracy._replace(tol=self.accuracy.tol / 4))
        values = settled.completed(answer.values)
        finite = self._reduction.totals == 0 if self._reduction else np.ones(len(values), bool)
        shortfall = float((ceiling[finite] - values[finite]).max(initial=0.0))
        bound = (shortfall + answer.error_bound + 4 * EPSILON * largest(answer.values)) * ROUND_UP
        tied = tied.copy()
        tied[policy] = True
        return Plan(
            values, policy, tied, bound if bound >= 0 else math.inf, settled.loops, settled.n_loops
        )

    def _soonest(self, tied: Mask, may_rest: Mask, core_policy: Ints) -> Ints:
        reduction = self._reduction
        assert reduction is not None
        stops = reduction.origin[core_policy][reduction.group] < 0
        resting = may_rest | (stops & (reduction.totals == 0))
        return soonest_policy(reduction, tied | self._taken(core_policy), resting)

    def _improving(self, policy: Ints, values: Floats | None, eager: bool) -> Iterator[Step]:
        if self.gamma == 1:
            made_to_end(self.core, 1.0, policy, self._fallback)
        try:
            yield from policy_iteration(
                self.core, self.gamma, self._resolution, policy, values, eager=eager
            )
        except EndlessGain as found:
            raise ConvergenceError(
                "a loop gains so little that it cannot be told from one that balances; "
                "use a gamma below 1, or a horizon"
            ) from found

    def _taken(self, core_policy: Ints) -> Mask:
        assert self._reduction is not None
        rows = self._reduction.origin[core_policy]
        taken = np.zeros(len(self.mdp.rewards), bool)
        taken[rows[rows >= 0]] = True
        return taken

    def _core_values(self, values: Floats | None) -> Floats:
        start = np.zeros(self.core.n_states)
        if values is not None and self._reduction:
            start[self._reduction.group] = np.where(self._reduction.totals == 0, values, 0)
        elif values is not None:
            start[:] = values
        return start

    def _core_policy(self, rows: Ints) -> Ints:
        if not self._reduction:
            return rows.copy()
        taken = np.isin(self._reduction.origin, rows)
        policy = np.where(self.core.any_row(taken), self.core.first_row(taken), self._fallback)
        return policy.astype(np.int32)
