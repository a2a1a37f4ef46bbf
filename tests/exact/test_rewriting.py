"""How a model is written down changes no answer of evaluate, solve or forecast."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property

import numpy as np
import oracle
import pytest
import rewrites

import pe_gym as pe

TOL = 1e-8


def random_table(seed, rewards, ending, n=5):
    """Two actions of two outcomes. ``ending`` is the chance that an action may end."""
    rng = np.random.default_rng(seed)

    def outcomes():
        chance, ends = Fraction(int(rng.integers(1, 8)), 8), bool(rng.random() < ending)
        return [
            (p, int(rng.integers(n)), float(rng.choice(rewards)), done)
            for p, done in ((chance, False), (1 - chance, ends))
        ]

    return {s: {0: outcomes(), 1: outcomes()} for s in range(n)}


def distant_prize(n=24):
    """The first action walks away from the prize, and values fall about tenfold a cell."""

    def step(s, move):
        return [
            (p, max(t, 0) % n, float(t == n), t == n)
            for p, t in ((Fraction(3, 4), s + move), (Fraction(1, 4), s - move))
        ]

    return {s: {0: step(s, -1), 1: step(s, 1)} for s in range(n)}


def rare_prize():
    ticket = [(Fraction(1, 2**40), 1, 2.0**40, True), (1 - Fraction(1, 2**40), 1, 0.0, False)]
    return {
        0: {0: [(1, 1, 0.99, False)], 1: ticket},
        1: {0: [(1, 0, 0.0, True)], 1: [(1, 0, 1e-3, True)]},
    }


def several_loops():
    """A loop of period 2 and a loop of one state gain alike. A gamble may reach a better one."""
    half = Fraction(1, 2)
    return {
        0: {0: [(1, 3, 0.0, False)], 1: [(1, 1, 0.0, False)], 2: [(1, 0, 9.0, True)]},
        1: {0: [(1, 2, 2.0, False)]},
        2: {0: [(1, 1, 0.0, False)]},
        3: {0: [(1, 3, 1.0, False)]},
        4: {0: [(1, 0, 5.0, False)], 1: [(half, 5, 0.0, False), (half, 4, 0.0, True)]},
        5: {0: [(1, 5, 2.5, False)], 1: [(1, 5, -1.0, False)]},
    }


class Problem:
    def __init__(self, name, table, gamma):
        self.name, self.table, self.gamma = name, table, gamma

    @cached_property
    def uniform_values(self):
        return oracle.values(self.table, oracle.uniform(self.table), self.gamma)

    @cached_property
    def best_values(self):
        if self.gamma == 1:
            return oracle.best(self.table)[0]
        return oracle.optimal_values(self.table, self.gamma)


ENDING = [
    Problem("distant_prize", distant_prize(), 0.125),
    Problem("rare_prize", rare_prize(), 0.9),
    Problem("mixed", random_table(0, (-2, -1, 0, 1, 2.5), 0.3), 0.99),
    Problem("wide", random_table(1, (0, 0, 1e-6, 1, 1e3), 0.3), 0.9),
    Problem("costs", random_table(2, (-3, -1, -1), 0.3), 0.999),
    Problem("undiscounted", random_table(3, (-2, -1, 0, 1, 2.5), 1), 1.0),
]
ENDLESS = [
    Problem("endless", random_table(4, (-2, -1, 0, 1, 2.5), 0, n=4), 1.0),
    Problem("endless_costs", random_table(6, (-3, -1, -1), 0, n=4), 1.0),
    Problem("several_loops", several_loops(), 1.0),
]

each_rewrite = pytest.mark.parametrize("rewrite", rewrites.ALL, ids=lambda f: f.__name__)
each_problem = pytest.mark.parametrize("problem", ENDING, ids=lambda p: p.name)
each_endless = pytest.mark.parametrize("problem", ENDLESS, ids=lambda p: p.name)


@cache
def rewritten(problem, rewrite):
    """The rewriting, its model, and the policy that is uniform over the old actions."""
    new = rewrite(problem.table, problem.gamma, np.random.default_rng(0))
    model = pe.Model(new.table, start=int(new.copies[0, 0]))
    policy = model.available.astype(float)
    policy[new.copies] = 0
    for s, row in problem.table.items():
        for a in row:
            policy[new.copies[:, s], new.new_action(s, a)] = 1
    return new, model, policy / policy.sum(axis=1, keepdims=True)


def assert_same(new, found, exact):
    """In every copy, to the tolerance at the old model's own scale."""
    exact = np.array(exact, float)
    allowed = TOL * (np.abs(exact).max() + 1 + 2 * np.abs(new.potential).max())
    restored = (found[new.copies] + new.potential) / new.scale
    assert np.abs(restored - exact).max() <= allowed


def old_policies(problem, new, actions):
    """Each different policy that the copies follow, in the old model's terms."""
    for taken in np.unique(actions[new.copies], axis=0).tolist():
        policy = {s: {new.old_action(s, a): 1} for s, a in enumerate(taken)}
        assert all(policy[s].keys() <= row.keys() for s, row in problem.table.items())
        yield policy


@each_rewrite
@each_problem
def test_evaluate(problem, rewrite):
    new, model, policy = rewritten(problem, rewrite)
    values = pe.evaluate(model, policy, gamma=problem.gamma).values
    assert_same(new, values, problem.uniform_values)
    if model.outcomes.rewards.min() >= 0:
        assert values.min() >= 0


@each_rewrite
@each_problem
def test_solve(problem, rewrite):
    new, model, _ = rewritten(problem, rewrite)
    result = pe.solve(model, gamma=problem.gamma)
    assert_same(new, result.values, problem.best_values)
    # A potential of size 1 rounds away any difference far below that.
    lost = TOL * np.abs(new.potential).max()
    for policy in old_policies(problem, new, result.policy):
        earned = oracle.values(problem.table, policy, problem.gamma)
        for own, best in zip(earned, problem.best_values, strict=True):
            assert best - own <= 1e-6 * abs(best) + lost


@each_rewrite
@each_problem
def test_forecast(problem, rewrite):
    new, model, policy = rewritten(problem, rewrite)
    _, old_model, old_policy = rewritten(problem, rewrites.unchanged)
    found = pe.forecast(model, policy, gamma=problem.gamma)
    old = pe.forecast(old_model, old_policy, gamma=problem.gamma)
    exact, potential = problem.uniform_values, np.ravel(new.potential)[0]
    allowed = TOL * (float(max(map(abs, exact))) + 1 + 2 * np.abs(new.potential).max())
    assert (found.mean + potential) / new.scale == pytest.approx(float(exact[0]), abs=allowed)
    assert found.std / new.scale == pytest.approx(old.std, rel=1e-6, abs=math.sqrt(allowed) / 10)
    assert found.length == pytest.approx(old.length, rel=1e-7)
    np.testing.assert_allclose(found.visits[new.copies[0]], old.visits, rtol=1e-6)


@each_rewrite
@each_endless
def test_gain_and_bias_of_a_policy(problem, rewrite):
    new, model, policy = rewritten(problem, rewrite)
    result = pe.evaluate(model, policy, gamma=1)
    gain, bias = oracle.gain_and_bias(problem.table, oracle.uniform(problem.table))
    assert any(gain)
    assert_same(replace(new, potential=0.0), result.gain, gain)
    if rewrite is not rewrites.shaped:  # which also adds the potential's long-run average
        assert_same(new, result.bias, bias)


@each_rewrite
@each_endless
def test_best_gain_and_bias(problem, rewrite):
    new, model, _ = rewritten(problem, rewrite)
    _, gain, bias = oracle.best(problem.table)
    for policy in old_policies(problem, new, pe.solve(model, gamma=1).policy):
        own_gain, own_bias = oracle.gain_and_bias(problem.table, policy)
        assert own_gain == gain
        assert own_bias == bias or rewrite is rewrites.shaped
