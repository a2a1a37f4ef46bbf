"""A corridor with no table: its exact model is read from reset() and step().

    pe-gym solve envs/windy_corridor.py --gamma 0.9

The exit is on the right, and every step pays -1. After each move a gust may blow the walker one
cell back, and gusts are likelier near the exit.
"""

import gymnasium as gym

LEFT, RIGHT = 0, 1


class WindyCorridor(gym.Env):
    action_names = ("left", "right")

    def __init__(self, length=5, wind=0.5):
        self.length, self.wind = length, wind
        self.observation_space = gym.spaces.Discrete(length + 1)
        self.action_space = gym.spaces.Discrete(2)
        self.layout = ["S" + "." * (length - 1) + "G"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        self.gusts = 0
        return self.cell, {}

    def step(self, action):
        self.cell = max(self.cell + (1 if action == RIGHT else -1), 0)
        if self.np_random.random() < self.wind * self.cell / self.length:
            self.cell -= 1
            self.gusts += 1  # only reported, so it is no part of the state
        return self.cell, -1.0, self.cell == self.length, False, {"gusts": self.gusts}
