"""Small envs written in a line or two, for the tests of discovery."""

import gymnasium as gym


class Walk(gym.Env):
    """Cells 0 to 3, where 3 ends the episode; action 1 moves right and 0 left, for -1.

    `begin(env)` runs at each reset. `after(env)` runs after each move, and may return a reward.
    """

    def __init__(self, after=None, begin=None, **attributes):
        self.observation_space = gym.spaces.Discrete(4)
        self.action_space = gym.spaces.Discrete(2)
        self.after, self.begin = after, begin
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps, self.late = 0, 0, False
        if self.begin:
            self.begin(self)
        return self.cell, {}

    def step(self, action):
        self.cell = max(self.cell + 2 * action - 1, 0)
        self.steps += 1
        self.last_action = action
        reward = self.after(self) if self.after else None
        reward = -1 if reward is None else reward
        return self.cell, reward, self.cell == 3, self.late, {"steps": self.steps}


def setting(**values):
    """A hook that sets each attribute to `value(env)`."""

    def hook(env):
        for name, value in values.items():
            setattr(env, name, value(env))

    return hook


def rewards_along(model, actions):
    """What a deterministic model pays for these actions."""
    state, paid = int(model.start.argmax()), []
    for step, action in enumerate(actions):
        first, last = model.outcomes.offsets[state * model.n_actions + action :][:2]
        assert last == first + 1
        state = model.outcomes.successors[first]
        paid.append(model.rewards_at(step)[first])
    return paid
