"""Stable-Baselines3's ``VecEnv`` behind the interface of Gymnasium's vector envs."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

_PACKAGE = "stable_baselines3.common.vec_env"


def is_vec_env(env: Any, kind: str = "VecEnv") -> bool:
    return _PACKAGE in sys.modules and isinstance(env, getattr(sys.modules[_PACKAGE], kind))


class VecEnvAdapter(gym.vector.VectorEnv):
    """Its info is a list with a dict for each copy, as under ``DictInfoToList``."""

    autoreset_mode = "SameStep"

    def __init__(self, original: Any) -> None:
        self.original, self.num_envs = original, original.num_envs
        self.single_observation_space = original.observation_space
        self.single_action_space = original.action_space
        self.observation_space = batch_space(original.observation_space, self.num_envs)
        self.action_space = batch_space(original.action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self.original.seed(seed)
        if options is not None:
            self.original.set_options(options)
        observations = self.original.reset()
        return observations, self._innermost().reset_infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, done, infos = self.original.step(actions)
        truncated = done & np.array([bool(info.get("TimeLimit.truncated")) for info in infos])
        infos = [
            {**first, "final_obs": info["terminal_observation"]} if over else info
            for info, first, over in zip(infos, self._innermost().reset_infos, done, strict=True)
        ]
        return observations, rewards, done & ~truncated, truncated, infos

    def call(self, name: str) -> tuple[Any, ...]:
        return tuple(self.original.env_method(name))

    def _innermost(self) -> Any:
        return self.original.unwrapped
