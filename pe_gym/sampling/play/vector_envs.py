"""Episodes played on a vector env, in any autoreset mode."""

from bisect import bisect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.vector.utils import iterate

from pe_gym.adapters import time_limit_of
from pe_gym.adapters.vectors import copies_in
from pe_gym.errors import ModelError
from pe_gym.progress import Progress
from pe_gym.sampling.play.actors import Actor
from pe_gym.sampling.play.recording import LONGEST_EPISODE, Recording, locator, policy_dice
from pe_gym.sampling.play.simulation import too_long


def shared_time_limit(env: Any) -> int | None:
    """The time limit of every copy, if they can be seen and have the same one."""
    try:
        with copies_in(env.unwrapped) as copies:
            limits = set(map(time_limit_of, copies))
    except ModelError:
        return None
    return limits.pop() if len(limits) == 1 else None


@dataclass
class _Slot:
    """One copy. Each plays a fixed share: taking the first to finish would favour short ones."""

    remaining: int
    visited: list[int] = field(default_factory=list)
    """Empty between episodes."""
    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    resetting: bool = False

    def begin(self, position: int) -> None:
        self.visited = [position] if self.remaining else []
        self.actions, self.rewards, self.resetting = [], [], False


def play_vector(
    env: Any, act: Actor, recording: Recording, episodes: int, horizon: int | None, seed: int | None
) -> None:
    locate, uniform = locator(recording.positions, env.single_observation_space), policy_dice(seed)
    first_action = int(env.single_action_space.start)
    mode = env.metadata.get("autoreset_mode", "NextStep")
    mode = getattr(mode, "value", mode)
    slots = [_Slot(len(range(i, episodes, env.num_envs))) for i in range(env.num_envs)]
    # Gymnasium gives copy i the seed + i, so runs with neighbouring seeds would share episodes.
    seed = None if seed is None else int(np.random.SeedSequence(seed).generate_state(1)[0])

    def choose(slot: _Slot) -> int:
        if not slot.visited:
            return 0
        rule = act(len(slot.actions), slot.visited[-1])
        slot.actions.append(rule if isinstance(rule, int) else bisect(rule, uniform()))
        return slot.actions[-1]

    def begin(observations: Any, chosen: Any) -> None:
        for i, observation in enumerate(iterate(env.observation_space, observations)):
            if chosen[i]:
                slots[i].begin(locate(observation))

    with Progress("playing", episodes) as progress:
        while remaining := sum(slot.remaining for slot in slots):
            progress.update(episodes - remaining)
            # At the start, and when each copy with work left was cut off by the horizon.
            if not any(slot.visited or (slot.resetting and slot.remaining) for slot in slots):
                begin(env.reset(seed=seed)[0], [True] * len(slots))
                seed = None
            actions = first_action + np.array([choose(slot) for slot in slots])
            observations, rewards, terminated, truncated, info = env.step(actions)
            over, fresh = terminated | truncated, [slot.resetting for slot in slots]
            for i, observation in enumerate(iterate(env.observation_space, observations)):
                slot = slots[i]
                if slot.visited:
                    replaced = over[i] and mode == "SameStep"
                    slot.visited.append(locate(_final(info, i) if replaced else observation))
                    slot.rewards.append(rewards[i])
                    if over[i] or len(slot.actions) == horizon:
                        recording.add(slot.visited, slot.actions, slot.rewards, terminated[i])
                        slot.remaining, slot.visited = slot.remaining - 1, []
                    elif horizon is None and len(slot.actions) == LONGEST_EPISODE:
                        raise too_long(LONGEST_EPISODE)
                slot.resetting = over[i] and mode == "NextStep"
            if mode == "Disabled" and over.any():
                observations = env.reset(options={"reset_mask": over})[0]
            starting = fresh if mode == "NextStep" else over
            if any(starting):
                begin(observations, starting)


def _final(info: Any, copy: int) -> Any:
    """The last observation of an episode whose env has already been reset."""
    return info[copy]["final_obs"] if isinstance(info, list) else info["final_obs"][copy]
