"""Chooses how to read each kind of source."""

import reprlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from pe_gym.adapters import sepsis
from pe_gym.adapters.details import Kept, declared, described
from pe_gym.adapters.making import as_gymnasium, make_env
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
    if isinstance(source, str) or hasattr(source, "step"):
        return from_env(source)
    return Model(source)


def from_env(env_or_id: Any, *, reset_seed: int | None = None, **make_kwargs: Any) -> Model:
    """The exact model of an env as wrapped. With an id, ``make_kwargs`` go to ``gym.make``.

    A table is read where ``step()`` is known to follow it. Any other env goes to ``discover``.
    With ``reset_seed``, episodes start as that seed's ``reset`` does, and steps stay random.
    """
    again = partial(from_env, reset_seed=reset_seed)
    if isinstance(env_or_id, str):
        with closing(make_env(env_or_id, **make_kwargs)) as env:
            return again(env)
    if make_kwargs:
        raise ModelError(
            f"{min(make_kwargs)}= goes to gym.make, and this env is already made; pass its id "
            "instead, or call discover() for state=, reset_options= and max_states="
        )
    env = as_gymnasium(env_or_id)
    if isinstance(env, gym.vector.VectorEnv):
        return _from_vector(env, again)
    if reset_seed is None and (model := known_model(env)) is not None:
        return model
    table = claimed_table(env) if change_nothing(layers_of(env)[:-1]) else None
    if table is None:
        return discover(env, reset_seed=reset_seed)
    return _checked_against_step(table, env, _checked_seed(reset_seed))


def known_model(env: Any) -> Model | None:
    """What ``from_env`` gives, if that takes no discovery. Otherwise None."""
    env = as_gymnasium(env)
    if isinstance(env, gym.vector.VectorEnv):
        with suppress(ModelError):
            return _from_vector(env, _required_known_model)
        return None
    *wrappers, inner = layers = original_layers(env)
    if callable(declared(layers, "action_masks")):
        return None  # it can be asked only in a state that the env is really in
    flatteners = list(filter(sepsis.numbers_actions, wrappers))
    if not change_nothing([layer for layer in wrappers if layer not in flatteners]):
        return None
    model = trusted_model(inner)
    if model is None:
        return None
    if flatteners:
        model = model.replace(action_space=flatteners[0].action_space)
    actions = getattr(env, "action_space", None)
    if actions is not None and Numbering.of_actions(actions).keys != model.actions:
        return None  # a wrapper or subclass offers others
    model = model.replace(time_limit=tightest(time_limit_of(env), model.time_limit))
    return with_endings(described(model, env, Kept()))


def discover(
    env: Any,
    *,
    state: str | Sequence[str] | None = None,
    reset_seed: int | None = None,
    reset_options: dict[str, Any] | None = None,
    get_state: Callable[..., Any] | None = None,
    set_state: Callable[..., Any] | None = None,
    max_states: int = DEFAULT_MAX_STATES,
) -> Model:
    """The exact model of an env, read from ``reset()`` and ``step()`` alone.

    Every outcome of every random draw is replayed from a saved state, and the env is left as it
    was. Where the state cannot be worked out, ``state`` names the attributes that matter, or
    ``get_state`` and ``set_state`` save and restore it. ``reset_seed`` and ``reset_options`` go to
    each ``reset``. An env with no exact model is a ``ModelError``.
    """
    from pe_gym.adapters.discovery.reading import read_model

    read = partial(
        read_model,
        named=_checked_names(state),
        reset_seed=_checked_seed(reset_seed),
        reset_options=reset_options,
        get_state=get_state,
        set_state=set_state,
        max_states=checked_count("max_states", max_states, most=MAX_STATES),
    )
    if isinstance(env, str):
        with closing(make_env(env)) as made:
            return read(made)
    env = as_gymnasium(env)
    return _from_vector(env, read) if isinstance(env, gym.vector.VectorEnv) else read(env)


def _checked_names(state: Any) -> list[str] | None:
    if state is None:
        return None
    names = [state] if isinstance(state, str) else state
    if not (isinstance(names, list | tuple | set) and all(isinstance(x, str) for x in names)):
        raise ModelError(f"state is {reprlib.repr(state)}; it must be a list of attribute names")
    return list(names)


def _checked_seed(seed: Any) -> int | None:
    return None if seed is None else checked_count("reset_seed", seed, least=0, most=2**128)


def _checked_against_step(table: Model, env: Env, reset_seed: int | None) -> Model:
    """``step()`` decides. A table that agrees with it adds the states that no episode reaches."""
    from pe_gym.adapters.discovery.reading import read_model

    most = DEFAULT_MAX_STATES + 2 * table.n_states
    read = partial(read_model, env, max_states=most, reset_seed=reset_seed)

    def offered(observation: Any) -> list[int]:
        known = observation in range(table.n_states) and not table.terminal[observation]
        mask = table.available[int(observation)] if known else np.ones(table.n_actions)
        return np.flatnonzero(mask).tolist()

    try:
        found = read(offered=offered)
    except ModelError as error:
        raise ModelError(
            f"{error}. To take its table on trust, pass Model(env.unwrapped.P, start=...)"
        ) from error.__cause__
    if not agrees(table, found):
        if not table.available.all():  # then its word on the actions is no better
            with suppress(ModelError):
                found = read()
        note = "the env's P is not what its step() does, so this model follows step()"
        return found.replace(notes=(*found.notes, note))
    model = table.replace(
        start=found.start,
        time_limit=found.time_limit,
        observation_space=found.observation_space,
        action_masks=found.action_masks,
        notes=found.notes,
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
