"""The ids of Gymnasium's toy-text envs, which differ between supported versions."""

import gymnasium as gym


def _newest(name):
    return max((known for known in gym.registry if known.startswith(f"{name}-v")), default=None)


CLIFF = _newest("CliffWalking")
SLIPPERY_CLIFF = _newest("CliffWalkingSlippery")
TAXI = _newest("Taxi")
