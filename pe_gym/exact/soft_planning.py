"""Soft planning: the greatest total of rewards plus ``temperature`` times the policy's entropy.

The optimum satisfies ``v(s) = τ log Σ exp(q(s, a) / τ)``, and its policy is ``softmax(q / τ)``.
Terminal states earn no entropy.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, read_only
from pe_gym.errors import ConvergenceError
from pe_gym.exact.derived import check_dense
from pe_gym.exact.horizon import counts_steps, steps_to_count
from pe_gym.exact.playable import all_seeing, beats, usable_actions
from pe_gym.exact.problem import by_action, mdp_of, policy_chain, q_by_step
from pe_gym.exact.process import Process
from pe_gym.exact.soft_solution import SoftSolution
from pe_gym.model import Model
from pe_gym.policy import Policy
from pe_gym.progress import Progress
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph.chains import reachable_maximum
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import solve_chain
from pe_gym.solvers.long_run.loops import settle_loops
from pe_gym.solvers.planning.advantages import TIE
from pe_gym.solvers.planning.planner import planner_for
from pe_gym.solvers.planning.policy_values import policy_values
from pe_gym.solvers.tolerance import Tolerance, own_sizes, scales

_MOST_ROUNDS = 60
_SETTLED = 1e-10  # Newton's method converges so fast that one more round reaches the last digit
_UNDERFLOW_EXPONENT = 800


def plan_softly(
    model: Model, gamma: float, temperature: float, horizon: int | None, tolerance: Tolerance
) -> SoftSolution:
    seen = all_seeing(model) if model.has_hidden_state else model
    seeing = _SoftPlanning(seen, gamma, temperature, tolerance).solution(horizon)
    if seen is model:
        return seeing
    model.required_start("planning with hidden state")
    shares = model.interface.shares([seeing.occupancy.sum(axis=1)])
    found = _SoftPlanning(model, gamma, temperature, tolerance, shares).solution(horizon)
    gap = seeing.process.over_start(seeing.values - found.values) if beats(seeing, found) else 0.0
    return replace(found, all_seeing=seeing, optimality_gap=gap)


class _SoftPlanning:
    """With ``shares``, states that look alike act alike, on their mean q by those shares."""

    def __init__(
        self,
        model: Model,
        gamma: float,
        temperature: float,
        tolerance: Tolerance,
        shares: Floats | None = None,
    ) -> None:
        self._model, self._gamma, self._temperature = model, gamma, temperature
        self._tolerance, self._shares = tolerance, shares
        self._mdp, self._q = mdp_of(model), q_by_step(model, gamma)

    def solution(self, horizon: int | None) -> SoftSolution:
        if counts_steps(self._model, horizon):
            solution, sizes = self._by_induction(steps_to_count(self._model, horizon))
        else:
            solution, sizes = self._by_policy_iteration()
        if not (solution.error_bounds <= self._tolerance.allowed(sizes)).all():
            raise self._tolerance.unproven(solution.error_bounds, sizes, solution)
        return solution

    def _boltzmann(self, q: Floats) -> tuple[Floats, Floats]:
        """The policy, and the temperature times its entropy."""
        model = self._model
        if self._shares is not None:
            interface = model.interface
            mean = interface.mean(np.where(model.available, q, 0.0), self._shares)
            shared = np.where(usable_actions(model), mean, -np.inf)[interface.index]
            q = np.where(model.terminal[:, None], q, shared)
        with np.errstate(over="ignore"):
            logits = (q - q.max(axis=1, keepdims=True)) / self._temperature
        weights = np.exp(logits)
        totals = weights.sum(axis=1)
        policy = weights / totals[:, None]
        entropy = np.log(totals) - _expected(policy, logits)
        return policy, np.where(model.terminal, 0.0, self._temperature * entropy)

    def _backup(self, q: Floats) -> tuple[Floats, Floats]:
        policy, bonus = self._boltzmann(q)
        return policy, _expected(policy, q) + bonus

    def _errors_of_q(self, q: Floats, values: Floats, errors: Floats | float) -> Floats:
        """From the ``errors`` of the values behind q, and from all the rounding of a backup."""
        mdp = self._mdp
        rounding = mdp.paying(mdp.rounding * (mdp.magnitudes + self._temperature))
        carried = action_values(rounding, self._gamma, errors + mdp.rounding * np.abs(values))
        table = by_action(self._model, carried, 0.0) + mdp.rounding * np.abs(q)
        return np.where(self._model.available & ~self._model.terminal[:, None], table, 0.0)

    def _by_induction(self, horizon: int) -> tuple[SoftSolution, Floats]:
        shape = horizon, *self._model.available.shape
        check_dense(int(np.prod(shape)), "a soft policy for every step", "use a shorter horizon")
        rules, values = np.empty(shape), np.zeros((horizon + 1, shape[1]))
        errors, q = np.zeros(shape[1]), np.where(self._model.available, 0.0, -np.inf)
        with Progress("backward induction", horizon) as progress:
            for step in reversed(range(horizon)):
                q = self._q(step, values[step + 1])
                rules[step], values[step] = self._backup(q)
                doubt = self._errors_of_q(q, values[step + 1], errors)
                least = values[step] - _UNDERFLOW_EXPONENT * self._temperature
                counted = (rules[step] > 0) | (q + doubt >= least[:, None])
                errors = doubt.max(axis=1, where=counted, initial=0.0)
                progress.update(horizon - step)
        solution = self._solution(
            Process(self._model, Policy(self._model.interface, read_only(rules), True), horizon),
            q,
            values=values[0],
            error_bounds=2 * errors,
            next_values=values[min(1, horizon)],
            every_step=values,
            method="backward_induction",
            iterations=horizon,
        )
        chain = policy_chain(self._model, rules.sum(axis=0) / max(horizon, 1), 1.0)
        return solution, scales(chain, np.abs(values).max(axis=0) + self._temperature)

    def _by_policy_iteration(self) -> tuple[SoftSolution, Floats]:
        """This is Newton's method on the soft Bellman equation. It starts from the hard optimum."""
        values, settled = (
            planner_for(self._mdp, self._gamma, Tolerance(1e-7)).optimum().values,
            False,
        )
        with Progress("soft policy iteration") as progress:
            for count in range(1, _MOST_ROUNDS + 1):
                policy, chain = self._improved(values)
                before, values = values, policy_values(chain, Tolerance(TIE / 100), values)
                if settled:
                    break
                settled = bool((np.abs(values - before) <= _SETTLED * scales(chain, values)).all())
                progress.update(note=f"iteration {count:,}")
        if not settled and self._gamma == 1 and self._shares is None:
            raise _endless()
        own = solve_chain(chain, self._tolerance.times(1 / 4), initial=values)
        loss = 0.0 if self._shares is not None else self._largest_loss(chain, own.values)
        if self._gamma == 1 and not np.isfinite(loss).all():
            raise _endless()
        solution = self._solution(
            Process(self._model, Policy.of_rule(self._model.interface, policy)),
            self._q(0, own.values),
            values=own.values,
            error_bounds=(own.bounds + loss) * ROUND_UP,
            method="soft_policy_iteration",
            iterations=count,
        )
        return solution, scales(chain, own_sizes(chain, own.values) + self._temperature)

    def _improved(self, values: Floats) -> tuple[Floats, Chain]:
        """The Boltzmann policy, and its chain, which pays the entropy too."""
        if not largest(values) < np.inf:
            raise _endless()
        policy, bonus = self._boltzmann(self._q(0, values))
        chain = policy_chain(self._model, policy, self._gamma)
        paying = chain._replace(rewards=chain.rewards + bonus, magnitudes=chain.magnitudes + bonus)
        settled = settle_loops(paying)
        if not np.isfinite(settled.totals).all():
            raise _endless()
        return policy, settled.chain

    def _largest_loss(self, chain: Chain, values: Floats) -> Floats:
        """The optimum does not exceed any values that no backup would raise."""
        excess = np.maximum(self._excess(values), 0)
        loss = np.full(len(values), excess.max() / (1 - self._gamma) if self._gamma < 1 else np.inf)
        rounding = self._mdp.rounding * own_sizes(chain, values)
        headroom = 2 * reachable_maximum(chain.offsets, chain.targets, excess + rounding)
        lift = policy_values(chain.paying(headroom), Tolerance(TIE))
        return np.minimum(loss, lift + rounding) if self._excess(values + lift).max() <= 0 else loss

    def _excess(self, values: Floats) -> Floats:
        """The most that a soft backup adds to each value."""
        q = self._q(0, values)
        return self._backup(q + self._errors_of_q(q, values, 0.0))[1] - values

    def _solution(self, process: Process, q: Floats, **fields: Any) -> SoftSolution:
        best = q.max(axis=1, keepdims=True)
        return SoftSolution(
            process=process,
            gamma=self._gamma,
            temperature=self._temperature,
            optimal_actions=q >= best - TIE * np.abs(best),
            **fields,
        )


def _expected(policy: Floats, table: Floats) -> Floats:
    """An action that is never taken counts for nothing, even at ``-inf``."""
    means: Floats = (policy * np.where(policy > 0, table, 0.0)).sum(axis=1)
    return means


def _endless() -> ConvergenceError:
    return ConvergenceError(
        "the soft values cannot be bounded: a policy can keep an episode going, and earn entropy "
        "all the while; use a gamma below 1, a horizon, or a temperature below the cost of a step"
    )
