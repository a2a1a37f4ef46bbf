"""Policies given as code: ask them about every observation, and catch those that roll dice."""

import inspect
import reprlib
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from pe_gym.errors import PolicyError
from pe_gym.model.observations import observation_key

# Enough repeats to catch exploration with ε = 0.001, unless the policy is slow to ask.
_REPEATED_CALLS = 20_000
_REPEAT_SECONDS = 0.25


def as_function(policy: Any) -> Callable[[Any], Any] | None:
    """``observation -> action or probabilities``, or None if the policy is data."""
    if not hasattr(policy, "predict"):
        return policy if callable(policy) else None
    predict = policy.predict
    if "deterministic" in inspect.signature(predict).parameters:
        predict = partial(predict, deterministic=True)

    def ask(observation: Any) -> Any:
        answer = predict(observation)
        # Stable-Baselines3 answers (action, recurrent state).
        paired = isinstance(answer, tuple) and len(answer) == 2 and answer[1] is None
        return answer[0] if paired else answer

    return ask


def steady_answers(function: Callable[[Any], Any], observations: list[Any]) -> list[Any]:
    """The answer for each observation, provided that asking again gives the same."""
    answers = [_answer(function, observation) for observation in observations]
    deadline = monotonic() + _REPEAT_SECONDS
    for _ in range(1 + _REPEATED_CALLS // max(len(observations), 1)):
        # Backwards, so that an answer that depends on the order of calls shows too.
        for observation, first in zip(reversed(observations), reversed(answers), strict=True):
            again = _answer(function, observation)
            if again != first and repr(again) != repr(first):  # NaN is reported later, as NaN
                raise PolicyError(
                    f"the policy answers at random: {first!r} and then {again!r} for observation "
                    f"{reprlib.repr(observation)}. Return the probability of each action instead, "
                    "or use greedy(q, epsilon=...)"
                )
        if monotonic() > deadline:
            break
    return answers


def _answer(function: Callable[[Any], Any], observation: Any) -> Any:
    try:
        answer = function(observation)
    except Exception as error:
        raise PolicyError(
            f"the policy raised {error!r} for observation {reprlib.repr(observation)}; "
            "it must answer for every observation that is not terminal"
        ) from error
    if isinstance(answer, dict):
        return dict(answer)
    return observation_key(answer.tolist() if hasattr(answer, "tolist") else answer)
