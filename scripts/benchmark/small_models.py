"""Small models in a loop, beside the few lines of dense NumPy that users would write."""

from functools import partial

import numpy as np
import synthetic
from timing import best_time, header, row, shown

import pe_gym as pe

GAMMA = 0.95
HORIZON = 20
ENVS = "pe_gym/RiverSwim-v0", "FrozenLake-v1", "FrozenLake8x8-v1", synthetic.TAXI


def _evaluate(moves, rewards, policy):
    states = np.arange(len(policy))
    matrix = np.eye(len(policy)) - GAMMA * moves[states, policy]
    return np.linalg.solve(matrix, rewards[states, policy])


def _policy_iteration(moves, rewards):
    states, policy = np.arange(len(rewards)), rewards.argmax(axis=1)
    while True:
        values = _evaluate(moves, rewards, policy)
        q = rewards + GAMMA * (moves @ values)
        if (q.max(axis=1) <= q[states, policy] + 1e-10).all():
            return values
        policy = q.argmax(axis=1)


def _backward_induction(moves, rewards):
    values, policy = np.zeros(len(rewards)), np.empty((HORIZON, len(rewards)), int)
    for step in reversed(range(HORIZON)):
        q = rewards + moves @ values
        values, policy[step] = q.max(axis=1), q.argmax(axis=1)
    return values


def _dense(model):
    moves = np.zeros((model.n_states, model.n_actions, model.n_states))
    for state, actions in model.P.items():
        for action, outcomes in actions.items():
            for chance, successor, _, done in outcomes:
                moves[state, action, successor] += chance * (not done)
    return moves, np.array(model.expected_rewards)


def small(*_):
    header("In a loop", "States", "pe_gym", "NumPy", "Ratio")
    for env_id in ENVS:
        model = pe.from_env(env_id)
        arrays, policy = _dense(model), pe.solve(model, gamma=GAMMA).policy
        for name, ours, plain in (
            (
                "`evaluate`",
                partial(pe.evaluate, model, policy, gamma=GAMMA),
                partial(_evaluate, *arrays, policy),
            ),
            ("`solve`", partial(pe.solve, model, gamma=GAMMA), partial(_policy_iteration, *arrays)),
            (
                f"`solve`, {HORIZON} steps",
                partial(pe.solve, model, gamma=1, horizon=HORIZON),
                partial(_backward_induction, *arrays),
            ),
        ):
            np.testing.assert_allclose(ours().values, plain(), rtol=1e-7, atol=1e-7)
            seconds, theirs = best_time(ours), best_time(plain, 0.1)
            cells = shown(seconds), shown(theirs), f"{theirs / seconds:.2f}"
            row(f"{name}, {env_id}", model.n_states, *cells)
