"""A corridor written by hand, with its own table. Copy it to start an env of your own.

    pe-gym evaluate envs/corridor.py --policy uniform --gamma 0.9

Three cells, a wall on the left and the exit on the right. Every step pays -1.
"""

import gymnasium as gym

LEFT, RIGHT = 0, 1


class Corridor(gym.Env):
    action_names = ("left", "right")

    def __init__(self, length=3):
        exit_state = length
        self.observation_space = gym.spaces.Discrete(length + 1)
        self.action_space = gym.spaces.Discrete(2)
        self.layout = ["S" + "." * (length - 1) + "G"]

        # P[state][action] lists the outcomes: (probability, next state, reward, done).
        self.P = {}
        for state in range(length):
            self.P[state] = {
                LEFT: [(1.0, max(state - 1, 0), -1.0, False)],
                RIGHT: [(1.0, state + 1, -1.0, state + 1 == exit_state)],
            }
        self.P[exit_state] = {action: [(1.0, exit_state, 0.0, True)] for action in (LEFT, RIGHT)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return self.s, {}

    def step(self, action):
        outcomes = self.P[self.s][action]
        drawn = self.np_random.choice(len(outcomes), p=[outcome[0] for outcome in outcomes])
        _, self.s, reward, done = outcomes[drawn]
        return self.s, reward, done, False, {}
