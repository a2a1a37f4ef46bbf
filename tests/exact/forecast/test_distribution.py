import math

import gymnasium as gym
import numpy as np
import oracle
import pytest
from gym_ids import CLIFF, TAXI
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binom, nbinom

import pe_gym as pe
from pe_gym.exact.forecast.returns import grid
from pe_gym.exact.forecast.returns.distribution import ReturnDistribution
from pe_gym.exact.forecast.returns.paying import PayingProcess
from pe_gym.model import Clock

LEVELS = np.linspace(0.003, 0.997, 37)


def every_return(model, gamma, horizon):
    """Under the uniform policy, by listing every episode."""

    def extend(chance, state, step, total):
        if step == horizon or state is None:
            yield total, chance
            return
        for outcomes in model.P[state].values():
            for p, successor, reward, done in outcomes:
                share, paid = chance * p / len(model.P[state]), total + gamma**step * reward
                yield from extend(share, None if done else successor, step + 1, paid)

    found = [end for s, p in enumerate(model.start) for end in extend(p, s, 0, 0.0)]
    return ReturnDistribution.of(*np.array(found).T)


def coin(heads=1.0, tails=0.0, chance=0.5):
    return pe.Model({0: {0: [(chance, 0, heads, False), (1 - chance, 0, tails, False)]}}, start=0)


@settings(max_examples=60)
@given(oracle.tables(max_states=3, max_actions=2), st.sampled_from([0, 0.7, 1]), st.integers(0, 4))
def test_matches_a_list_of_every_episode(table, gamma, horizon):
    model = pe.Model(table, start=np.full(len(table), 1 / len(table)))
    found = pe.forecast(model, "uniform", gamma=gamma, horizon=horizon).distribution
    truth = every_return(model, gamma, horizon)
    assert found.error == 0
    assert found.quantile(LEVELS) == approx(truth.quantile(LEVELS), abs=1e-9)
    assert found.cvar(LEVELS) == approx(truth.cvar(LEVELS), abs=1e-9)


@settings(max_examples=40)
@given(oracle.tables(max_states=3, max_actions=2), st.sampled_from([0.7, 1]))
def test_a_coarse_grid_stays_within_its_error(table, gamma):
    model = pe.Model(table, start=np.full(len(table), 1 / len(table)))
    outlook = pe.forecast(model, "uniform", gamma=gamma, horizon=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grid, "_MOST_BINS", 16)
        found = grid.on_grid(PayingProcess(outlook.process, gamma), outlook.moments)
    truth = every_return(model, gamma, 4)
    assert np.abs(found.quantile(LEVELS) - truth.quantile(LEVELS)).max() <= found.error + 1e-12
    assert found.mean == approx(truth.mean, abs=1e-12)


def test_blackjack_is_won_drawn_or_lost():
    found = pe.forecast("Blackjack-v1", "optimal", gamma=1).distribution
    assert found.returns.tolist() == [-1, 0, 1] and found.error == 0
    assert found.probabilities == approx([0.4760130851, 0.0910869353, 0.4328999796])
    assert (found.quantile(0.5), found.quantile(0), found.quantile(1)) == (0, -1, 1)
    assert found.cvar(0.5) == approx(-0.4760130851 / 0.5)
    assert (found.cvar(0), found.cvar(1)) == approx((-1, -0.0431131055))
    assert "chance of 1           0.4329" in str(found)
    assert found.to_csv().splitlines()[0] == "return,probability"


@pytest.mark.parametrize(
    ("source", "gamma"), [(TAXI, 1), ("FrozenLake-v1", 0.99), ("pe_gym/Grid4x3-v0", 1)]
)
def test_few_returns_are_exact(source, gamma):
    outlook = pe.forecast(source, "optimal", gamma=gamma)
    found = outlook.distribution
    assert found.error == 0 and found.mean == approx(outlook.mean)
    assert found.probabilities @ (found.returns - found.mean) ** 2 == approx(outlook.std**2)


def test_tenths_added_in_any_order_are_one_return():
    found = pe.forecast(coin(0.1, -0.2, 0.3), [0], gamma=1, horizon=30).distribution
    assert found.returns == approx(0.3 * np.arange(31) - 6)
    assert found.probabilities == approx(binom.pmf(np.arange(31), 30, 0.3), rel=1e-6)


def test_halving_coin_flips_are_uniform():
    found = pe.forecast(coin(), [0], gamma=0.5).distribution
    assert 0 < found.error < 1e-3
    assert np.abs(found.quantile(LEVELS) - 2 * LEVELS).max() <= found.error
    assert np.abs(found.cvar(LEVELS) - LEVELS).max() <= found.error


@pytest.mark.parametrize(
    ("source", "policy", "gamma"),
    [("pe_gym/CarRental-v0", "optimal", 0.9), (CLIFF, "uniform", 0.99)],
)
def test_dense_rows_and_long_episodes_get_a_useful_grid(source, policy, gamma):
    outlook = pe.forecast(source, policy, gamma=gamma)
    found = outlook.distribution
    assert found.error < 0.1 * outlook.std
    spread = math.sqrt(found.probabilities @ (found.returns - found.mean) ** 2)
    assert spread == approx(outlook.std, rel=1e-3)


def test_merging_the_outcomes_that_actions_share_changes_nothing(monkeypatch):
    plain = pe.forecast(TAXI, "uniform", gamma=1, horizon=40)
    monkeypatch.setattr("pe_gym.exact.process._MOVES_WORTH_MERGING", 0)
    merged = pe.forecast(TAXI, "uniform", gamma=1, horizon=40)
    assert len(merged.flows.counts) < len(plain.flows.counts)
    for name in ("mean", "std", "truncated", "visits", "endings", "named_endings"):
        assert getattr(merged, name) == approx(getattr(plain, name), rel=1e-12)
    assert merged.distribution.cvar(LEVELS) == approx(plain.distribution.cvar(LEVELS))


def test_episodes_too_long_to_step_through():
    stage = {s: {0: [(1 - 1e-4, s, -1, False), (1e-4, 1, -1, s == 1)]} for s in range(2)}
    found = pe.forecast(pe.Model(stage, start=0), [0, 0], gamma=1).distribution
    assert found.error == 0
    assert found.quantile(LEVELS).tolist() == (-2 - nbinom.ppf(1 - LEVELS, 2, 1e-4)).tolist()
    walk = pe.forecast(gym.make("pe_gym/RandomWalk-v0", length=999), "uniform", gamma=1)
    assert walk.distribution.probabilities == approx([0.5, 0.5])


def test_a_free_loop_ends_the_return():
    table = {
        0: {0: [(0.5, 0, 1.0, False), (0.5, 1, math.pi, False)]},
        1: {0: [(1.0, 1, 0.0, False)]},
    }
    found = pe.forecast(pe.Model(table, start=0), [0, 0], gamma=1).distribution
    assert found.returns[:3] == approx(math.pi + np.arange(3))
    assert found.probabilities[:3] == approx([0.5, 0.25, 0.125])


def test_rewards_that_read_the_clock():
    model = pe.Model({0: {0: [(0.5, 0, 0.0, False), (0.5, 0, 3.0, True)]}}, start=0)
    model = model.replace(time_limit=3, clock=Clock([1], [[3.0], [2.0], [1.0]]))
    found = pe.forecast(model, [0], gamma=1).distribution
    assert found.returns.tolist() == [0, 1, 2, 3]
    assert found.probabilities == approx([1 / 8, 1 / 8, 1 / 4, 1 / 2])


def test_what_cannot_be_given_says_why():
    with pytest.raises(ValueError, match="give a horizon"):
        _ = pe.forecast(CLIFF, [0] * 48, gamma=1).distribution
    noisy = coin().replace(reward_variances=[1, 1])
    with pytest.raises(pe.ModelError, match="continuous noise"):
        _ = pe.forecast(noisy, [0], gamma=0.5).distribution
    with pytest.raises(pe.ConvergenceError, match="shorter horizon"):
        _ = pe.forecast(coin(), [0], gamma=1, horizon=300_000).distribution
    with pytest.raises(ValueError, match="level is 95"):
        pe.forecast(coin(), [0], gamma=1, horizon=2).distribution.quantile(95)
