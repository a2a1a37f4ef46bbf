"""Every form of policy, turned into one: the probability of each action in each state."""

import reprlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import EPSILON, Floats, Ints, read_only
from pe_gym.errors import PolicyError
from pe_gym.model.model import Model
from pe_gym.model.observations import native_observation, observation_key
from pe_gym.model.outcomes import SUM_TOLERANCE
from pe_gym.policy.callables import as_function, steady_answers

_FORMS = (
    '"uniform", an action for each state, an (S, A) array of probabilities, a dict keyed by '
    "observation, a callable, or an object with .predict"
)
_Q_ADVICE = "If this is a Q-table, pass greedy(q)"


@dataclass(frozen=True, eq=False)
class TimedPolicy:
    """A policy that depends on the step: ``actions[t, i]`` answers ``observations[i]`` at step t.

    ``policy[t]`` is the ordinary policy of step ``t``.
    """

    actions: Ints
    observations: Sequence[Hashable]

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, step: int) -> Any:
        return keyed_by(self.observations, self.actions[step])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.actions, dtype, copy=copy)


def keyed_by(observations: Sequence[Hashable], actions: Ints) -> Any:
    """An action per observation: as an array where observations are numbers, else as a dict."""
    if isinstance(observations, range):
        return actions
    return dict(zip(observations, actions.tolist(), strict=True))


def action_probabilities(model: Model, policy: Any) -> Floats:
    """The validated, read-only ``(S, A)`` probabilities of a policy that ignores the step."""
    if isinstance(policy, TimedPolicy):
        raise PolicyError(
            "this policy depends on the step, and this call needs one that does not; "
            "pass policy[t] for the rule of one step"
        )
    if isinstance(policy, str):
        if policy != "uniform":
            advice = ". For a file, pass load_policy(path)" * ("." in policy)
            raise PolicyError(f"the policy is {reprlib.repr(policy)}; it must be {_FORMS}{advice}")
        chances = _uniform(model, slice(None))
    elif isinstance(policy, Mapping) or as_function(policy) is not None:
        chances = _checked(model, _from_answers(model, policy))
    else:
        chances = _checked(model, _from_array(model, policy))
    if model.has_hidden_state:
        _refuse_peeking(model, chances)
    return read_only(chances)


def _uniform(model: Model, states: Any) -> Floats:
    offered = model.available[states]
    if model.offers_every_action:
        return np.full(offered.shape, 1 / model.n_actions)
    chances: Floats = offered / offered.sum(axis=1, keepdims=True)
    return chances


def _from_array(model: Model, policy: Any) -> Floats:
    try:
        array = np.asarray(policy)
    except ValueError:  # some states give an action and others probabilities
        array = np.fromiter(policy, object)
    if array.ndim == 0:
        raise PolicyError(f"the policy is {reprlib.repr(policy)}; it must be {_FORMS}")
    numbered = isinstance(model.distinct_observations, range)
    expected = len(model.distinct_observations) if numbered else model.n_states
    fits = len(array) in (expected, model.n_states) and array.shape[1:] in ((), (model.n_actions,))
    if not fits:
        raise PolicyError(
            f"the policy has shape {array.shape}; it must be ({expected},) with an action for "
            f"each state, or ({expected}, {model.n_actions}) with probabilities"
        )
    if numbered and len(array) == expected and not model.states_are_observations:
        array = array[model.observation_index]
    if array.dtype.kind not in "biuf":
        chances = np.zeros((model.n_states, model.n_actions))
        for state in np.flatnonzero(~model.terminal).tolist():
            chances[state] = _row(model, model.observations[state], array[state])
        return chances
    return array.astype(np.float64, order="C") if array.ndim == 2 else _one_hot(model, array)


def _one_hot(model: Model, actions: NDArray[Any]) -> Floats:
    numbers = np.arange(model.first_action, model.first_action + model.n_actions)
    chosen = actions[:, None] == numbers
    if np.count_nonzero(chosen) < model.n_states:
        unknown = ~chosen.any(axis=1) & ~model.terminal
        if unknown.any():
            state = int(unknown.argmax())
            raise _no_such_action(model, model.observations[state], actions[state].item())
    chances: Floats = chosen.astype(np.float64)
    return chances


def _from_answers(model: Model, policy: Any) -> Floats:
    asked = np.unique(model.observation_index[~model.terminal]).tolist()
    keys = [model.distinct_observations[position] for position in asked]
    function = as_function(policy)
    if function is None:
        _refuse_stray_keys(model, policy)
        answers = _look_up(policy, keys)
    else:
        shown = [native_observation(key, model.observation_space) for key in keys]
        answers = steady_answers(function, shown)
    rows = np.zeros((len(model.distinct_observations), model.n_actions))
    for position, key, answer in zip(asked, keys, answers, strict=True):
        rows[position] = _row(model, key, answer)
    return rows[model.observation_index]


def _refuse_stray_keys(model: Model, policy: Mapping[Any, Any]) -> None:
    """States numbered from 1, say, would otherwise shift the whole policy unseen."""
    known = model.distinct_observations
    if isinstance(known, range):
        for key in map(observation_key, policy):
            if key not in known:
                raise PolicyError(
                    f"the policy has the key {reprlib.repr(key)}; "
                    f"observations are numbered {known[0]} to {known[-1]}"
                )


def _look_up(policy: Mapping[Any, Any], keys: list[Hashable]) -> list[Any]:
    table = {observation_key(key): answer for key, answer in policy.items()}
    missing = [key for key in keys if key not in table]
    # Indexing a defaultdict would add to it, and the user's objects are not ours to change.
    if isinstance(policy, defaultdict) and policy.default_factory is not None:
        default = policy.default_factory
        table.update(zip(missing, steady_answers(lambda _: default(), missing), strict=True))
    elif missing:
        raise PolicyError(
            f"the policy has no entry for observation {reprlib.repr(missing[0])} "
            f"({len(missing)} of {len(keys)} are missing); add them, or use a defaultdict"
        )
    return [table[key] for key in keys]


def _row(model: Model, observation: Hashable, answer: Any) -> Floats:
    """One answer: an action by number or name, a row of probabilities, or a dict of them."""
    row = np.zeros(model.n_actions)
    if isinstance(answer, Mapping):
        pairs = list(answer.items())
    elif not isinstance(plain := observation_key(answer), tuple):
        pairs = [(plain, 1.0)]
    elif len(plain) == model.n_actions and (len(plain) > 1 or plain[0] != model.first_action):
        pairs = list(enumerate(plain, model.first_action))
    elif len(plain) == 1:
        pairs = [(plain[0], 1.0)]
    else:
        raise PolicyError(
            f"the policy gives {len(plain)} numbers for observation {reprlib.repr(observation)}; "
            f"it must give an action or {model.n_actions} probabilities"
        )
    numbers = range(model.first_action, model.first_action + model.n_actions)
    for action, chance in pairs:
        if not isinstance(chance, int | float | np.number | np.bool_):
            raise PolicyError(
                f"the policy gives the probability {reprlib.repr(chance)} for observation "
                f"{reprlib.repr(observation)}; it must be a number"
            )
        if model.action_names and action in model.action_names:
            row[model.action_names.index(action)] += chance
        elif action in numbers:
            row[numbers.index(action)] += chance
        else:
            raise _no_such_action(model, observation, action)
    return row


def _no_such_action(model: Model, observation: Hashable, action: Any) -> PolicyError:
    names = f" ({', '.join(model.action_names)})" if model.action_names else ""
    return PolicyError(
        f"the policy takes action {reprlib.repr(action)} at observation "
        f"{reprlib.repr(observation)}; actions are {model.first_action} to "
        f"{model.first_action + model.n_actions - 1}{names}"
    )


def _checked(model: Model, chances: Floats) -> Floats:
    with np.errstate(all="ignore"):
        totals = chances @ np.ones(model.n_actions)
    rounding = 2 * model.n_actions * EPSILON
    normal = chances.min() >= 0 and 1 - rounding <= totals.min() and totals.max() <= 1 + rounding
    if normal and (model.offers_every_action or not chances[~model.available].any()):
        return chances

    improper = ~(chances >= 0).all(axis=1) | ~(np.abs(totals - 1) <= SUM_TOLERANCE)
    unoffered = (chances != 0) & ~model.available
    faulty = improper | unoffered.any(axis=1)
    if (faulty & ~model.terminal).any():
        state = int((faulty & ~model.terminal).argmax())
        place = f"observation {reprlib.repr(model.observations[state])}"
        if improper[state]:
            raise PolicyError(
                f"the policy's row for {place} is {reprlib.repr(chances[state].tolist())}, which "
                f"sums to {totals[state]:.10g}; probabilities must be at least 0 and total 1. "
                + _Q_ADVICE
            )
        offered = [model.action_name(a) for a in np.flatnonzero(model.available[state]).tolist()]
        raise PolicyError(
            f"the policy takes action {model.action_name(int(unoffered[state].argmax()))} at "
            f"{place}, which offers only {', '.join(offered[:12])}{', ...' * (len(offered) > 12)}"
        )
    # Nothing is chosen in a terminal state, so whatever the policy holds there is set aside.
    chances[faulty], totals[faulty] = _uniform(model, faulty), 1
    chances /= totals[:, None]
    return chances


def _refuse_peeking(model: Model, chances: Floats) -> None:
    acting = np.flatnonzero(~model.terminal)
    seen = model.observation_index[acting]
    rule = np.zeros((len(model.distinct_observations), model.n_actions))
    rule[seen] = chances[acting]
    differs = (np.abs(rule[seen] - chances[acting]) > 1e-12).any(axis=1)
    if differs.any():
        observation = model.observations[int(acting[differs.argmax()])]
        raise PolicyError(
            f"the policy acts differently in states that all show {reprlib.repr(observation)}, "
            "which no player can do; give one rule for each observation"
        )
