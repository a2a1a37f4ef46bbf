"""How α and ε change from episode to episode."""

import re
import reprlib
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.limits import MAX_EPISODES, checked_count

_BY_VISITS = re.compile(r"1/n(?:(?:\^|\*\*)(0?\.\d+|1))?")
_FORMS = 'a Decay, a function of the episode, or for alpha "1/n"'


@dataclass(frozen=True)
class Decay:
    """Goes from ``first`` to ``last`` over ``episodes`` episodes, by default all, and stays there.

    It changes by the same factor each episode, or if ``linear`` by the same amount.
    """

    first: float
    last: float
    episodes: int | None = None
    linear: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(end, Real) for end in (self.first, self.last)):
            raise ValueError(f"a decay goes between two numbers, not {self.first!r}, {self.last!r}")
        if not self.linear and not min(self.first, self.last) > 0:
            raise ValueError("a decay by a constant factor never reaches 0; make it linear")
        if self.episodes is not None:
            checked_count("the decay's episodes", self.episodes, most=MAX_EPISODES)

    def values(self, episodes: int) -> Floats:
        span = self.episodes or episodes
        progress = np.arange(min(span, episodes)) / max(span - 1, 1)
        if self.linear:
            return self.first * (1 - progress) + self.last * progress
        return np.asarray(self.first ** (1 - progress) * self.last**progress)

    def __str__(self) -> str:
        over = "" if self.episodes is None else f" over {self.episodes:,}"
        return f"{self.first:g} to {self.last:g}{over}{' linear' * self.linear}"


class Schedule(NamedTuple):
    values: Floats
    """By episode. The last holds from then on."""
    visit_power: float
    setting: float | str
    """The number, or else a description."""


def schedule_of(name: str, given: Any, episodes: int) -> Schedule:
    """``given`` is a number, a ``Decay``, a function of the episode from 0, or ``"1/n^power"``."""
    by_visits = isinstance(given, str) and _BY_VISITS.fullmatch(given.replace(" ", ""))
    if by_visits and name == "alpha":
        return Schedule(np.ones(1), float(by_visits[1] or 1), given)
    setting: float | str
    if isinstance(given, Decay):
        values, setting = given.values(episodes), str(given)
    elif callable(given):
        values = np.fromiter(map(given, range(episodes)), np.float64, episodes)
        setting = f"{values[0]:.3g} to {values[-1]:.3g}"
    elif isinstance(given, Real):
        values, setting = np.array([float(given)]), float(given)
    else:
        raise ValueError(f"{name} is {reprlib.repr(given)}; it must be a number, {_FORMS}")
    wrong = ~((values >= 0) & (values <= 1))
    if wrong.any() or (name == "alpha" and not values.any()):
        episode = int(wrong.argmax())
        when = f" in episode {episode:,}" * (len(values) > 1)
        span = "above 0 and at most 1" if name == "alpha" else "from 0 to 1"
        raise ValueError(f"{name} is {values[episode]:g}{when}; it must be {span}")
    return Schedule(values, 0.0, setting)
