"""Iterative policy evaluation, as in section 4.1 of Sutton and Barto.

    Loop:
        Δ ← 0
        For each state s:
            v ← V(s)
            V(s) ← Σ_a π(a|s) Σ_{s', r} p(s', r | s, a) [r + γ V(s')]
            Δ ← max(Δ, |v - V(s)|)
    until Δ < θ

This is the code that runs for ``method="in_place"`` and ``method="two_array"``.
"""

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.mdp import Dynamics


@Kernel
def policy_evaluation(
    dynamics: Dynamics,
    pi: Floats,
    gamma: float,
    theta: float,
    most_sweeps: int,
    in_place: bool,
    states: Ints,
    values: Floats,
    previous: Floats,
) -> tuple[int, float]:
    """Sweeps ``values``. Gives the number of sweeps and the last Δ.

    A backup in place reads the newest values; with two arrays, it reads the ``previous`` sweep's.
    """
    actions, outcomes, p, successor, done, expected_reward = dynamics
    v = values if in_place else previous
    sweeps = 0
    while True:
        for s in range(len(values)):
            previous[s] = values[s]
        delta = 0.0
        for s in states:
            value = 0.0
            for a in range(actions[s], actions[s + 1]):
                if pi[a] > 0:
                    future = 0.0
                    for o in range(outcomes[a], outcomes[a + 1]):
                        if not done[o]:
                            future += p[o] * v[successor[o]]
                    value += pi[a] * (expected_reward[a] + gamma * future)
            values[s] = value
            delta = max(delta, abs(value - previous[s]))
        sweeps += 1
        if delta < theta or sweeps == most_sweeps:
            return sweeps, delta
