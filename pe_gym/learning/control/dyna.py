"""Dyna-Q and Dyna-Q+, as in Sutton and Barto's sections 8.2 and 8.3.

In a deterministic env the model is the book's, and keeps the last outcome of each action. In any
other it keeps them all with their counts.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.learning.control.acting import (
    UPDATES,
    Agent,
    Env,
    any_action,
    best_value,
    epsilon_greedy,
    playing,
    rates,
    reset,
    step,
    step_size,
    uniform,
    wants_episode,
)

_STATES, _OUTCOMES, _STEPS = range(3)


class Experience(NamedTuple):
    """A pair's outcomes form a list: ``newest[s, a]``, then ``older`` of that, until 0."""

    sizes: Ints
    """How many ``states`` have been acted in, how many outcomes seen, and how many steps taken."""
    states: Ints
    n_tried: Ints
    tried: Ints
    """The actions taken at ``s`` are ``tried[s, :n_tried[s]]``."""
    tries: Ints
    last_tried: Ints
    """The step at which each pair was last taken."""
    newest: Ints
    older: Ints
    counts: Ints
    successors: Ints
    mean_rewards: Floats
    done: Mask
    newest_into: Ints
    older_into: Ints
    """The outcomes that lead to a state form a list too."""
    pairs: Ints
    """Of each outcome, as ``s * actions + a``."""
    keeps_last_only: bool

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_outcomes: int, keeps_last_only: bool) -> Self:
        def zeros(*size: int) -> Ints:
            return np.zeros(size, np.int64)

        room = n_outcomes + 1
        return cls(
            sizes=zeros(3),
            states=zeros(shape[0]),
            n_tried=zeros(shape[0]),
            tried=zeros(*shape),
            tries=zeros(*shape),
            last_tried=zeros(*shape),
            newest=zeros(*shape),
            older=zeros(room),
            counts=zeros(room),
            successors=zeros(room),
            mean_rewards=np.zeros(room),
            done=np.zeros(room, bool),
            newest_into=zeros(shape[0]),
            older_into=zeros(room),
            pairs=zeros(room),
            keeps_last_only=keeps_last_only,
        )


@Kernel
def dyna_q(env: Env, agent: Agent, model: Experience, planning_steps: int, kappa: float) -> None:
    """Q-learning on each real step, and then on so many steps drawn from the model.

    With κ > 0 it is Dyna-Q+: a drawn step pays κ√τ more, if it was last taken τ steps ago.
    """
    q, gamma = agent.q, agent.gamma
    while wants_episode(env):
        alpha, epsilon = rates(env, agent)
        here = reset(env)
        while playing(env):
            s, a = here, epsilon_greedy(env, q, here, epsilon)
            reward, next_s, done = step(env, a)
            remember(model, s, a, reward, next_s, done)
            here = next_s
            for update in range(1 + planning_steps):
                if update > 0:
                    s, a, reward, next_s, done = recalled(env, model, kappa > 0)
                    reward += kappa * math.sqrt(model.sizes[_STEPS] - model.last_tried[s, a])
                future = 0.0 if done else best_value(q, next_s)
                q[s, a] += step_size(agent, alpha, s, a) * (reward + gamma * future - q[s, a])
            env.counters[UPDATES] += 1 + planning_steps


@helper
def remember(model: Experience, s: int, a: int, reward: float, next_s: int, done: bool) -> None:
    if model.n_tried[s] == 0:
        model.states[model.sizes[_STATES]] = s
        model.sizes[_STATES] += 1
    if model.tries[s, a] == 0:
        model.tried[s, model.n_tried[s]] = a
        model.n_tried[s] += 1
    model.sizes[_STEPS] += 1
    model.last_tried[s, a] = model.sizes[_STEPS]
    outcome = model.newest[s, a]
    while outcome and model.keeps_last_only:
        model.tries[s, a], model.counts[outcome], outcome = 0, 0, model.older[outcome]
    model.tries[s, a] += 1
    outcome = model.newest[s, a]
    while outcome and (model.successors[outcome] != next_s or model.done[outcome] != done):
        outcome = model.older[outcome]
    if not outcome:
        model.sizes[_OUTCOMES] += 1
        outcome = model.sizes[_OUTCOMES]
        model.older[outcome], model.newest[s, a] = model.newest[s, a], outcome
        model.successors[outcome], model.done[outcome] = next_s, done
        model.older_into[outcome], model.newest_into[next_s] = model.newest_into[next_s], outcome
        model.pairs[outcome] = s * model.tries.shape[1] + a
    model.counts[outcome] += 1
    model.mean_rewards[outcome] += (reward - model.mean_rewards[outcome]) / model.counts[outcome]


@helper
def recalled(env: Env, model: Experience, untried_too: bool) -> tuple[int, int, float, int, bool]:
    """A state that was seen, an action that was taken there, and one of its outcomes.

    An action that was never taken is imagined to stay put and pay nothing.
    """
    s = model.states[int(uniform(env) * model.sizes[_STATES])]
    a = any_action(env, s) if untried_too else model.tried[s, int(uniform(env) * model.n_tried[s])]
    if model.tries[s, a] == 0:
        return s, a, 0.0, s, False
    outcome, skipped = model.newest[s, a], int(uniform(env) * model.tries[s, a])
    while skipped >= model.counts[outcome]:
        outcome, skipped = model.older[outcome], skipped - model.counts[outcome]
    return s, a, model.mean_rewards[outcome], model.successors[outcome], model.done[outcome]
