"""Each value is accurate at the scale of what its own state can reach, at any size."""

import re

import numpy as np
import oracle
import pytest
from solvers.linear.chain_families import build, chain, model_of, neighbours, plain_values, shuffled

import pe_gym as pe
from pe_gym.solvers.linear.relative import solve_relative
from pe_gym.solvers.tolerance import Tolerance

METHODS = ["auto", "direct", "in_place", "two_array"]


@pytest.mark.parametrize("method", METHODS)
def test_a_penalty_never_paid_and_a_rare_prize_change_nothing(method):
    penalty = {0: {0: [(1.0, 0, 1.0, True)], 1: [(1.0, 0, -1e9, True)]}}
    lottery = {0: {0: [(1 / 292e6, 0, 292e6, True), (1 - 1 / 292e6, 0, 0.0, False)]}}
    assert pe.evaluate(penalty, [0], gamma=0.9, method=method).values[0] == pytest.approx(1)
    assert pe.evaluate(lottery, [0], gamma=0.9, method=method).values[0] == pytest.approx(10, 1e-7)


@pytest.mark.parametrize("method", ["auto", "in_place", "two_array"])
def test_blocks_of_huge_values_do_not_spoil_those_that_cannot_reach_them(method):
    rng, size, units = np.random.default_rng(0), 1000, np.array([1e200, 1e12, 1, 1e-30, 0])
    block = np.repeat(np.arange(5), size)[:, None]
    successors = block * size + rng.integers(size, size=(5 * size, 3))
    successors[::50, 0] = np.minimum(successors[::50, 0] + size, 5 * size - 1)
    pays = np.where(block == 2, 0.5, rng.normal(size=block.shape)) * units[block]
    model, names = shuffled(model_of(successors, 1.0, pays))
    result = pe.evaluate(model, "uniform", gamma=0.9, method=method, initial=3.0)
    exact = np.zeros(5 * size)
    for _ in range(400):
        exact = pays[:, 0] + 0.9 * exact[successors].mean(axis=1)
    scale = np.abs(exact).reshape(5, -1).max(axis=1)[block[:, 0]]
    assert (
        np.abs(result.values[names] - exact) <= result.error_bounds[names] + 1e-14 * scale
    ).all()
    assert (result.error_bounds[names] <= 1e-8 * np.maximum(scale, 5 * units[block[:, 0]])).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_no_value_has_an_impossible_sign_even_beside_rewards_of_the_other(sign):
    grid, rng = neighbours(80, 80), np.random.default_rng(0)
    successors = np.r_[grid, np.full((1, 4), len(grid))]
    pays = sign * (1.0 * (successors == 0) - 0.001 * (successors == len(grid)))
    model = model_of(successors, 1.0, pays, [0, *rng.integers(300, len(grid), 600)])
    values = sign * pe.evaluate(model, "uniform", gamma=0.99).values
    assert values[:-1].min() == 0
    assert values[-1] == pytest.approx(-0.1)


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_a_certain_prize_is_not_worth_more_than_itself(method):
    grid = neighbours(60, 60)
    values = pe.evaluate(
        model_of(grid, 1.0, grid == 0, [0]), "uniform", gamma=1, method=method
    ).values
    assert 1 - 1e-8 <= values[1:].min() <= values.max() <= 1


@pytest.mark.parametrize(("n", "gamma"), [(100, 0.01), (10_000, 0.05), (10_000, 0.9), (10_000, 1)])
def test_relative_accuracy_reaches_the_smallest_floats(n, gamma):
    model = build("lake", n)
    exact, found = plain_values(model, gamma), solve_relative(chain(model, gamma), Tolerance(1e-8))
    assert exact[exact > 0].min() < 1e-20
    assert (np.abs(found.values - exact) <= found.bounds + 1e-13 * exact).all()
    assert (found.bounds <= 1e-8 * np.maximum(exact, 1e-296)).all()


@pytest.mark.parametrize(("n", "method"), [(2500, "auto"), (10_000, "direct")])
def test_tiny_values_keep_their_digits_if_the_model_is_small_or_the_solve_direct(n, method):
    model = build("lake", n)
    result, exact = (
        pe.evaluate(model, "uniform", gamma=0.9, method=method),
        plain_values(model, 0.9),
    )
    assert 0 < exact[0] < 1e-20
    np.testing.assert_allclose(result.values, exact, rtol=1e-8)
    assert (result.error_bounds <= 1e-6 * exact).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("source", ["FrozenLake-v1", build("random", 4000)], ids=["lake", "random"])
def test_the_tolerance_that_an_error_advises_can_be_proven(source, method):
    if method == "direct" and not isinstance(source, str):
        source = build("random", 400)
    with pytest.raises(pe.ConvergenceError) as raised:
        pe.evaluate(source, "uniform", gamma=0.9, method=method, tol=1e-30)
    advised = float(re.search(r"raise tol to (\S+)\.", str(raised.value))[1])
    assert advised <= 1e-10
    result = pe.evaluate(source, "uniform", gamma=0.9, method=method, tol=advised)
    assert result.error_bound <= 5 * advised * np.abs(result.values).max()


def test_the_advice_for_overflow_and_for_slow_sweeps_works():
    with pytest.raises(pe.ConvergenceError, match="scale the rewards down"):
        pe.evaluate([[[(1.0, 0, 1e308, False)]]], [0], gamma=0.99)
    hard = oracle.haddad_monmege(100)
    with pytest.raises(pe.ConvergenceError, match="use method='auto'"):
        pe.evaluate(hard, "uniform", gamma=1, method="in_place")
    assert pe.evaluate(hard, "uniform", gamma=1).values[100] == pytest.approx(0.7)
