"""How often a policy's episodes are in each state."""

from collections.abc import Iterator

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.exact.horizon import check_work
from pe_gym.exact.problem import mdp_of, policy_chain, rows_of
from pe_gym.model import Model
from pe_gym.solvers.chain import Chain, chain_of
from pe_gym.solvers.graph import chains as graph
from pe_gym.solvers.linear.occupancy import occupancy


def expected_visits(
    model: Model, probabilities: Floats, *, gamma: float = 1.0, horizon: int | None = None
) -> Floats:
    """The discounted expected number of steps taken from each state: ``inf`` in a loop."""
    start = model.required_start("counting visits")
    chain = policy_chain(model, probabilities, gamma)
    if horizon is not None:
        check_work(horizon, len(chain.targets) + chain.n_states)
        return _total(start, (chain for _ in range(horizon)))
    reached = model.reachable(probabilities > 0)
    looping = np.zeros(model.n_states, bool)
    if chain.leak.min() == 0:
        labels, _ = graph.components(chain)
        looping = graph.closed_components(chain, labels)[labels]
    visits = occupancy(chain.stopped_at(looping | ~reached), start)
    return np.where(reached, np.where(looping, np.inf, visits), 0.0)


def timed_visits(model: Model, actions: Ints, gamma: float = 1.0) -> Floats:
    """The same for ``(H, S)`` actions."""
    chains = (chain_of(mdp_of(model), rows_of(model, chosen), gamma) for chosen in actions)
    return _total(model.required_start("counting visits"), chains)


def step_forward(chain: Chain, presence: Floats) -> Floats:
    """Where episodes are one step later."""
    moving = np.repeat(presence, np.diff(chain.offsets)) * chain.chances
    return presence * chain.stay + np.bincount(chain.targets, moving, chain.n_states)


def _total(presence: Floats, chains: Iterator[Chain]) -> Floats:
    visits = np.zeros_like(presence)
    for chain in chains:
        visits += presence
        presence = step_forward(chain, presence)
        if presence.max() < 1e-300:
            break
    return visits
