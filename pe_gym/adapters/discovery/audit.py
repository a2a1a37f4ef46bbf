"""Plays ordinary episodes, with nothing restored or shadowed, and holds the model to them."""

from collections import Counter
from collections.abc import Hashable
from functools import partial
from itertools import product
from random import Random
from typing import Any

import numpy as np

from pe_gym.adapters.details import Kept
from pe_gym.adapters.discovery.draws.continuous import Continuous
from pe_gym.adapters.discovery.draws.uncaptured import watching
from pe_gym.adapters.discovery.patching import patched
from pe_gym.adapters.discovery.search.graph import GOES_ON, TERMINATED, TRUNCATED, Graph
from pe_gym.adapters.discovery.search.observing import Observer, fingerprint
from pe_gym.adapters.discovery.snapshots.sandbox import Sandbox
from pe_gym.model import Model, observation_key


class Audit:
    """While it plays, it also sees what the wrappers pass through unchanged."""

    def __init__(self, sandbox: Sandbox, model: Model, graph: Graph, observer: Observer) -> None:
        self._sandbox, self._model, self._graph, self._observer = sandbox, model, graph, observer
        self._rng = Random(0)
        self._starts = np.flatnonzero(model.required_start("an audit")).tolist()
        timed = () if model.clock is None else model.clock.entries.tolist()
        self._clock_columns = {entry: column for column, entry in enumerate(timed)}
        self._inner_step: tuple[Hashable, ...] = ()
        self._same_actions: Counter[int] = Counter()
        self._same_observations = self._same_rewards = True

    @property
    def kept(self) -> Kept:
        # A sticky or slipping action keeps its name, so it is enough that each mostly arrives.
        actions = all(balance >= 0 for balance in self._same_actions.values())
        return Kept(actions, self._same_observations, self._same_rewards)

    def passes(self, steps: int, longest: int | None) -> bool:
        """Plays ``steps`` in all, in episodes of at most ``longest``."""
        longest = min(steps // 2, longest or steps)
        self._sandbox.rewind()
        with watching(self._sandbox.generators):
            while steps > 0:
                inner = self._sandbox.env.unwrapped
                with patched(inner, "step", partial(self._noting, inner.step)):
                    length = self._episode(longest)
                if length is None:
                    return False
                steps -= length
                if self._graph.resumptions:  # the model starts where the first episode does
                    self._sandbox.rewind()
        return True

    def _episode(self, longest: int) -> int | None:
        """Its length, or None if the model rules it out."""
        model, observer, run = self._model, self._observer, self._sandbox.chooser.run
        seen, _, _ = observer.after_reset(run(self._sandbox.reset, (), self._rng))
        possible = {state for state in self._starts if self._shows(state, seen)}
        for time in range(longest):
            if not possible:
                return None
            action = self._rng.choice(np.flatnonzero(model.available[min(possible)]).tolist())
            output = run(partial(self._step, action), (), self._rng)
            seen, paid, end = observer.after_step(output)
            is_last = time + 1 == self._graph.time_limit
            # Where running out of time is called termination, it may be either in the model.
            endings = {end is TERMINATED, *[False] * (is_last and self._graph.terminates_at_limit)}
            possible = {
                to
                for state, done in product(possible, endings)
                for to in self._successors(state, action, time, float(paid), done)
                if self._shows(to, seen) or (end and observer.keys[seen] is None)
            }
            if end is not TERMINATED and (end is TRUNCATED) != is_last:
                return None
            if end is not GOES_ON:
                break
        return time + 1 if possible else None

    def _shows(self, state: int, seen: int) -> bool:
        return bool(self._model.observations[state] == self._observer.keys[seen])

    def _successors(self, state: int, action: int, time: int, paid: float, done: bool) -> list[int]:
        """Where the model lets this step lead, if it pays and ends as the env's did."""
        outcomes, clock = self._model.outcomes, self._model.clock
        row = state * self._model.n_actions + action
        first, last = outcomes.offsets[row : row + 2].tolist()
        rewards = outcomes.rewards[first:last].tolist()
        if clock is not None:
            for entry in self._clock_columns.keys() & range(first, last):
                rewards[entry - first] = clock.rewards[time, self._clock_columns[entry]]
        ends = zip(rewards, outcomes.done[first:last].tolist(), strict=True)
        successors = outcomes.successors[first:last].tolist()
        return [to for to, end in zip(successors, ends, strict=True) if end == (paid, done)]

    def _step(self, index: int) -> Any:
        self._inner_step = ()
        actions = self._model.interface.actions
        output = self._sandbox.env.step(actions.native(index))
        action, seen, paid = self._inner_step or (None, None, None)
        self._same_actions[index] += 1 if action == actions.keys[index] else -1
        self._same_observations &= seen == _comparable(output[0])
        self._same_rewards &= paid == _comparable(output[1])
        return output

    def _noting(self, step: Any, action: Any) -> Any:
        output = step(action)
        self._inner_step = observation_key(action), *map(_comparable, output[:2])
        return output


def _comparable(value: Any) -> Hashable:
    """Noise, which cannot be compared, is known by its identity. An image is by its bytes."""
    if type(value) is Continuous:
        return id(value)
    is_image = type(value) is dict or (type(value) is np.ndarray and value.ndim > 1)
    return (is_image and fingerprint(value)) or observation_key(value)
