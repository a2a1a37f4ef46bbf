"""Dyna-Q, as in Sutton and Barto's section 8.2.

The book's model keeps one outcome of each action. This one keeps them all with their counts, which
is the same in a deterministic env and stays right in any other.
"""

from typing import NamedTuple, Self

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.learning.control.acting import (
    Agent,
    Env,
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

_STATES, _OUTCOMES = range(2)


class Experience(NamedTuple):
    """A pair's outcomes form a list: ``newest[s, a]``, then ``older`` of that, until 0."""

    sizes: Ints
    """How many ``states`` have been acted in, and how many outcomes seen."""
    states: Ints
    n_tried: Ints
    tried: Ints
    """The actions taken at ``s`` are ``tried[s, :n_tried[s]]``."""
    tries: Ints
    newest: Ints
    older: Ints
    counts: Ints
    successors: Ints
    mean_rewards: Floats
    done: Mask

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_outcomes: int) -> Self:
        def zeros(*size: int) -> Ints:
            return np.zeros(size, np.int64)

        room = n_outcomes + 1
        return cls(
            sizes=zeros(2),
            states=zeros(shape[0]),
            n_tried=zeros(shape[0]),
            tried=zeros(*shape),
            tries=zeros(*shape),
            newest=zeros(*shape),
            older=zeros(room),
            counts=zeros(room),
            successors=zeros(room),
            mean_rewards=np.zeros(room),
            done=np.zeros(room, bool),
        )


@Kernel
def dyna_q(env: Env, agent: Agent, model: Experience, planning_steps: int) -> None:
    """Q-learning on each real step, and then on so many steps drawn from the model."""
    q, gamma = agent.q, agent.gamma
    while wants_episode(env):
        alpha, epsilon = rates(env, agent)
        here = reset(env)
        while playing(env):
            s, a = here, epsilon_greedy(env, q, here, epsilon)
            reward, next_s, done = step(env, a)
            _remember(model, s, a, reward, next_s, done)
            here = next_s
            for update in range(1 + planning_steps):
                if update > 0:
                    s, a, reward, next_s, done = recalled(env, model)
                future = 0.0 if done else best_value(q, next_s)
                q[s, a] += step_size(agent, alpha, s, a) * (reward + gamma * future - q[s, a])


@helper
def _remember(model: Experience, s: int, a: int, reward: float, next_s: int, done: bool) -> None:
    if model.n_tried[s] == 0:
        model.states[model.sizes[_STATES]] = s
        model.sizes[_STATES] += 1
    if model.tries[s, a] == 0:
        model.tried[s, model.n_tried[s]] = a
        model.n_tried[s] += 1
    model.tries[s, a] += 1
    outcome = model.newest[s, a]
    while outcome and (model.successors[outcome] != next_s or model.done[outcome] != done):
        outcome = model.older[outcome]
    if not outcome:
        model.sizes[_OUTCOMES] += 1
        outcome = model.sizes[_OUTCOMES]
        model.older[outcome], model.newest[s, a] = model.newest[s, a], outcome
        model.successors[outcome], model.done[outcome] = next_s, done
    model.counts[outcome] += 1
    model.mean_rewards[outcome] += (reward - model.mean_rewards[outcome]) / model.counts[outcome]


@helper
def recalled(env: Env, model: Experience) -> tuple[int, int, float, int, bool]:
    """A state that was seen, an action that was taken there, and one of its outcomes."""
    s = model.states[int(uniform(env) * model.sizes[_STATES])]
    a = model.tried[s, int(uniform(env) * model.n_tried[s])]
    outcome, skipped = model.newest[s, a], int(uniform(env) * model.tries[s, a])
    while skipped >= model.counts[outcome]:
        outcome, skipped = model.older[outcome], skipped - model.counts[outcome]
    return s, a, model.mean_rewards[outcome], model.successors[outcome], model.done[outcome]
