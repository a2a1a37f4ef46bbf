"""Occupancy, the successor matrix, the gradient, and the long run."""

import math

import gymnasium as gym
import numpy as np
import oracle
import pytest
from gym_ids import CLIFF, TAXI
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sampled import aliased

import pe_gym as pe
from pe_gym.solvers.linear import occupancy

LAKE = "FrozenLake-v1"


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def test_frozen_lake():
    found = pe.evaluate(LAKE, "uniform", gamma=0.99)
    assert (found.occupancy[0].sum(), found.occupancy.sum()) == approx((3.153641262, 7.282030557))
    assert found.gradient[14] == approx([-0.00233292, 0.00122386, 0.00109120, 0.0000178579], 1e-5)
    assert not found.occupancy[[5, 15]].any()


@settings(max_examples=60)
@given(oracle.tables(), st.sampled_from([0, 0.5, 0.99]), st.sampled_from([None, 0, 1, 7]))
def test_everything_matches_dense_algebra(table, gamma, horizon):
    n = len(table)
    model = pe.Model(table, start=np.full(n, 1 / n))
    found = pe.evaluate(model, "uniform", gamma=gamma, horizon=horizon)
    moves = np.zeros((n, n))
    for s, row in table.items():
        for p, successor, _, done in (outcome for a in row for outcome in row[a]):
            moves[s, successor] += p / len(row) * (not done)
    if horizon is None:
        visits = np.linalg.inv(np.eye(n) - gamma * moves)
    else:
        visits = sum((np.linalg.matrix_power(gamma * moves, t) for t in range(horizon)), 0 * moves)
    assert found.transitions.toarray() == approx(moves)
    assert found.successor() == approx(visits) and found.successor(0) == approx(visits[0])
    assert visits @ found.rewards == approx(found.values, abs=1e-9)
    errors = np.abs(found.occupancy - (model.start @ visits)[:, None] * found.probabilities)
    assert errors.sum() <= found.occupancy_error_bound + 1e-12 < 1e-8


@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, None), (0.9, 6)])
@pytest.mark.parametrize("hidden", [False, True])
def test_the_gradient_matches_finite_differences(gamma, horizon, hidden):
    model = aliased() if hidden else aliased().replace(observations=range(3))
    names = model.distinct_observations

    def evaluated(logits):
        policy = dict(zip(names, softmax(logits), strict=True))
        return pe.evaluate(model, policy, gamma=gamma, horizon=horizon)

    logits = np.random.default_rng(0).normal(size=(len(names), 2))
    nudges = 1e-5 * np.eye(logits.size).reshape(-1, *logits.shape)
    slopes = [evaluated(logits + d).start_value - evaluated(logits - d).start_value for d in nudges]
    assert evaluated(logits).gradient == approx(np.reshape(slopes, logits.shape) / 2e-5, abs=1e-7)


def test_a_timed_policy_has_a_gradient_for_each_step():
    model, rng = aliased().replace(observations=range(3)), np.random.default_rng(0)
    logits, direction = rng.normal(size=(2, 4, 3, 2))
    found, above, below = (
        pe.evaluate(model, pe.TimedPolicy(softmax(logits + d * direction)), gamma=0.9)
        for d in (0, 1e-5, -1e-5)
    )
    assert (found.gradient * direction).sum() == approx(
        (above.start_value - below.start_value) / 2e-5
    )
    assert (found.occupancy * model.expected_rewards).sum() == approx(found.start_value)


def test_ascent_on_the_short_corridor():
    model = pe.from_env("pe_gym/ShortCorridor-v0")
    logits = np.zeros((len(model.distinct_observations), 2))
    for _ in range(60):
        logits += 0.05 * pe.evaluate(model, softmax(logits), gamma=1).gradient
    assert softmax(logits)[0].max() == approx(2 - math.sqrt(2))


def test_loops_at_gamma_1():
    table = {
        0: {0: [(0.25, 1, 0, False), (0.75, 0, 1, True)], 1: [(1, 0, 0, True)]},
        1: {0: [(1, 1, 0, False)], 1: [(1, 2, 0, False)]},
        2: {0: [(1, 2, -1, False)]},
    }
    found = pe.evaluate(pe.Model(table, start=0), [[0.5, 0.5], [1, 0], [1, 0]], gamma=1)
    assert found.occupancy.tolist() == [[0.5, 0.5], [math.inf, 0], [0, 0]]
    assert found.gradient == approx(np.array([[0.1875, -0.1875], [0, 0], [0, 0]]))
    assert found.successor().tolist() == [[1, math.inf, 0], [0, math.inf, 0], [0, 0, math.inf]]
    with pytest.raises(ValueError, match="no gradient"):
        _ = pe.evaluate(CLIFF, [0] * 48, gamma=1).gradient


def test_successor_rows_survive_episodes_too_long_for_lu():
    found = pe.evaluate(oracle.haddad_monmege(20), "uniform", gamma=1)
    assert found.successor()[20].sum() == approx(1572862, rel=1e-12)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_visits_by_iteration_stay_within_their_bound(gamma, monkeypatch):
    model = pe.from_env(gym.make(LAKE, desc=["S" + "F" * 59] + ["F" * 60] * 58 + ["F" * 59 + "G"]))
    exact = pe.evaluate(model, "uniform", gamma=gamma).occupancy
    monkeypatch.setattr(occupancy, "visits_by_elimination", lambda *_: None)
    found = pe.evaluate(model, "uniform", gamma=gamma)
    assert np.abs(found.occupancy - exact).sum() <= found.occupancy_error_bound < 1e-7 * exact.sum()
    assert (exact * model.expected_rewards).sum() == approx(found.start_value)


def test_the_share_of_steps():
    for horizon in (None, 5):
        found = pe.evaluate(LAKE, "uniform", gamma=0.5, horizon=horizon)
        visits = pe.evaluate(LAKE, "uniform", gamma=1, horizon=horizon).occupancy.sum(axis=1)
        assert found.stationary == approx(visits / visits.sum())
    river = pe.solve("pe_gym/RiverSwim-v0", gamma=1)
    assert river.stationary @ river.transitions == approx(river.stationary)
    assert river.stationary @ river.rewards == approx(668.8073394) == river.start_gain


def test_gain_and_bias():
    river = pe.solve("pe_gym/RiverSwim-v0", gamma=1)
    assert river.gain + river.bias == approx(river.rewards + river.transitions @ river.bias)
    assert "reward per step       668.807" in str(river)
    assert river.to_dict()["start_gain"] == approx(668.8073394)
    taxi = pe.solve(TAXI, gamma=1)
    assert taxi.start_gain == 0 == taxi.gain_error_bound and np.array_equal(taxi.bias, taxi.values)
    assert "reward per step" not in str(taxi)


def test_bad_requests():
    found = pe.evaluate(LAKE, "uniform", gamma=0.9)
    for name, message in (("gain", "need gamma=1"), ("q_by_step", "without a horizon")):
        with pytest.raises(ValueError, match=message):
            getattr(found, name)
    for states in (16, [-1], [0.5], "start"):
        with pytest.raises(ValueError, match="from 0 to 15"):
            found.successor(states)
    with pytest.raises(pe.ModelError, match="needs a start"):
        _ = pe.evaluate(found.model.P, "uniform", gamma=0.9).occupancy
    with pytest.raises(ValueError, match="ask for fewer"):
        pe.evaluate(gym.make("pe_gym/RandomWalk-v0", length=20_001), "uniform", gamma=0).successor()
