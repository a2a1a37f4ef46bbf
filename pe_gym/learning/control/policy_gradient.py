"""Policy-gradient methods, as in Sutton and Barto's chapter 13.

The policy is the softmax of the preferences θ, which take the place of Q in the agent.
"""

import math
from typing import NamedTuple

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel, helper
from pe_gym.learning.control.acting import (
    Agent,
    Env,
    best_value,
    playing,
    rates,
    reset,
    step,
    uniform,
    wants_episode,
)
from pe_gym.learning.control.multi_step import Trajectory
from pe_gym.sampling.play.drawing import discounted


class Critic(NamedTuple):
    v: Floats
    alpha: float


@Kernel
def reinforce(env: Env, agent: Agent, critic: Critic, pi: Floats, episode: Trajectory) -> None:
    """θ ← θ + α γᵗ δ ∇ln π(A|S), where δ = G - V(S)."""
    theta, v, gamma = agent.q, critic.v, agent.gamma
    states, actions, returns = episode
    while wants_episode(env):
        alpha, _ = rates(env, agent)
        s, length, done = reset(env), 0, False
        while playing(env):
            _softmax(theta, s, pi)
            states[length], actions[length] = s, _drawn(env, s, pi)
            returns[length], s, done = step(env, actions[length])
            length += 1

        returns[length] = 0.0 if done else v[s]
        for t in range(length - 1, -1, -1):
            returns[t] += gamma * returns[t + 1]
        discount = 1.0
        for t in range(length):
            s = states[t]
            delta = returns[t] - v[s]
            v[s] += critic.alpha * delta
            _softmax(theta, s, pi)
            _ascend(theta, s, actions[t], pi, alpha * discount * delta)
            discount = discounted(discount, gamma)


@Kernel
def actor_critic(env: Env, agent: Agent, critic: Critic, pi: Floats) -> None:
    """θ ← θ + α γᵗ δ ∇ln π(A|S), where δ = R + γ V(S') - V(S)."""
    theta, v, gamma = agent.q, critic.v, agent.gamma
    while wants_episode(env):
        alpha, _ = rates(env, agent)
        s, discount = reset(env), 1.0
        while playing(env):
            _softmax(theta, s, pi)
            a = _drawn(env, s, pi)
            reward, next_s, done = step(env, a)
            delta = reward + gamma * (0.0 if done else v[next_s]) - v[s]
            v[s] += critic.alpha * delta
            _ascend(theta, s, a, pi, alpha * discount * delta)
            s, discount = next_s, discounted(discount, gamma)


@helper
def _softmax(theta: Floats, s: int, pi: Floats) -> None:
    """Writes π(·|s) into ``pi``."""
    best, total = best_value(theta, s), 0.0
    for a in range(len(pi)):
        pi[a] = math.exp(theta[s, a] - best)
        total += pi[a]
    for a in range(len(pi)):
        pi[a] /= total


@helper
def _drawn(env: Env, s: int, pi: Floats) -> int:
    left, i = uniform(env) - pi[env.allowed[s, 0]], 0
    while left >= 0 and i + 1 < env.n_allowed[s]:
        i += 1
        left -= pi[env.allowed[s, i]]
    return int(env.allowed[s, i])


@helper
def _ascend(theta: Floats, s: int, taken: int, pi: Floats, size: float) -> None:
    """For a softmax, ∇ln π(A|S) is 1 at A, minus π(·|S)."""
    for a in range(len(pi)):
        theta[s, a] += size * (int(a == taken) - pi[a])
