import numpy as np
import pytest
from matplotlib import pyplot

import pe_gym as pe
from pe_gym.sampling import learning_curves

WALK = "pe_gym/RandomWalk-v0"


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    pyplot.close("all")


def lines_of(ax):
    return {line.get_label(): line for line in ax.lines}


def test_convergence_plots_each_measure_of_each_run():
    lines = lines_of(pe.plot_convergence("pe_gym/Corridor-v0", [1] * 4, gamma=0.9))
    heights = {label: line.get_ydata() for label, line in lines.items()}
    assert len(heights) == 9
    assert heights["two-array: true error"][:3] == pytest.approx([1.71, 0.81, 0])
    assert heights["two-array: largest change Δ"][:3] == pytest.approx([1, 0.9, 0.81])
    assert heights["in place, backward: true error"][0] == pytest.approx(0)
    assert (heights["two-array: error bound"] >= heights["two-array: true error"]).all()


def test_returns_are_plotted_against_the_exact_mean_on_the_given_axes():
    comparison = pe.compare(WALK, "uniform", gamma=1, episodes=200, seed=0)
    _, given = pyplot.subplots()
    assert pe.plot_returns(comparison, ax=given) is given
    sampled, exact = (line.get_xdata()[0] for line in given.lines[1:])
    assert (sampled, exact) == pytest.approx((comparison.sampled, 0.5))
    bars = {bar.get_center()[0]: bar.get_height() for bar in given.containers[0]}
    assert bars == pytest.approx({0: 200 * (1 - sampled), 1: 200 * sampled})


def test_a_rollouts_exact_mean_respects_the_time_limit():
    policy = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    episodes = pe.rollout("FrozenLake-v1", policy, episodes=50, seed=0)
    assert "exact mean 0.7402" in lines_of(pe.plot_returns(episodes, gamma=1))
    with pytest.raises(ValueError, match="give gamma="):
        pe.plot_returns(episodes)


def test_learning_curves_have_a_line_for_each_method():
    episodes = pe.rollout(WALK, "uniform", episodes=50, seed=0)
    curves = learning_curves(episodes, gamma=1, methods=["first_visit", "td0"])
    drawn = [line.get_xydata() for line in pe.plot_learning_curves(curves).lines]
    expected = [np.column_stack([curves.episodes, errors]) for errors in curves.errors.values()]
    assert np.array_equal(drawn, expected)
