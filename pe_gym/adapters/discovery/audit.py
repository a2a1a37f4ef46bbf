"""Plays ordinary episodes, with nothing restored or shadowed, and holds the model to them."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import numpy as np

from pe_gym.adapters.details import Kept
from pe_gym.adapters.discovery.draws.chooser import Plan
from pe_gym.adapters.discovery.draws.entropy import watching
from pe_gym.adapters.discovery.search.graph import End
from pe_gym.adapters.discovery.search.outputs import interpreted
from pe_gym.adapters.discovery.snapshots.sandbox import Sandbox
from pe_gym.adapters.discovery.snapshots.slots import patched
from pe_gym.model import Model, observation_key


class Audit:
    """While it plays, it also sees what the wrappers pass through unchanged."""

    def __init__(self, sandbox: Sandbox, model: Model) -> None:
        self._sandbox, self._model = sandbox, model
        self._rng = Random(0)
        self._inner_steps: list[tuple[Any, Any, Any]] = []
        self._same_actions: Counter[int] = Counter()
        self._same_observations = self._same_rewards = True

    @property
    def kept(self) -> Kept:
        # A sticky or slipping action keeps its name, so it is enough that each mostly arrives.
        actions = all(balance >= 0 for balance in self._same_actions.values())
        return Kept(actions, self._same_observations, self._same_rewards)

    def passes(self, steps: int, longest: int | None, time_limit: int | None) -> bool:
        """Plays ``steps`` in all. The env itself must truncate at ``time_limit``."""
        self._sandbox.rewind()
        inner = self._sandbox.env.unwrapped
        step = inner.step

        def noting(action: Any) -> Any:
            output = step(action)
            self._inner_steps.append(observation_key((action, *output[:2])))  # type: ignore[arg-type]
            return output

        with watching(self._sandbox.generators), patched(inner, "step", noting):
            longest = min(steps // 2, longest or steps)
            while steps > 0:
                length = self._episode(longest, time_limit)
                if length is None:
                    return False
                steps -= length
        return True

    def _call(self, call: Callable[[], Any], *, is_reset: bool) -> tuple[Any, float, End]:
        return interpreted(self._sandbox.chooser.run(call, Plan((), self._rng)), is_reset=is_reset)

    def _episode(self, longest: int, time_limit: int | None) -> int | None:
        """Its length, or None if the model rules it out."""
        model = self._model
        seen, *_ = self._call(self._sandbox.reset, is_reset=True)
        starts = np.flatnonzero(model.required_start("an audit")).tolist()
        possible = {state for state in starts if model.observations[state] == seen}
        for time in range(1, longest + 1):
            if not possible:
                return None
            index = self._rng.choice(np.flatnonzero(model.available[min(possible)]).tolist())
            action = index + model.first_action
            self._inner_steps.clear()
            seen, paid, end = self._call(partial(self._sandbox.env.step, action), is_reset=False)
            self._compare_with_inner(action, seen, paid)
            possible = {
                to
                for state in possible
                for _, to, reward, done in model.outcomes_of(state, index)
                if (model.observations[to], reward, done) == (seen, paid, end is End.TERMINATED)
            }
            if end is not End.TERMINATED and (end is End.TRUNCATED) != (time == time_limit):
                return None
            if end is not End.GOES_ON:
                break
        return time if possible else None

    def _compare_with_inner(self, action: int, seen: Any, paid: float) -> None:
        inner_action, inner_seen, inner_paid = (self._inner_steps or [(None, None, None)])[-1]
        self._same_actions[action] += 1 if inner_action == action else -1
        self._same_observations &= inner_seen == seen
        self._same_rewards &= inner_paid == paid
