"""Times discovery against the bare ``step()`` calls that it cannot avoid.

python scripts/benchmark/discovery.py [PART ...]
"""

import argparse
import importlib.util
from collections.abc import Callable
from functools import partial
from time import process_time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from timing import header, row, shown

import pe_gym as pe

MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]


class Room(gym.Env):
    """A square grid with an exit in the far corner, and a step count that truncates."""

    def __init__(self, side: int, slip: float = 0.0) -> None:
        self.side, self.slip = side, slip
        self.observation_space, self.action_space = Discrete(side * side), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = self.steps = 0
        return 0, {}

    def step(self, action):
        if self.slip and self.np_random.random() < self.slip:
            action = (action + 1) % 4
        down, right = MOVES[action]
        self.row = min(max(self.row + down, 0), self.side - 1)
        self.column = min(max(self.column + right, 0), self.side - 1)
        self.steps += 1
        cell = self.row * self.side + self.column
        truncated = self.steps >= 5000
        return cell, -1.0, cell == self.side**2 - 1, truncated, {}


class ArrayRoom(gym.Env):
    """The same grid, with the position in an array, as in Gymnasium's tutorial."""

    def __init__(self, side: int) -> None:
        self.side, self.moves = side, [np.array(move) for move in MOVES]
        self.observation_space, self.action_space = Box(0, side - 1, (2,), int), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.zeros(2, int)
        return self.position.copy(), {}

    def step(self, action):
        self.position = np.clip(self.position + self.moves[action], 0, self.side - 1)
        return self.position.copy(), -1.0, bool((self.position == self.side - 1).all()), False, {}


class Wide(gym.Env):
    """Each step is one ``choice`` from a row of a table, which is the size of ICU-Sepsis's."""

    def __init__(self, states: int = 716, actions: int = 25, successors: int = 84) -> None:
        rng = np.random.default_rng(0)
        self.table = rng.random((states, actions, states))
        self.table *= self.table.argsort() < successors
        self.table /= self.table.sum(axis=2, keepdims=True)
        self.rewards = np.zeros_like(self.table)
        self.rewards[:, :, -1] = 1
        self.observation_space, self.action_space = Discrete(states), Discrete(actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        before = self.state
        self.state = self.np_random.choice(len(self.table), p=self.table[before, action])
        reward = self.rewards[before, action, self.state]
        return self.state, reward, self.state >= len(self.table) - 2, False, {}


class Jumps(gym.Env):
    """Each step lands on a free cell among the next 25, by a loop of draws or by one choice."""

    observation_space, action_space = Discrete(1000), Discrete(2)

    def __init__(self, redraws: bool) -> None:
        self.redraws = redraws
        self.is_blocked = [cell % 5 == 0 for cell in range(1025)]
        self.wrapped = [cell % 1000 for cell in range(1025)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 1
        return 1, {}

    def step(self, action):
        if self.redraws:
            cell = 0
            while self.is_blocked[cell]:
                cell = self.cell + int(self.np_random.integers(25))
        else:
            free = [cell for cell in range(self.cell, self.cell + 25) if not self.is_blocked[cell]]
            cell = int(self.np_random.choice(free))
        self.cell = self.wrapped[cell]
        return self.cell, float(action), False, False, {}


class Queues(gym.Env):
    """Two queues with no cap."""

    observation_space, action_space = Box(0, np.inf, (2,), int), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lengths = [0, 0]
        return np.array(self.lengths), {}

    def step(self, action):
        self.lengths[action] = max(self.lengths[action] - 1, 0)
        for queue in range(2):
            self.lengths[queue] += int(self.np_random.random() < 0.4)
        return np.array(self.lengths), -sum(self.lengths), False, False, {}


def timed(call: Callable[[], object]) -> tuple[float, object]:
    began = process_time()
    result = call()
    return process_time() - began, result


def bare_step(env: gym.Env, steps: int = 5000) -> float:
    """The time of one ``step()`` in random play, without the resets."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)
    began, resetting = process_time(), 0.0
    for action in actions:
        if any(env.step(action)[2:4]):
            resetting += timed(partial(env.reset, seed=0))[0]
    return (process_time() - began - resetting) / steps


def steps_needed(model: pe.Model) -> int:
    """One for each state, action and outcome."""
    return int(np.diff(model.outcomes.offsets[:: model.n_actions])[~model.terminal].sum())


def minigrid() -> None:
    if importlib.util.find_spec("minigrid") is None:
        return
    header("MiniGrid, seed 0", "States", "Read", "Times the bare steps", "Read and solved")
    for task in ("Empty-16x16", "DoorKey-8x8", "KeyCorridorS3R2", "MultiRoom-N6"):
        make = partial(gym.make, f"minigrid:MiniGrid-{task}-v0")
        seconds, model = timed(partial(pe.discover, make(), reset_seed=0))
        ratio = seconds / (bare_step(make().unwrapped) * steps_needed(model))
        solving, _ = timed(partial(pe.solve, model, gamma=1))
        row(task, f"{model.n_states:,}", shown(seconds), f"{ratio:.1f}", shown(seconds + solving))


def ordinary() -> None:
    header("Env", "States", "Read", "Bare step", "On top of each step")
    for name, make in {
        "Grid": partial(Room, 317),
        "Grid that slips": partial(Room, 120, 0.2),
        "Grid in NumPy arrays": partial(ArrayRoom, 120),
    }.items():
        seconds, model = timed(partial(pe.discover, make(), max_states=200_000))
        bare = bare_step(make())
        extra = seconds / steps_needed(model) - bare
        row(name, f"{model.n_states:,}", shown(seconds), shown(bare), shown(extra))


def draws() -> None:
    header("Draw", "Outcomes", "Read")
    for name, env in {
        "One wide `choice`": Wide(),
        "A free cell, by `choice`": Jumps(redraws=False),
        "A free cell, drawn until it fits": Jumps(redraws=True),
    }.items():
        seconds, model = timed(partial(pe.discover, env))
        row(name, f"{steps_needed(model):,}", shown(seconds))


def refusals() -> None:
    def refuse(env: object) -> None:
        try:
            pe.discover(env)
        except pe.ModelError:
            return
        raise AssertionError(f"{env} was read")

    header("Refusal", "Time")
    row("Two queues with no cap", shown(timed(partial(refuse, Queues()))[0]))
    if importlib.util.find_spec("minigrid") is not None:
        seconds, _ = timed(partial(refuse, "minigrid:MiniGrid-DoorKey-8x8-v0"))
        row("DoorKey-8x8 with no seed", shown(seconds))


PARTS = {part.__name__: part for part in (minigrid, ordinary, draws, refusals)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    pe.solve(Room(3), gamma=1)  # loads and compiles what the rest will use
    for name in parser.parse_args().parts or PARTS:
        PARTS[name]()
