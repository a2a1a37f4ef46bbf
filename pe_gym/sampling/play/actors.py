"""A policy in the form that a step loop can consult fastest."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints
from pe_gym.errors import PolicyError
from pe_gym.exact.policies import timed_actions
from pe_gym.exact.process import Process
from pe_gym.model import (
    Model,
    native_observation,
    observation_key,
)
from pe_gym.policy import TimedPolicy, action_probabilities
from pe_gym.policy.agents.asking import as_function, is_code
from pe_gym.policy.agents.steady import answer_of

Rule: TypeAlias = int | list[float]
"""An action's index, or the cumulative probabilities to bisect for one."""

Actor: TypeAlias = Callable[[int, int], Rule]
"""``(step, position of the observation) -> rule``."""


class Positions(dict[Hashable, int]):
    """Numbers observations: the known ones in their order, then others as they are seen."""

    def __init__(self, known: Sequence[Hashable]) -> None:
        self.known = known
        self.others: list[Hashable] = []
        if not isinstance(known, range):
            self.update(zip(known, range(len(known)), strict=True))

    def __missing__(self, observation: Hashable) -> int:
        key = observation_key(observation)
        if isinstance(self.known, range) and isinstance(key, int) and key in self.known:
            self[key] = self.known.index(key)
        else:
            self[key] = len(self.known) + len(self.others)
            self.others.append(key)
        return self[key]

    def key_at(self, position: int) -> Hashable:
        extra = position - len(self.known)
        return self.known[position] if extra < 0 else self.others[extra]

    def in_order(self) -> Sequence[Hashable]:
        return (*self.known, *self.others) if self.others else self.known


def by_observation(model: Model, rows: NDArray[Any]) -> NDArray[Any]:
    """From a policy's row for each state, its row for each of ``model.distinct_observations``."""
    return rows[_speakers(model)]


def process_actor(process: Process) -> Actor:
    """Plays the process's policy. Where the model has no such observation, any action will do."""
    speakers, n_actions = _speakers(process.model), process.model.n_actions
    anything = _rule(np.full(n_actions, 1 / n_actions))
    schedule, probabilities = process.schedule, process.probabilities
    states = speakers.tolist()
    rules: dict[int, Rule] = {}

    def timed(step: int, position: int) -> Rule:
        assert schedule is not None
        return schedule.item(step, states[position]) if position < len(states) else anything

    def steady(_: int, position: int) -> Rule:
        if position not in rules:
            assert probabilities is not None
            known = position < len(states)
            rules[position] = _rule(probabilities[states[position]]) if known else anything
        return rules[position]

    return steady if schedule is None else timed


def direct_actor(policy: Any, positions: Positions, seen: Any, actions: Any) -> Actor:
    """Plays a policy on an env with no model, whose spaces are ``seen`` and ``actions``."""
    if isinstance(policy, TimedPolicy):
        blank = blank_model(policy.observations, seen, actions)
        schedule = timed_actions(blank, policy)
        return lambda step, at: int(schedule[step, blank.position_of(positions.key_at(at))])
    function = as_function(policy)[0] if is_code(policy) else None
    if function is None and not isinstance(policy, Mapping | str):
        if not isinstance(seen, spaces.Discrete):
            raise PolicyError(
                f"the policy is an array, but the observations are {seen}, which has no numbering; "
                'give "uniform", a dict keyed by observation, or a callable'
            )
        blank = blank_model(positions.known, seen, actions)
        chances = action_probabilities(blank, policy)
        return _remembered(lambda at: _rule(chances[blank.position_of(positions.key_at(at))]))

    single = blank_model([0], None, actions)

    def rule_at(position: int, form: Any) -> Rule:
        here = single.replace(observations=[positions.key_at(position)])
        return _rule(action_probabilities(here, form)[0])

    if isinstance(policy, str):
        everywhere = _rule(action_probabilities(single, policy)[0])
        return lambda _, __: everywhere
    if function is None:
        table = {observation_key(key): answer for key, answer in policy.items()}

        def look_up(position: int) -> Rule:
            key = positions.key_at(position)
            return rule_at(position, {key: table[key]} if key in table else policy)

        return _remembered(look_up)
    numbers = range(single.first_action, single.first_action + single.n_actions)

    def ask(_: int, position: int) -> Rule:
        key = positions.key_at(position)
        answer = answer_of(function, native_observation(key, seen))
        if isinstance(answer, int | np.integer) and int(answer) in numbers:
            return int(answer) - numbers.start
        return rule_at(position, {key: answer})

    return ask


def numbered(seen: Any) -> Sequence[Hashable]:
    """Every observation of a ``Discrete`` space, and none of any other."""
    if isinstance(seen, spaces.Discrete):
        return range(int(seen.start), int(seen.start + seen.n))
    return ()


def blank_model(observations: Sequence[Hashable], seen: Any, actions: Any) -> Model:
    """A model in which nothing happens: enough to read and check a policy against."""
    size, n_actions = len(observations), int(actions.n)
    states = np.arange(size)[:, None]
    return Model.from_outcomes(
        (size, n_actions),
        states=states,
        actions=np.arange(n_actions),
        probabilities=1.0,
        successors=states,
        rewards=0.0,
        done=False,
    ).replace(observations=observations, observation_space=seen, first_action=int(actions.start))


def _remembered(rule_at: Callable[[int], Rule]) -> Actor:
    rules: dict[int, Rule] = {}

    def act(_: int, position: int) -> Rule:
        if position not in rules:
            rules[position] = rule_at(position)
        return rules[position]

    return act


def _speakers(model: Model) -> Ints:
    """For each observation, a state behind it: one in which the policy acts, if there is one."""
    speakers = np.zeros(len(model.distinct_observations), np.int64)
    for states in (np.flatnonzero(model.terminal), np.flatnonzero(~model.terminal)):
        speakers[model.observation_index[states]] = states
    return speakers


def _rule(chances: Floats) -> Rule:
    possible = np.flatnonzero(chances)
    if len(possible) == 1:
        return int(possible[0])
    # The last possible action takes whatever rounding has left over.
    return list(accumulate(chances[: possible[-1]].tolist()))
