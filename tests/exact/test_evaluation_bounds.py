"""Every method against the exact oracle: the true error never exceeds the bound."""

import math
from itertools import islice

import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_gym as pe


@pytest.mark.parametrize("method", ["auto", "direct", "in_place", "two_array"])
@settings(max_examples=120)
@given(table=oracle.tables(), gamma=oracle.gammas, initial=st.sampled_from([None, -30.0]))
def test_error_is_within_the_bound_and_the_bound_within_tol(method, table, gamma, initial):
    result = pe.evaluate(table, "uniform", gamma=gamma, method=method, initial=initial)
    exact = oracle.values(table, oracle.uniform(table), gamma)
    oracle.assert_within(result.values, exact, result.error_bound)
    scale = max(
        result.model.largest_reward, *(abs(v) for v in result.values if math.isfinite(v)), 0
    )
    assert result.error_bound <= 1e-8 * scale


@pytest.mark.parametrize("method", ["in_place", "two_array"])
@settings(max_examples=60)
@given(table=oracle.tables(), gamma=oracle.gammas, data=st.data())
def test_every_sweep_is_within_its_bound(method, table, gamma, data):
    order = data.draw(st.permutations(range(len(table))))
    exact = oracle.values(table, oracle.uniform(table), gamma)
    run = pe.sweeps(table, "uniform", gamma=gamma, method=method, order=order, initial=7.0)
    for sweep in islice(run, 12):
        oracle.assert_within(sweep.values, exact, sweep.error_bound)
        if gamma < 1:
            assert sweep.error_bound <= gamma * sweep.delta / (1 - gamma) * (1 + 1e-8) + 1e-9


@settings(max_examples=60)
@given(table=oracle.tables(), gamma=oracle.gammas, horizon=st.integers(0, 9))
def test_a_horizon_counts_exactly_so_many_steps(table, gamma, horizon):
    result = pe.evaluate(table, "uniform", gamma=gamma, horizon=horizon)
    exact = oracle.horizon_values(table, [oracle.uniform(table)] * horizon, gamma)
    oracle.assert_within(result.values, exact, result.error_bound)


@settings(max_examples=100)
@given(
    table=oracle.tables(rewards=(0, 1e-9, 1, 3e7)),
    gamma=st.sampled_from([1 - 1e-6, 1 - 1e-10, 1 - 2**-53]),
)
def test_gamma_just_below_one(table, gamma):
    result = pe.evaluate(table, "uniform", gamma=gamma)
    exact = oracle.values(table, oracle.uniform(table), gamma)
    oracle.assert_within(result.values, exact, result.error_bound)
