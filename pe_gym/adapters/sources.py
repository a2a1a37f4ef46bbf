"""Chooses how to read each kind of source."""

import reprlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from pe_gym.adapters.details import Kept, declared, described
from pe_gym.adapters.making import as_gymnasium, is_env, make_env
from pe_gym.adapters.old_gym import original_layers
from pe_gym.adapters.tables import agrees, claimed_table, trusted_model, with_endings
from pe_gym.adapters.wrappers import Env, change_nothing, layers_of, tightest, time_limit_of
from pe_gym.errors import ModelError
from pe_gym.limits import MAX_STATES, checked_count
from pe_gym.model import Model
from pe_gym.model.numbering import Numbering

DEFAULT_MAX_STATES = 100_000


def as_model(source: Any) -> Model:
    """The model of an env, an env id, a bare table, or a ``Model`` itself."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str) or is_env(source):
        return from_env(source)
    return Model(source)


def from_env(env_or_id: Any, **make_kwargs: Any) -> Model:
    """The exact model of an env as wrapped. With an id, ``make_kwargs`` go to ``gym.make``.

    A table is read where ``step()`` is known to follow it. Any other env goes to ``discover``.
    """
    if isinstance(env_or_id, str):
        with closing(make_env(env_or_id, **make_kwargs)) as env:
            return from_env(env)
    if make_kwargs:
        raise ModelError(
            f"{min(make_kwargs)}= goes to gym.make, and this env is already made; pass its id "
            "instead, or call discover() for state=, reset_options= and max_states="
        )
    env = as_gymnasium(env_or_id)
    if isinstance(env, gym.vector.VectorEnv):
        return _from_vector(env, from_env)
    model = known_model(env)
    if model is not None:
        return model
    return _from_unfamiliar(env) if change_nothing(layers_of(env)[:-1]) else discover(env)


def known_model(env: Any) -> Model | None:
    """What ``from_env`` gives, if that takes no discovery. Otherwise None."""
    env = as_gymnasium(env)
    if isinstance(env, gym.vector.VectorEnv):
        with suppress(ModelError):
            return _from_vector(env, _required_known_model)
        return None
    # A method that gives masks can be asked only in states that the env is really in.
    layers = original_layers(env)
    if callable(declared(layers, "action_masks")) or not change_nothing(layers[:-1]):
        return None
    model = trusted_model(layers[-1])
    if model is None:
        return None
    actions = getattr(env, "action_space", None)
    if actions is not None and Numbering.of_actions(actions).keys != model.actions:
        return None  # a wrapper or subclass offers others
    model = model.replace(time_limit=tightest(time_limit_of(env), model.time_limit))
    return with_endings(described(model, env, Kept()))


def discover(
    env: Any,
    *,
    state: str | Sequence[str] | None = None,
    reset_options: dict[str, Any] | None = None,
    max_states: int = DEFAULT_MAX_STATES,
) -> Model:
    """The exact model of an env, read from ``reset()`` and ``step()`` alone.

    Every outcome of every random draw is replayed from a saved state, and the env is left as it
    was. ``state`` names the attributes that matter, where they cannot be worked out.
    ``reset_options`` go to each ``reset``. An env with no exact model is a ``ModelError``.
    """
    again = partial(discover, state=state, reset_options=reset_options, max_states=max_states)
    if isinstance(env, str):
        with closing(make_env(env)) as made:
            return again(made)
    env = as_gymnasium(env)
    if isinstance(env, gym.vector.VectorEnv):
        return _from_vector(env, again)
    from pe_gym.adapters.discovery.reading import read_model

    named = [state] if isinstance(state, str) else state
    if named is not None and not (
        isinstance(named, list | tuple | set) and all(isinstance(name, str) for name in named)
    ):
        raise ModelError(f"state is {reprlib.repr(state)}; it must be a list of attribute names")
    return read_model(
        env,
        named=None if named is None else list(named),
        reset_options=reset_options,
        max_states=checked_count("max_states", max_states, most=MAX_STATES),
    )


def _from_unfamiliar(env: Env) -> Model:
    """``step()`` decides. A table that agrees with it adds the states that no episode reaches."""
    from pe_gym.adapters.discovery.reading import read_model

    table = claimed_table(env)
    if table is None:
        return discover(env)

    most = DEFAULT_MAX_STATES + 2 * table.n_states

    def offered(observation: Any) -> list[int]:
        known = observation in range(table.n_states) and not table.terminal[observation]
        mask = table.available[int(observation)] if known else np.ones(table.n_actions)
        return np.flatnonzero(mask).tolist()

    try:
        found = read_model(env, max_states=most, offered=offered)
    except ModelError as error:
        raise ModelError(
            f"{error}. To take its table on trust, pass Model(env.unwrapped.P, start=...)"
        ) from error.__cause__
    if not agrees(table, found):
        if not table.available.all():  # then its word on the actions is no better
            with suppress(ModelError):
                found = read_model(env, max_states=most)
        note = "the env's P is not what its step() does, so this model follows step()"
        return found.replace(notes=(*found.notes, note))
    model = table.replace(
        start=found.start,
        time_limit=found.time_limit,
        observation_space=found.observation_space,
        action_masks=found.action_masks,
    )
    return with_endings(described(model, env, Kept()))


def _required_known_model(env: Env) -> Model:
    if (model := known_model(env)) is None:
        raise ModelError("it has no table that can be trusted")
    return model


def _same_mdp(one: Model, other: Model) -> bool:
    def parts(model: Model) -> tuple[Any, ...]:
        details = model.start, model.time_limit, model.action_masks, model.reward_variances
        return *model.outcomes, *details, *(model.clock or (None, None))

    same_arrays = all(map(np.array_equal, parts(one), parts(other)))
    return same_arrays and (one.observations, one.actions) == (other.observations, other.actions)


def _from_vector(env: Any, read: Callable[[Env], Model]) -> Model:
    from pe_gym.adapters.vectors import copies_in

    with copies_in(env) as copies:
        models = map(read, copies)
        first = next(models)
        for index, other in enumerate(models, 1):
            if not _same_mdp(first, other):
                raise ModelError(
                    f"copies 0 and {index} of {first.name} are different MDPs; give them the same "
                    "arguments (a random map is drawn anew for each), or pass one copy"
                )
    return first
