import math
from itertools import islice

import numpy as np
import pytest

import pe_gym as pe
from pe_gym.model import Clock

CORRIDOR = pe.from_env("pe_gym/Corridor-v0")
RIGHT = [1] * CORRIDOR.n_states


def first_sweeps(count, **options):
    run = pe.sweeps(CORRIDOR, RIGHT, gamma=0.9, **options)
    return [sweep.values[:3].round(9).tolist() for sweep in islice(run, count)]


@pytest.mark.parametrize("method", ["two_array", "in_place"])
def test_the_corridor_from_left_to_right(method):
    assert first_sweeps(3, method=method) == [[-1, -1, -1], [-1.9, -1.9, -1], [-2.71, -1.9, -1]]


@pytest.mark.parametrize("order", ["backward", list(range(CORRIDOR.n_states))[::-1]])
def test_from_right_to_left_one_sweep_is_enough(order):
    assert first_sweeps(1, order=order) == [[-2.71, -1.9, -1]]


def textbook_sweeps(table, terminal, values, order, in_place, theta):
    values = [0 if ends else v for v, ends in zip(values, terminal, strict=True)]
    while True:
        old, delta = values if in_place else list(values), 0
        for s in order:
            new = sum(
                p * (r + 0.9 * old[t] * (not done)) / 4
                for row in table[s].values()
                for p, t, r, done in row
            )
            delta, values[s] = max(delta, abs(new - values[s])), new
        yield list(values), delta
        if delta < theta:
            return


@pytest.mark.parametrize("method", ["two_array", "in_place"])
def test_sweeps_are_exactly_the_textbooks(method):
    lake, rng = pe.from_env("FrozenLake-v1"), np.random.default_rng(0)
    order, initial = rng.permutation(16), rng.normal(size=16)
    options = {"gamma": 0.9, "method": method, "order": order, "initial": initial, "theta": 1e-5}
    expected = list(
        textbook_sweeps(lake.P, lake.terminal, initial, order, method == "in_place", 1e-5)
    )
    for sweep, (values, delta) in zip(pe.sweeps(lake, "uniform", **options), expected, strict=True):
        np.testing.assert_allclose([*sweep.values, sweep.delta], [*values, delta], atol=1e-14)
    assert pe.evaluate(lake, "uniform", **options).sweeps == len(expected)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 1])
def test_evaluate_stops_at_the_sweep_where_sweeps_does(gamma):
    *_, last = pe.sweeps("FrozenLake8x8-v1", "uniform", gamma=gamma)
    result = pe.evaluate("FrozenLake8x8-v1", "uniform", gamma=gamma, method="in_place")
    assert (result.sweeps, result.error_bound) == (last.number, last.error_bound)


def test_sweeps_past_the_limit_on_work_are_refused_early():
    with pytest.raises(pe.ConvergenceError, match="would need about") as raised:
        pe.evaluate([[[(1.0, 0, 1, False)]]], [0], gamma=1 - 1e-13, method="two_array")
    assert raised.value.result.sweeps < 10_000
    with pytest.raises(pe.ConvergenceError, match="too slowly"):
        pe.solve([[[(1.0, 0, 1, False)]]], gamma=1 - 1e-13, method="value_iteration")


def test_a_tolerance_below_rounding_raises_with_the_partial_result():
    with pytest.raises(pe.ConvergenceError, match="raise tol") as raised:
        pe.evaluate("FrozenLake-v1", "uniform", gamma=0.99, tol=1e-30)
    assert raised.value.result.start_value == pytest.approx(0.01235613733)


@pytest.mark.parametrize("options", [{}, {"method": "in_place"}, {"horizon": 50}])
def test_overflow_is_an_error_and_not_an_answer(options):
    with pytest.raises(pe.ConvergenceError):
        pe.evaluate([[[(1.0, 0, 1e308, False)]]], [0], gamma=0.99, **options)


def test_a_very_long_horizon_is_still_proven():
    result = pe.evaluate("FrozenLake-v1", "uniform", gamma=1, horizon=10_000_000)
    assert abs(result.start_value - 483 / 34649) <= result.error_bound < 1e-11


def test_explain_adds_up_to_the_value():
    result = pe.evaluate("FrozenLake-v1", "uniform", gamma=0.99)
    backup = result.explain(14)
    assert backup.value == pytest.approx(result.value(14))
    assert [branch.q for branch in backup.branches] == pytest.approx(result.q[14].tolist())
    assert "15 (end)" in str(backup)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.01}, "gamma is 1.01"),
        ({"gamma": math.nan}, "gamma is nan"),
        ({"tol": 0}, "tol is 0"),
        ({"theta": -1}, "theta is -1"),
        ({"method": "lu"}, "auto, direct"),
        ({"horizon": -1}, "horizon is -1"),
        ({"horizon": 10**9}, "10,000,000"),
        ({"horizon": 5, "theta": 0.1}, "leave out theta"),
        ({"order": [0, 0, 1]}, "order is"),
        ({"initial": [1, 2]}, "initial is"),
        ({"method": "direct", "theta": 0.1}, "apply to sweeps"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pe.evaluate(CORRIDOR, RIGHT, **{"gamma": 0.9} | options)


def test_rewards_that_depend_on_the_step_are_counted_but_not_swept():
    clock = Clock(np.array([0]), np.array([[3.0], [2.0], [1.0]]))
    model = pe.Model([[[(1.0, 0, 3.0, False)]]], start=0).replace(time_limit=3, clock=clock)
    assert pe.evaluate(model, [0], gamma=1).start_value == 6
    with pytest.raises(pe.ModelError, match="use evaluate"):
        pe.sweeps(model, [0], gamma=0.9)
    with pytest.raises(ValueError, match="depends on the step"):
        pe.evaluate(model, [0], gamma=0.9, theta=0.1)


def test_a_sweep_has_q_and_a_bound_that_knows_how_soon_episodes_end():
    exact = pe.evaluate("FrozenLake-v1", "uniform", gamma=0.99)
    _, second, *_, last = pe.sweeps("FrozenLake-v1", "uniform", gamma=0.99)
    assert second.error_bound < 8 * second.delta
    np.testing.assert_allclose(last.q, exact.q, atol=1e-8)
