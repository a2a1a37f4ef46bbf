"""Episodes that start at a chosen observation."""

from typing import Any

import numpy as np

from pe_gym.model import Model


def starting_at(model: Model, observation: Any) -> Model:
    """The states behind the observation count as they do at a reset, or else equally."""
    if observation is None:
        return model
    interface = model.interface
    key = interface.observations.keys[interface.position_in(observation)]
    weights = [] if model.start is None else [model.start, interface.reached.astype(np.float64)]
    states, start = interface.states_behind(key), np.zeros(model.n_states)
    start[states] = interface.shares(weights)[states]
    return model.replace(start=start)
