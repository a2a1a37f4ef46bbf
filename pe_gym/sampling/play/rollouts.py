"""Plays a policy, on a real env or on a model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from pe_gym.adapters import as_model, make_env, time_limit_of
from pe_gym.adapters.wrappers import tightest
from pe_gym.errors import ConvergenceError, ModelError, PolicyError
from pe_gym.exact.forecast.flows import flows_of
from pe_gym.exact.policies import resolve_policy
from pe_gym.exact.process import Process, process_of
from pe_gym.limits import MAX_EPISODES, MAX_HORIZON, checked_count, checked_gamma
from pe_gym.model import Model
from pe_gym.policy import TimedPolicy
from pe_gym.sampling.play.actors import (
    Positions,
    blank_model,
    direct_actor,
    numbered,
    process_actor,
)
from pe_gym.sampling.play.episodes import Episodes, Record
from pe_gym.sampling.play.recording import LONGEST_EPISODE, Recording, play
from pe_gym.sampling.play.simulation import Simulation
from pe_gym.sampling.play.vector_envs import play_vector, shared_time_limit

_MOST_THREADS = 1024


def rollout(
    source: Any,
    policy: Any,
    *,
    episodes: int,
    seed: int | None = None,
    horizon: int | None = None,
    gamma: float | None = None,
    keep_steps: bool = True,
    threads: int | None = None,
) -> Episodes:
    """Plays ``episodes`` episodes, to the env's time limit or to ``horizon`` if that is sooner.

    An env or env id is stepped through its wrappers; a ``Model`` or table is simulated on
    ``threads`` threads (by default, all cores). ``gamma`` is needed only by the policy
    ``"optimal"``. With ``keep_steps=False`` an env's episodes keep just their totals and their
    returns at ``gamma`` and at 1. A model's never hold their steps until those are asked for.
    """
    episodes, seed, horizon = checked_run(episodes, seed, horizon)
    gamma = None if gamma is None else checked_gamma(gamma)
    if threads is not None:
        threads = checked_count("threads", threads, most=_MOST_THREADS)
    with opened(source) as world:
        try:
            model = as_model(world)
        except ModelError as error:
            reason = str(error)
        else:
            process = process_of(model, policy, gamma, horizon)
            played = episodes_of(world, process, episodes, seed, gamma, keep_steps, threads)
            if not (unknown := played.distinct_observations[len(model.distinct_observations) :]):
                return played
            reason = f"the env showed observation {unknown[0]!r}, which its model lacks"
        if isinstance(policy, str) and policy == "optimal":
            raise PolicyError(f'the policy "optimal" needs a model, but {reason}')
        return _without_model(world, policy, episodes, seed, horizon, gamma, keep_steps)


def checked_run(episodes: Any, seed: Any, horizon: Any) -> tuple[int, int | None, int | None]:
    return (
        checked_count("episodes", episodes, most=MAX_EPISODES),
        None if seed is None else checked_count("seed", seed, least=0, most=2**128),
        None if horizon is None else checked_count("horizon", horizon, most=MAX_HORIZON),
    )


@contextmanager
def opened(source: Any) -> Iterator[Any]:
    """An env or a ``Model``. An env that is made here is closed here."""
    if isinstance(source, str):
        with closing(make_env(source)) as env:
            yield env
    else:
        yield source if hasattr(source, "step") else as_model(source)


def limit_of(env: Any) -> int | None:
    return shared_time_limit(env) if isinstance(env, gym.vector.VectorEnv) else time_limit_of(env)


def spaces_of(env: Any) -> tuple[Any, Any]:
    """The spaces of one copy's observations and actions."""
    prefix = "single_" * isinstance(env, gym.vector.VectorEnv)
    names = (f"{prefix}{kind}_space" for kind in ("observation", "action"))
    seen, actions = (getattr(env, name, None) for name in names)
    if not isinstance(actions, spaces.Discrete):
        raise ModelError(f"the env's actions are {actions}; a rollout needs a Discrete space")
    return seen, actions


def episodes_of(
    world: Any,
    process: Process,
    episodes: int,
    seed: int | None,
    gamma: float | None,
    keep_steps: bool = True,
    threads: int | None = None,
) -> Episodes:
    """Plays the process's policy in ``world``. If that is a model, it is the process's own."""
    model, discount = process.model, 1.0 if gamma is None else gamma
    require_steps(process)
    process.require_end()
    record: Record
    if isinstance(world, Model):
        record = Simulation(process, episodes, seed, discount, threads)
    else:
        spaces_of(world)
        if process.horizon is None:
            _require_short(process)
        record = Recording(Positions(model.distinct_observations), episodes, discount, keep_steps)
        _player(world)(world, process_actor(process), record, episodes, process.horizon, seed)

    details = (model.first_action, process.horizon, gamma, seed, model.name)
    return Episodes(record, process, None, None, *details)


def require_steps(process: Process) -> None:
    if process.horizon == 0:
        raise PolicyError("the policy covers no steps, so there is nothing to play")


def _require_short(process: Process) -> None:
    """Says at once what an env would take long to show."""
    try:
        length = flows_of(process).counts.sum()
    except ConvergenceError:
        return  # playing will tell
    if length > LONGEST_EPISODE:
        raise PolicyError(
            f"episodes last {length:.3g} steps on average, and there is no time limit; "
            "give a horizon"
        )


def _without_model(
    env: Any,
    policy: Any,
    episodes: int,
    seed: int | None,
    horizon: int | None,
    gamma: float | None,
    keep_steps: bool,
) -> Episodes:
    seen, actions = spaces_of(env)
    policy = resolve_policy(blank_model([0], None, actions), policy, 1.0)  # unwraps a solution
    positions = Positions(numbered(seen))
    horizon = tightest(horizon, len(policy) if isinstance(policy, TimedPolicy) else None)
    record = Recording(positions, episodes, 1.0 if gamma is None else gamma, keep_steps)
    act = direct_actor(policy, positions, seen, actions)
    _player(env)(env, act, record, episodes, horizon, seed)

    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    details = (int(actions.start), tightest(horizon, limit_of(env)), gamma, seed, name)
    return Episodes(record, None, (seen, actions), policy, *details)


def _player(env: Any) -> Any:
    return play_vector if isinstance(env, gym.vector.VectorEnv) else play
