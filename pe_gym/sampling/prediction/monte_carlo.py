"""Monte Carlo estimates: averages of the returns that followed each state.

All four (Sutton and Barto's sections 5.1 and 5.5) are Σ ρG / Σ weight over some of the visits.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.sampling.play.steps import Steps


def averaged_returns(
    steps: Steps,
    n_states: int,
    gamma: float,
    *,
    every_visit: bool = False,
    ratios: Floats | None = None,
    weighted: bool = False,
) -> tuple[Floats, Floats, Ints]:
    """Values, standard errors and the number of visits used. ``ratios`` is π/b at each step."""
    # One entry for each state that an episode visits: its visits are not independent, but
    # different episodes are, so standard errors must be taken over these.
    room = int(np.minimum(np.diff(steps.offsets), n_states).sum())
    states, totals, weights = np.empty(room, np.int32), np.empty(room), np.empty(room)
    used = _sum_by_episode(
        steps.offsets,
        steps.states,
        steps.rewards,
        np.empty(0) if ratios is None else ratios,
        gamma,
        every_visit,
        weighted,
        np.full(n_states, -1),
        states,
        totals,
        weights,
    )
    states, totals, weights = states[:used], totals[:used], weights[:used]
    episodes, weight = np.bincount(states, None, n_states), np.bincount(states, weights, n_states)
    with np.errstate(all="ignore"):  # no data gives NaN, as it should
        values = np.bincount(states, totals, n_states) / weight
        residuals = (totals - values[states] * weights) / weight[states]
        variances = np.bincount(states, residuals**2, n_states) * episodes / (episodes - 1)
    informative = np.bincount(states, weights > 0, n_states) > 1
    stderr = np.where(informative, np.sqrt(variances), np.nan)
    return values, stderr, weight.astype(np.int64) if every_visit else episodes


@Kernel
def _sum_by_episode(
    offsets: Ints,
    states: Ints,
    rewards: Floats,
    ratios: Floats,
    gamma: float,
    every_visit: bool,
    weighted: bool,
    entry_of: Ints,
    visited: Ints,
    totals: Floats,
    weights: Floats,
) -> int:
    used = 0
    for episode in range(len(offsets) - 1):
        first_entry, following, rho = used, 0.0, 1.0
        for t in range(offsets[episode + 1] - 1, offsets[episode] - 1, -1):
            following = rewards[t] + gamma * following
            if len(ratios):
                rho *= ratios[t]
            state = states[t]
            if entry_of[state] < first_entry:
                entry_of[state], visited[used], totals[used], weights[used] = used, state, 0.0, 0.0
                used += 1
            entry = entry_of[state]
            if every_visit:
                totals[entry] += following
                weights[entry] += 1.0
            else:  # going backwards, the first visit is the last to write
                totals[entry] = rho * following
                weights[entry] = rho if weighted else 1.0
    return used
