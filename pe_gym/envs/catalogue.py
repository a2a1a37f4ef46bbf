"""The envs that come ready to run: Gymnasium's toy-text ones and ours."""

import inspect
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from pe_gym.envs.grid_world import GridWorld
from pe_gym.errors import ModelError

_TOY_TEXT = {
    "FrozenLake": "Cross a slippery lake without falling into a hole.",
    "FrozenLake8x8": "The same on a larger lake.",
    "CliffWalking": "Walk along a cliff's edge to the goal.",
    "CliffWalkingSlippery": "The same on slippery ground.",
    "Taxi": "Fetch a passenger and deliver them.",
    "Blackjack": "Hit or stick against the dealer, with an endless deck.",
}


@dataclass(frozen=True)
class Entry:
    id: str
    summary: str
    details: str
    time_limit: int | None
    arguments: dict[str, Any]
    """Each argument's default."""


def catalogue() -> list[Entry]:
    specs = gym.registry.values()
    toy_text = [spec for spec in specs if spec.namespace is None and spec.name in _TOY_TEXT]
    return list(map(_entry, toy_text + [spec for spec in specs if spec.namespace == "pe_gym"]))


def entry_for(env_id: str) -> Entry:
    entries = {entry.id: entry for entry in catalogue()}
    if env_id not in entries:
        hints = "".join(f" Did you mean {near}?" for near in get_close_matches(env_id, entries, 1))
        raise ModelError(f"{env_id!r} is not among the envs that pe-gym envs lists.{hints}")
    return entries[env_id]


def _entry(spec: EnvSpec) -> Entry:
    creator: Any = load_env_creator(str(spec.entry_point))
    text = (inspect.getdoc(creator) or "") if spec.namespace else _TOY_TEXT[spec.name]
    summary, _, details = text.replace("``", "").partition("\n\n")
    parameters = inspect.signature(creator).parameters.values()
    arguments = {p.name: p.default for p in parameters if p.default is not p.empty} | spec.kwargs
    arguments.pop("render_mode", None)
    if issubclass(creator, GridWorld):
        arguments |= creator().settings
    return Entry(spec.id, summary, details, spec.max_episode_steps, arguments)
