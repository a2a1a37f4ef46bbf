"""Single calls beside the plain way of doing the same."""

from functools import partial

import gymnasium as gym
import numpy as np
import peers
import synthetic
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from timing import best_time, header, row, shown

import pe_gym as pe


def _faster(name, ours, theirs, against):
    row(name, shown(ours), against, shown(theirs), f"{theirs / ours:,.1f}x faster")


def _share(name, ours, theirs, against):
    row(name, shown(ours), against, shown(theirs), f"{ours / theirs:.0%} of its time")


def _repeated(seed):
    for env_id in ("FrozenLake8x8-v1", synthetic.TAXI):
        model = pe.from_env(env_id)
        peer = peers.discrete_dp(synthetic.standard(env_id, np.random.default_rng(seed)))
        policy = pe.solve(model, gamma=0.99).policy
        ours, theirs = (
            partial(pe.evaluate, model, policy, gamma=0.99),
            partial(peer.evaluate_policy, policy),
        )
        np.testing.assert_allclose(ours().values, theirs(), atol=1e-9)
        _faster(
            f"`evaluate` again, {env_id}", best_time(ours, 1), best_time(theirs, 1), "QuantEcon"
        )


def _python_sweep(table, policy, old, new):
    for s in table:
        value = 0.0
        for a, chance in enumerate(policy[s]):
            for p, successor, reward, done in table[s][a]:
                value += chance * p * (reward + 0.99 * old[successor] * (not done))
        new[s] = value


def _sweeps(seed):
    for size in (10_000, 100_000):
        work = synthetic.costly_lake(size, np.random.default_rng(seed))
        model, n = work.model, work.model.n_states
        for method in ("two_array", "in_place"):
            ours = partial(pe.evaluate, model, work.policy, gamma=0.99, method=method)
            old = np.zeros(n)
            new = old if method == "in_place" else np.zeros(n)
            _python_sweep(model.P, work.policy, old, new)
            first = next(pe.sweeps(model, work.policy, gamma=0.99, method=method))
            np.testing.assert_allclose(first.values, new, atol=1e-12)
            loop = best_time(partial(_python_sweep, model.P, work.policy, old, new))
            name = f"one `{method}` sweep, {n:,} states"
            _faster(name, best_time(ours) / ours().sweeps, loop, "Python loop over `P`")


def _step_loop(env, policy, episodes, seed):
    steps = 0
    env.reset(seed=seed)
    for _ in range(episodes):
        observation, over = env.reset()[0], False
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy[observation])
            over, steps = terminated or truncated, steps + 1
    return steps


def _sampling(seed):
    for env_id in ("FrozenLake8x8-v1", synthetic.TAXI):
        env, model = gym.make(env_id), pe.from_env(env_id)
        policy = pe.solve(model, gamma=0.99).policy.tolist()
        loop = partial(_step_loop, env, policy, 10_000, seed)
        per_step = best_time(loop, 3) / loop()
        simulate = partial(pe.rollout, model, policy, episodes=1_000_000, seed=seed)
        simulated = best_time(lambda run=simulate: run().returns(1)) / simulate().lengths.sum()
        _faster(f"10⁶ steps of `rollout`, {env_id}", 1e6 * simulated, 1e6 * per_step, "`step` loop")
        compare = partial(pe.compare, env, policy, gamma=0.99, episodes=10_000, seed=seed)
        report = compare()
        assert report.agrees
        bare = per_step * report.episodes.lengths.sum()
        _share(
            f"`compare`, 10,000 episodes of {env_id}", best_time(compare, 3), bare, "`step` loop"
        )


def _reading(seed):
    make = partial(gym.make, "FrozenLake-v1", desc=generate_random_map(400, 0.9, seed))
    env = make()
    assert pe.from_env(env).n_states == 400**2
    _share(
        "`from_env`, 400×400 lake",
        best_time(partial(pe.from_env, env), 1),
        best_time(make),
        "`gym.make`",
    )


def calls(_, seed):
    header("Call", "pe_gym", "Against", "Its time", "Result")
    for section in (_repeated, _sweeps, _sampling, _reading):
        section(seed)
