"""The layers of a wrapped env, and which of them are known to leave its episodes alone."""

from typing import Any, TypeAlias

import gymnasium as gym

Env: TypeAlias = gym.Env[Any, Any]

_TIME_LIMIT = "gymnasium.wrappers.common.TimeLimit"
_WATCHERS = {
    "gym.core.Wrapper",
    "gym.wrappers.env_checker.PassiveEnvChecker",
    "gym.wrappers.human_rendering.HumanRendering",
    "gym.wrappers.monitor.Monitor",
    "gym.wrappers.order_enforcing.OrderEnforcing",
    "gym.wrappers.record_video.RecordVideo",
    "gym.wrappers.render_collection.RenderCollection",
    "gymnasium.core.Wrapper",
    "gymnasium.wrappers.common.OrderEnforcing",
    "gymnasium.wrappers.common.PassiveEnvChecker",
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
    "minari.data_collector.data_collector.DataCollector",
    "stable_baselines3.common.monitor.Monitor",
}
"""Wrappers that check, draw or record each step, and change nothing."""


def layers_of(env: Env) -> list[Env]:
    """The wrappers from the outside in, then the env itself."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    return layers


def author_of(layer: Env, method: str) -> str | None:
    """The class whose source holds the code that ``layer.method()`` runs.

    A subclass or a patch changes the answer, even under ``functools.wraps``.
    """
    bound: Any = getattr(layer, method, None)
    if getattr(bound, "__self__", None) is not layer or not hasattr(bound, "__code__"):
        return None
    qualified = f"{bound.__globals__.get('__name__')}.{bound.__code__.co_qualname}"
    return qualified.removesuffix(f".{method}")


def only_watches(layer: Env) -> bool:
    """Whether this wrapper only watches."""
    return {author_of(layer, "step"), author_of(layer, "reset")} <= _WATCHERS


def is_time_limit(layer: Env) -> bool:
    return author_of(layer, "step") == author_of(layer, "reset") == _TIME_LIMIT


def change_nothing(wrappers: list[Env]) -> bool:
    """Whether the wrappers, apart from a time limit, pass every step through as it is."""
    return all(only_watches(layer) or is_time_limit(layer) for layer in wrappers)


def time_limit_of(env: Env) -> int | None:
    """The smallest ``TimeLimit`` in the stack. ``env.spec`` reports only the outermost."""
    limits = (layer for layer in layers_of(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return tightest(*(layer._max_episode_steps for layer in limits))


def tightest(*limits: int | None) -> int | None:
    return min((int(limit) for limit in limits if limit is not None), default=None)
