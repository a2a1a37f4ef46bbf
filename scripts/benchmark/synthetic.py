"""Seeded families of made-up models. Each takes a number of states and a random generator."""

import gymnasium as gym
import numpy as np
from scipy import sparse
from workload import Workload, from_outcomes

import pe_gym as pe

TAXI = max(env_id for env_id in gym.registry if env_id.startswith("Taxi-"))


def _random_policy(n, actions, rng):
    return rng.dirichlet(np.full(actions, 4.0), n)


def neighbours(n, dimensions, rng):
    """``(S, 2 * dimensions)`` on a box of about ``n`` cells: all moves back, then forward."""
    stretch = rng.uniform(0.8, 1.25)
    side = n ** (1 / dimensions)
    shape = (round(side * stretch), round(side / stretch), *[round(side)] * (dimensions - 2))
    cells = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    moves = [
        cells.take(np.arange(shape[axis]) + step, axis, mode="clip").ravel()
        for step in (-1, 1)
        for axis in range(dimensions)
    ]
    return np.stack(moves, axis=1)


def _slipping(n, rng):
    return neighbours(n, 2, rng)[:, (np.arange(4)[:, None] + [-1, 0, 1]) % 4]


def _last(n):
    return np.arange(n) == n - 1


def lake(n, rng, gamma=0.99, step_reward=0.0):
    successors = _slipping(n, rng)
    n = len(successors)
    terminal = (rng.random(n) < 0.1) | _last(n)
    terminal[successors[-1]] = False
    terminal[-1] = True
    rewards = (successors == n - 1).mean(axis=2) + step_reward
    if step_reward:
        rewards -= (terminal & ~_last(n))[successors].mean(axis=2)
    return from_outcomes(successors, 1 / 3, rewards, gamma, terminal, _random_policy(n, 4, rng))


def costly_lake(n, rng):
    """Steps and holes cost, so every state has a value of its own."""
    return lake(n, rng, step_reward=-0.01)


def open_grid(n, rng, gamma=1.0, dimensions=2):
    successors = neighbours(n, dimensions, rng)[:, :, None]
    n = len(successors)
    terminal = _last(n)
    terminal[rng.integers(n, size=2)] = True
    return from_outcomes(successors, 1.0, -1.0, gamma, terminal, 1 / (2 * dimensions))


def drift(n, rng, gamma=1.0):
    successors = _slipping(n, rng)
    n = len(successors)
    policy = np.array([0.1, 0.1, 0.45, 0.35])
    return from_outcomes(successors, np.array([0.1, 0.8, 0.1]), -1.0, gamma, _last(n), policy)


def corridor(n, rng, gamma=0.9999):
    steps = np.array([[-1, 1], [1, -1]])
    successors = np.clip(np.arange(n)[:, None, None] + steps, 0, n - 1)
    policy = _random_policy(n, 2, rng)
    return from_outcomes(successors, np.array([0.8, 0.2]), -1.0, gamma, _last(n), policy)


def queue(n, rng, gamma=0.999):
    """Faster service costs more; customers come alone or in pairs."""
    service = np.array([0.25, 0.4, 0.55]) * rng.uniform(0.95, 1.05)
    chances = np.stack([service, 0.7 - service, np.full(3, 0.2), np.full(3, 0.1)], axis=1)
    lengths = np.arange(n)[:, None]
    successors = np.clip(lengths[:, None] + np.tile([-1, 0, 1, 2], (3, 1)), 0, n - 1)
    rewards = -np.sqrt(lengths) - 60 * service**2
    return from_outcomes(successors, chances, rewards, gamma, None, _random_policy(n, 3, rng))


def random_sparse(n, rng, gamma=0.999, actions=3, outcomes=3):
    successors = rng.integers(n, size=(n, actions, outcomes), dtype=np.int32)
    chances = rng.dirichlet(np.ones(outcomes), (n, actions))
    rewards, policy = rng.random((n, actions)), _random_policy(n, actions, rng)
    return from_outcomes(successors, chances, rewards, gamma, None, policy)


def dense_rows(n, rng):
    return random_sparse(n, rng, gamma=0.99, actions=24, outcomes=50)


def acyclic(n, rng, gamma=0.999):
    """About 200 steps deep, with the states numbered at random."""
    ahead = np.arange(n)[:, None, None] + rng.integers(1, n // 100, size=(n, 3, 2))
    name = rng.permutation(n)
    successors = name[np.minimum(ahead, n - 1)][np.argsort(name)]
    chances, rewards = rng.dirichlet(np.ones(2), (n, 3)), rng.normal(size=(n, 3))
    terminal = np.arange(n) == name[-1]
    return from_outcomes(successors, chances, rewards, gamma, terminal, _random_policy(n, 3, rng))


def standard(env_id, rng, gamma=0.99):
    model = pe.from_env(env_id)
    _, offsets, chances, successors, _, _ = model.outcomes
    shape = (len(offsets) - 1, model.n_states)
    matrix = sparse.csr_array((chances.copy(), successors.copy(), offsets.copy()), shape=shape)
    matrix.sum_duplicates()
    policy = _random_policy(model.n_states, model.n_actions, rng)
    return Workload(matrix, model.expected_rewards.copy(), model.terminal.copy(), gamma, policy)
