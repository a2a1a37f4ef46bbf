"""Temporal-difference learning, as in Sutton and Barto's chapters 6, 7 and 12.

Step ``t`` goes from ``states[t]`` to ``successors[t]`` and pays ``rewards[t]``. ``done[t]`` marks
termination alone. A time limit is not part of the problem, so a truncated step still bootstraps.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.sampling.play.steps import Steps

# Any power above 1/2 converges. Near 1, early errors fade too slowly when episodes are long.
_STEP_SIZE_DECAY = 0.51
_NEGLIGIBLE_TRACE = 1e-16


@Kernel
def td0(steps: Steps, gamma: float, alpha: Floats, values: Floats) -> None:
    """V(S) ← V(S) + α [R + γ V(S') - V(S)]"""
    _, states, _, rewards, successors, done = steps
    for t in range(len(states)):
        future = 0.0 if done[t] else values[successors[t]]
        target = rewards[t] + gamma * future
        values[states[t]] += alpha[t] * (target - values[states[t]])


@Kernel
def n_step_td(steps: Steps, gamma: float, alpha: Floats, values: Floats, n: int) -> None:
    """The same update, towards n real rewards and then the estimate."""
    offsets, states, _, rewards, successors, done = steps
    for episode in range(len(offsets) - 1):
        for t in range(offsets[episode], offsets[episode + 1]):
            last = min(t + n, offsets[episode + 1]) - 1
            target = 0.0 if done[last] else values[successors[last]]
            for k in range(last, t - 1, -1):
                target = rewards[k] + gamma * target
            values[states[t]] += alpha[t] * (target - values[states[t]])


@Kernel
def td_lambda(steps: Steps, gamma: float, alpha: Floats, values: Floats, lam: float) -> None:
    """Each TD error also updates earlier states, by a trace that fades by γλ a step.

    The traces are Dutch ones, with α folded in. They never pass 1, so no update overshoots.
    ``eligible[:count]`` lists the states that have a trace.
    """
    offsets, states, _, rewards, successors, done = steps
    traces, eligible = np.zeros(len(values)), np.empty(len(values), np.int64)
    for episode in range(len(offsets) - 1):
        count = 0
        for t in range(offsets[episode], offsets[episode + 1]):
            future = 0.0 if done[t] else values[successors[t]]
            error = rewards[t] + gamma * future - values[states[t]]
            if traces[states[t]] == 0:
                eligible[count] = states[t]
                count += 1
            traces[states[t]] += alpha[t] * (1 - traces[states[t]])
            for i in range(count - 1, -1, -1):
                state = eligible[i]
                values[state] += traces[state] * error
                traces[state] *= gamma * lam
                if traces[state] < _NEGLIGIBLE_TRACE or t == offsets[episode + 1] - 1:
                    count -= 1
                    traces[state], eligible[i] = 0.0, eligible[count]


def step_sizes(states: Ints, n_states: int, alpha: float | None) -> Floats:
    """α for each step: constant if given, else k^(-0.51) on a state's k-th visit."""
    if alpha is not None:
        return np.full(len(states), alpha)
    visits, earlier = np.zeros(n_states, np.int32), np.empty(len(states), np.int32)
    _count_earlier(states, visits, earlier)
    sizes: Floats = np.arange(1.0, visits.max() + 1) ** -_STEP_SIZE_DECAY
    return sizes[earlier]


@Kernel
def _count_earlier(states: Ints, visits: Ints, earlier: Ints) -> None:
    for t in range(len(states)):
        earlier[t] = visits[states[t]]
        visits[states[t]] += 1
