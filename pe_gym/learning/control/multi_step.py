"""Control from several steps, or whole episodes: Sutton and Barto's chapters 5, 7 and 12."""

from typing import NamedTuple

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.learning.control.acting import (
    Agent,
    Env,
    any_action,
    epsilon_greedy,
    expected_value,
    playing,
    rates,
    reset,
    step,
    step_size,
    wants_episode,
)

_NEGLIGIBLE_TRACE = 1e-16


class Trajectory(NamedTuple):
    """Step ``t`` of an episode takes ``actions[t]`` in ``states[t]``, and pays ``rewards[t]``."""

    states: Ints
    actions: Ints
    rewards: Floats


@Kernel
def n_step_sarsa(env: Env, agent: Agent, episode: Trajectory, n: int) -> None:
    """Q(Sτ, Aτ) moves towards the next n rewards and then Q, once those are known."""
    q, gamma = agent.q, agent.gamma
    states, actions, rewards = episode
    while wants_episode(env):
        alpha, epsilon = rates(env, agent)
        states[0] = reset(env)
        actions[0] = epsilon_greedy(env, q, states[0], epsilon)
        t, tau = 0, 0
        while playing(env):
            rewards[t], states[t + 1], done = step(env, actions[t])
            actions[t + 1] = epsilon_greedy(env, q, states[t + 1], epsilon)
            t += 1
            while tau < t and (tau + n == t or not playing(env)):
                target = 0.0 if done else q[states[t], actions[t]]
                for k in range(t - 1, tau - 1, -1):
                    target = rewards[k] + gamma * target
                s, a = states[tau], actions[tau]
                q[s, a] += step_size(agent, alpha, s, a) * (target - q[s, a])
                tau += 1


class Traces(NamedTuple):
    """``z`` has α folded in. ``states`` and ``actions`` list the pairs whose trace is not 0."""

    z: Floats
    states: Ints
    actions: Ints


@Kernel
def sarsa_lambda(env: Env, agent: Agent, traces: Traces, lam: float) -> None:
    """Q ← Q + α δ z, with SARSA's error δ and replacing traces z, which fade by γλ a step."""
    q, gamma = agent.q, agent.gamma
    z, states, actions = traces
    while wants_episode(env):
        alpha, epsilon = rates(env, agent)
        s = reset(env)
        a = epsilon_greedy(env, q, s, epsilon)
        listed = 0
        while playing(env):
            reward, next_s, done = step(env, a)
            next_a = epsilon_greedy(env, q, next_s, epsilon)
            delta = reward + gamma * (0.0 if done else q[next_s, next_a]) - q[s, a]
            if z[s, a] == 0:
                states[listed], actions[listed], listed = s, a, listed + 1
            z[s, a] = step_size(agent, alpha, s, a)
            listed = _credit(q, traces, listed, delta, gamma * lam if playing(env) else 0.0)
            s, a = next_s, next_a


@helper
def _credit(q: Floats, traces: Traces, listed: int, delta: float, fading: float) -> int:
    """Updates each listed pair and fades its trace. Gives how many are still listed."""
    z, states, actions = traces
    for i in range(listed - 1, -1, -1):
        s, a = states[i], actions[i]
        q[s, a] += delta * z[s, a]
        z[s, a] *= fading
        if z[s, a] < _NEGLIGIBLE_TRACE:
            listed -= 1
            z[s, a], states[i], actions[i] = 0.0, states[listed], actions[listed]
    return listed


@Kernel
def monte_carlo(
    env: Env, agent: Agent, episode: Trajectory, first_visits: Ints, exploring_starts: bool
) -> None:
    """Q(S, A) moves towards the return G that followed the pair's first visit."""
    q, gamma = agent.q, agent.gamma
    states, actions, rewards = episode
    while wants_episode(env):
        alpha, epsilon = rates(env, agent)
        s, length, done = reset(env), 0, False
        while playing(env):
            exploring = exploring_starts and length == 0
            a = any_action(env, s) if exploring else epsilon_greedy(env, q, s, epsilon)
            states[length], actions[length] = s, a
            rewards[length], s, done = step(env, a)
            length += 1

        for t in range(length - 1, -1, -1):
            first_visits[states[t], actions[t]] = t
        g = 0.0 if done else expected_value(env, q, s, epsilon)
        for t in range(length - 1, -1, -1):
            s, a, g = states[t], actions[t], rewards[t] + gamma * g
            if first_visits[s, a] == t:
                q[s, a] += step_size(agent, alpha, s, a) * (g - q[s, a])
