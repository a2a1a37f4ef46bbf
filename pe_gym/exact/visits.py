"""Until its test has moved to ``occupancy``."""

from pe_gym.arrays import Floats
from pe_gym.exact.process import Process
from pe_gym.model import Model
from pe_gym.policy import Policy


def expected_visits(model: Model, probabilities: Floats) -> Floats:
    return Process(model, Policy.of_rule(model.interface, probabilities)).visits(1.0).counts
