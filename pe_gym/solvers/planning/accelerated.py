"""Discounted planning that starts with what is cheap, and moves on when that is slow."""

from collections.abc import Iterator

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.solvers.backup import Step
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph.chains import acyclic_order
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import approximate_values
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE, Ceilings
from pe_gym.solvers.planning.greedy import Improvement, improve, sweep
from pe_gym.solvers.planning.policy_iteration import (
    LONG_TIME,
    backward_order,
    outward_order,
    sharp_policy_iteration,
    sweep_both_ways,
)
from pe_gym.solvers.planning.policy_values import greedy_methods
from pe_gym.solvers.tolerance import Tolerance


class AcceleratedPlanning:
    def __init__(self, mdp: Mdp, gamma: float, tol: float, tie: float) -> None:
        self.mdp, self.gamma = mdp, gamma
        self._margin = Tolerance(tie, tie * SMALLEST_SIZE)
        self._enough = max(0.4 * tol * (1 - gamma), tie / 16)
        self.ceilings = Ceilings()
        self._found: Improvement

    def steps(self, values: Floats | None, policy: Ints | None) -> Iterator[Step]:
        mdp, gamma = self.mdp, self.gamma
        if policy is None:
            for values, policy in self._estimates():
                self._found = found = improve(mdp, gamma, values, policy, self._margin.times(1 / 8))
                yield Step(values, found.policy, found.delta)
                sharp = found.close_calls or len(mdp.done) < 20_000
                if found.relative_delta <= (self._margin.tol / 16 if sharp else self._enough):
                    return
            policy = found.policy
        yield from sharp_policy_iteration(mdp, gamma, self._margin, policy, values)

    def _estimates(self) -> Iterator[tuple[Floats, Ints]]:
        mdp, gamma = self.mdp, self.gamma
        policy = mdp.best_row(mdp.rewards)
        floor = max(min(float(mdp.rewards[policy].min()), 0.0) / (1 - gamma), -1e300)
        values = np.full(mdp.n_states, floor)
        if (order := acyclic_order(mdp.state_offsets, mdp.successors)) is not None:
            sweep(mdp.dynamics, gamma, 0.0, order.view(np.uint32), values, policy)
            yield values, policy
            return
        order = backward_order(mdp)
        for round in range(3):
            values = values.copy()
            if sweep_both_ways(mdp, gamma, order, values, policy) and round == 1:
                order = outward_order(mdp)
            yield values, policy
        if (1 - gamma) * LONG_TIME < 1 or mdp.n_states < 2500:
            return
        for _ in range(60):
            found = self._found
            if found.delta < 1e-13 * largest(values):
                return
            values, policy = values + found.residuals, found.policy.copy()
            sweep_both_ways(mdp, gamma, order, values, policy)
            goal = Tolerance(0.0, 0.03 * found.delta)
            values = approximate_values(chain_of(mdp, policy, gamma), goal, values, greedy_methods)
            yield values, policy
