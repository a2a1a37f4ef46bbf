"""Episodes played on a real env."""

from array import array
from bisect import bisect
from collections.abc import Callable, Hashable, Sequence
from random import Random
from typing import Any

import numpy as np
from gymnasium import spaces

from pe_gym.adapters.discovery.search.outputs import as_reward, well_formed
from pe_gym.arrays import Floats
from pe_gym.limits import MAX_HORIZON
from pe_gym.model import observation_key
from pe_gym.progress import Progress
from pe_gym.sampling.play.actors import Actor, Positions
from pe_gym.sampling.play.episodes import Totals
from pe_gym.sampling.play.simulation import too_long
from pe_gym.sampling.play.steps import Steps, blank_steps, check_stored

# A run that will outgrow the limit is refused early, but never for a few long episodes.
_STEPS_TO_PROJECT_FROM, _EPISODES_OF_DOUBT = 20_000, 30

LONGEST_EPISODE = MAX_HORIZON // 10
"""With no time limit, an env gets this many steps to end: some seconds of waiting."""


class Recording:
    """Takes finished episodes. Without ``keep_steps``, only their returns at ``gamma`` and 1."""

    def __init__(self, positions: Positions, episodes: int, gamma: float, keep_steps: bool) -> None:
        self._episodes = episodes
        self.positions, self._keep_steps = positions, keep_steps
        self._returns = {discount: array("d") for discount in (gamma, 1.0) if not keep_steps}
        self._totals = array("q"), array("b"), array("i"), array("d")
        self._visited, self._actions, self._rewards = array("i"), array("i"), array("d")

    def add(self, visited: list[int], actions: list[int], rewards: list[Any], ended: bool) -> None:
        """``visited`` has one more entry than ``actions``: where the episode stopped."""
        lengths, terminated, last_positions, last_rewards = self._totals
        try:
            paid = array("d", rewards)
        except TypeError:
            paid = array("d", map(as_reward, rewards))
        lengths.append(len(actions))
        terminated.append(bool(ended))
        last_positions.append(visited.pop())
        last_rewards.append(paid[-1])
        if self._keep_steps:
            self._visited.fromlist(visited)
            self._actions.fromlist(actions)
            self._rewards.extend(paid)
            if (stored := len(self._actions)) > _STEPS_TO_PROJECT_FROM:
                projected = stored * self._episodes / (len(lengths) + _EPISODES_OF_DOUBT)
                check_stored(max(stored, projected))
        for gamma, returns in self._returns.items():
            total = 0.0
            for reward in reversed(paid):
                total = reward + gamma * total
            returns.append(total)

    @property
    def totals(self) -> Totals:
        lengths, terminated, last_positions, last_rewards = map(np.asarray, self._totals)
        return Totals(lengths, terminated.view(bool), last_positions, last_rewards)

    @property
    def distinct_observations(self) -> Sequence[Hashable]:
        return self.positions.in_order()

    def returns(self, gamma: float) -> Floats:
        if gamma in self._returns:
            return np.asarray(self._returns[gamma])
        return self.steps().returns(gamma)

    def steps(self) -> Steps:
        if not self._keep_steps:
            kept = " and ".join(f"{gamma:g}" for gamma in self._returns)
            raise ValueError(
                f"these episodes hold only their returns at gamma {kept}; "
                "roll out again without keep_steps=False"
            )
        totals, states = self.totals, np.asarray(self._visited)
        steps = blank_steps(totals.lengths, totals.terminated)
        steps.successors[:-1] = states[1:]
        steps.successors[steps.offsets[1:] - 1] = totals.last_positions
        return steps._replace(
            states=states, actions=np.asarray(self._actions), rewards=np.asarray(self._rewards)
        )


def locator(positions: Positions, space: Any) -> Callable[[Any], int]:
    """``observation -> position``, with no conversion where the env gives plain numbers."""
    plain = isinstance(space, spaces.Discrete) or (
        isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space)
    )

    def locate(observation: Any) -> int:
        try:
            return positions[observation if plain else observation_key(observation)]
        except TypeError:  # such a space also admits arrays and lists
            return positions[observation_key(observation)]

    return locate


def policy_dice(seed: int | None) -> Callable[[], float]:
    """The policy's random numbers, which no env given the same seed will also draw."""
    return Random(None if seed is None else f"policy {seed}").random


def play(
    env: Any, act: Actor, recording: Recording, episodes: int, horizon: int | None, seed: int | None
) -> None:
    seen = getattr(env, "observation_space", None)
    locate, uniform = locator(recording.positions, seen), policy_dice(seed)
    first_action, env_step = int(env.action_space.start), env.step
    with Progress("playing", episodes) as progress:
        for episode in range(episodes):
            # Seeding every reset would play one episode over and over.
            output = env.reset(seed=seed) if episode == 0 else env.reset()
            observation, _ = well_formed(output, is_reset=True)
            position = locate(observation)
            visited, actions, rewards = [position], [], []
            for step in range(horizon or LONGEST_EPISODE):
                rule = act(step, position)
                action = rule if isinstance(rule, int) else bisect(rule, uniform())
                output = well_formed(env_step(first_action + action), is_reset=False)
                observation, reward, terminated, truncated, _ = output
                position = locate(observation)
                visited.append(position)
                actions.append(action)
                rewards.append(reward)
                if terminated or truncated:
                    break
            else:
                if horizon is None:
                    raise too_long(LONGEST_EPISODE)
            recording.add(visited, actions, rewards, terminated)
            progress.update(episode)
