"""Sorts the ways an episode can end into the few kinds that a reader tells apart."""

from collections.abc import Callable, Hashable

import numpy as np

from pe_gym.model import Model

_TILES = {"G": "at the goal", "H": "in a hole"}
_MOST_KINDS = 6
_LONGEST_NAME = 24


def ending_namer(model: Model) -> Callable[[Hashable, float], str]:
    """``(last observation, last reward) -> name``, such as ``"ends in a hole"``."""
    outcomes, known = model.outcomes, model.distinct_observations
    places: dict[Hashable, str] = {}
    if model.layout is not None:
        for tile, place in _TILES.items():
            cells = model.layout.cells[model.layout.tiles == tile]
            places.update((known[cell], place) for cell in cells[cells >= 0].tolist())
    acting = np.repeat(~model.terminal, np.diff(outcomes.offsets[:: model.n_actions]))
    ends = outcomes.done & acting
    positions = np.unique(model.interface.index[outcomes.successors[ends]]).tolist()
    unnamed = {known[position] for position in positions} - places.keys()
    if len(unnamed) <= _MOST_KINDS and all(len(repr(key)) <= _LONGEST_NAME for key in unnamed):
        places.update((key, f"at {key!r}") for key in unnamed)
    paid = np.unique(outcomes.rewards[ends]).tolist()
    rewards = paid if len(paid) <= _MOST_KINDS else []
    otherwise = "ends elsewhere" if places else "terminated"

    def name(observation: Hashable, reward: float) -> str:
        if observation in places:
            return f"ends {places[observation]}"
        if rewards:  # the nearest, since an env may pay in single precision
            return f"ends with reward {min(rewards, key=lambda listed: abs(listed - reward)):g}"
        return otherwise

    return name
