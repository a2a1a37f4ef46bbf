"""Policies that reach their goal, however little of its worth shows in the values."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse import csgraph, linalg

import pe_gym as pe

METHODS = ["auto", "policy_iteration", "value_iteration", "modified_policy_iteration"]


def maze_moves(side, seed):
    """``(S, 4)`` successors, shuffled, among the open cells that can reach a corner; and it."""
    rng = np.random.default_rng(seed)
    is_open = np.pad(rng.random((side, side)) > 0.3, 1)
    is_open[1:5, 1:5] = True
    cells = np.arange(is_open.size).reshape(is_open.shape)
    moves = np.stack([np.roll(cells, k, axis).ravel() for axis in (0, 1) for k in (1, -1)], 1)
    moves = np.where(is_open.ravel()[moves], moves, cells.reshape(-1, 1))
    corner = cells[1, 1]
    kept = rng.permutation(np.flatnonzero(is_open.ravel() & (distances(moves, corner) < np.inf)))
    names = np.zeros(cells.size, int)
    names[kept] = np.arange(len(kept))
    return names[moves[kept]], names[corner]


def distances(moves, goal):
    n, actions = moves.shape
    links = (np.ones(moves.size), (moves.ravel(), np.arange(n).repeat(actions)))
    return csgraph.shortest_path(sparse.csr_matrix(links, (n, n)), unweighted=True, indices=goal)


def certain(successors, rewards, done):
    n, actions = successors.shape
    return pe.Model.from_outcomes(
        (n, actions),
        states=np.arange(n)[:, None],
        actions=np.arange(actions),
        probabilities=1.0,
        successors=successors,
        rewards=rewards,
        done=done,
    )


def assert_shortest(best, moves, goal):
    steps = distances(moves, goal)
    others = steps > 0
    nearer = steps[moves] < steps[:, None]
    assert nearer[np.arange(len(moves)), best.policy][others].all()
    np.testing.assert_array_equal(best.optimal_actions[others, :4], nearer[others])


@pytest.mark.parametrize("gamma", [1e-300, 1e-20, 0.01, 0.5, 0.9, 1 - 1e-9, 1])
@pytest.mark.parametrize(("step", "prize", "bump"), [(0, 1, 0), (-1, 0, 0), (-0.04, 1, -5)])
@pytest.mark.parametrize("side", [20, 200])
def test_shortest_paths_in_mazes(side, step, prize, bump, gamma):
    if gamma == 1 and not step:
        pytest.skip("every action that keeps the prize in reach is optimal")
    moves, goal = maze_moves(side, seed=side)
    stays = moves == np.arange(len(moves))[:, None]
    rewards = step + prize * (moves == goal) + bump * stays
    assert_shortest(pe.solve(certain(moves, rewards, moves == goal), gamma=gamma), moves, goal)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize(("step", "prize"), [(0, 1), (-1, 0)])
def test_every_method_takes_shortest_paths(method, step, prize):
    moves, goal = maze_moves(30, seed=1)
    model = certain(moves, step + prize * (moves == goal), moves == goal)
    assert_shortest(pe.solve(model, gamma=1e-8 if prize else 0.3, method=method), moves, goal)


@pytest.mark.parametrize("step", [0, -1])
def test_a_goal_that_restarts_the_maze(step):
    moves, goal = maze_moves(60, seed=2)
    start = distances(moves, goal).argmax()
    model = certain(np.where(moves == goal, start, moves), step + 10.0 * (moves == goal), False)
    assert_shortest(pe.solve(model, gamma=1e-4), moves, goal)


@pytest.mark.parametrize("gamma", [0.01, 0.5, 0.9])
@pytest.mark.parametrize(("step", "prize"), [(0, 1), (-1, 0)])
def test_shaping_hides_no_goal(step, prize, gamma):
    moves, goal = maze_moves(200, seed=3)
    potential = np.random.default_rng(0).normal(size=len(moves))
    shaping = gamma * potential[moves] * (moves != goal) - potential[:, None]
    best = pe.solve(
        certain(moves, step + prize * (moves == goal) + shaping, moves == goal), gamma=gamma
    )
    steps = distances(moves, goal)
    assert (steps[moves[np.arange(len(moves)), best.policy]] < steps)[steps > 0].all()


def test_a_pit_that_ties_by_underflow_is_passed_by():
    cells = np.arange(1500)
    moves = np.stack([cells, np.maximum(cells - 1, 0), np.minimum(cells + 1, 1499)], 1)
    pays = np.zeros(moves.shape)
    pays[-1, 2] = 1
    best = pe.solve(certain(moves, pays, (pays > 0) | [True, False, False]), gamma=0.5)
    assert (best.policy == 2).all() and best.optimal_actions.sum() == 1500


def test_an_exit_that_is_not_worth_taking_leaves_true_ties():
    cells = np.arange(400)
    moves = np.stack([np.maximum(cells - 1, 0), np.minimum(cells + 1, 399)], 1)
    best = pe.solve(certain(moves, np.where(moves == 399, -50.0, -1.0), moves == 399), gamma=0.9)
    assert best.optimal_actions[:398].all() and best.policy[398] == 0


def test_a_chance_of_success_that_underflows_at_gamma_one():
    table = [
        [[(1.0, s, 0, True)], [(0.9, s, 0, True), (0.1, min(s + 1, 399), s == 399, s == 399)]]
        for s in range(400)
    ]
    assert (pe.solve(table, gamma=1).policy == 1).all()


def own_values(model, policy, gamma):
    """A factorisation without pivoting subtracts only on the diagonal, so tiny values are right."""
    _, offsets, chances, successors, _, done = model.outcomes
    shape = (len(offsets) - 1, model.n_states)
    rows = np.arange(model.n_states) * model.n_actions + policy
    moves = sparse.csr_matrix((chances * ~done, successors, offsets), shape)
    matrix = sparse.identity(model.n_states) - gamma * moves[rows]
    factors = linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
    values = factors.solve(model.expected_rewards.ravel()[rows])
    return values, model.expected_rewards + gamma * (moves @ values).reshape(-1, model.n_actions)


@pytest.mark.parametrize(
    ("side", "gamma", "options"),
    [
        (50, 0.9, {}),
        (51, 0.9, {}),
        (51, 0.9, {"tol": 0.01}),
        (51, 0.9, {"method": "value_iteration"}),
        (70, 0.02, {}),
        (80, 0.99, {}),
        (60, 0.9999, {}),
    ],
)
def test_each_state_of_a_slippery_lake_earns_its_own_best(side, gamma, options):
    lake = pe.from_env(gym.make("FrozenLake-v1", desc=generate_random_map(side, 0.9, seed=0)))
    best = pe.solve(lake, gamma=gamma, **options)
    earned, q = own_values(lake, best.policy, gamma)
    np.testing.assert_allclose(best.values, earned, rtol=1e-5, atol=1e-303)
    np.testing.assert_allclose(q.max(axis=1), earned, rtol=1e-9, atol=1e-303)
    assert earned[0] > 0


def test_a_slippery_grid_at_a_cost_per_step_is_crossed():
    side = 120
    row, column = np.divmod(np.arange(side**2), side)
    ways = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    ends = [(row + r).clip(0, side - 1) * side + (column + c).clip(0, side - 1) for r, c in ways]
    successors = np.stack(ends, 1)[:, (np.arange(4)[:, None] + [-1, 0, 1]) % 4]
    grid = pe.Model.from_outcomes(
        (side**2, 4),
        states=np.arange(side**2)[:, None, None],
        actions=np.arange(4)[:, None],
        probabilities=np.array([0.1, 0.8, 0.1]),
        successors=successors,
        rewards=-1.0,
        done=successors == side**2 - 1,
    )
    steps = -own_values(grid, pe.solve(grid, gamma=0.8).policy, 1.0)[0]
    assert (steps < -1.05 * pe.solve(grid, gamma=1).values).all()
