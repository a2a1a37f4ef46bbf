"""The small models that a student's function is run on.

No case has γ = 1, one state or one action, because some correct solutions rule those out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pe_gym.arrays import Floats, Mask
from pe_gym.envs.grid_world import GridWorld
from pe_gym.model import Model
from pe_gym.model.tables import Outcome, Table

_Actions = list[list[Outcome]]

_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Case:
    about: str
    P: Table
    gamma: float
    policy: Floats
    """``(S, A)``: the policy to evaluate, or to improve on."""

    @cached_property
    def terminal(self) -> Mask:
        return Model(self.P).terminal

    @cached_property
    def has_choice(self) -> bool:
        return any(row != actions[0] for actions in self.P.values() for row in actions.values())

    @property
    def size(self) -> tuple[int, bool, int]:
        outcomes = sum(len(row) for actions in self.P.values() for row in actions.values())
        return len(self.P), self.has_choice, outcomes


def _case(about: str, *states: _Actions | None, gamma: float = 0.5, policy: object = 0) -> Case:
    """A state is its actions' outcomes, or None if it is terminal."""
    table = {
        s: dict(enumerate(actions or _either(_ends(s, 0.0)))) for s, actions in enumerate(states)
    }
    chosen = np.broadcast_to(np.asarray(policy), len(states))
    return Case(about, table, gamma, np.eye(2)[chosen])


def _goes(successor: int, reward: float, p: float = 1.0) -> Outcome:
    return p, successor, float(reward), False


def _ends(successor: int, reward: float, p: float = 1.0) -> Outcome:
    return p, successor, float(reward), True


def _either(*outcomes: Outcome) -> _Actions:
    return [list(outcomes), list(outcomes)]


def _choice(*outcomes: Outcome) -> _Actions:
    return [[outcome] for outcome in outcomes]


PROBE = _case(
    "two decisions in a row",
    _choice(_ends(2, 2), _goes(1, 4)),
    _choice(_ends(2, 4), _ends(2, 8)),
    None,
    policy=[1, 0, 0],
)
"""Runs first, to find the form of policy. It has no loop, and its values are whole numbers."""

FRACTION = _case("a value that is not a whole number", _either(_ends(1, 1.5)), None)

# Each tests one backup. The number is what state 0 is worth.
_BACKUPS = [
    (_case("a cost", _either(_ends(1, -2)), None), -2),
    (_case("an episode that ends in place", _either(_ends(0, 2)), None), 2),
    (_case("a state entered with and without done", _either(_goes(1, 1)), _either(_ends(1, 4))), 3),
    (_case("a later reward", _either(_goes(1, 2)), _either(_ends(2, 4)), None), 4),
    (_case("a later cost", _either(_goes(1, 4)), _either(_ends(2, -4)), None), 2),
    (_case("another gamma", _either(_goes(1, -16)), _either(_ends(2, 20)), None, gamma=0.9), 2),
    (_case("a random reward", _either(_ends(1, 8, 0.25), _ends(2, 4, 0.75)), None, None), 5),
    (_case("a likely gain", _either(_ends(1, -4, 0.25), _ends(2, 8, 0.75)), None, None), 5),
    (
        _case(
            "a random successor",
            _either(_ends(2, 0, 0.75), _goes(1, 0, 0.25)),
            _either(_ends(2, 8)),
            None,
        ),
        1,
    ),
    (
        _case(
            "a successor that is listed twice",
            _either(_goes(1, 6, 0.5), _goes(1, 2, 0.5)),
            _either(_ends(2, 4)),
            None,
        ),
        6,
    ),
]

_LOOPS = [
    _case("values that rise sweep by sweep", _either(_goes(0, 1)), None),
    _case("values that fall sweep by sweep", _either(_goes(0, -1)), None),
    _case("a first state that never changes", None, _either(_goes(1, 1))),
    _case("one value rising as another falls", _either(_goes(0, 1)), _either(_goes(1, -1))),
    _case("slow convergence", _either(_goes(0, 0.1)), None, gamma=0.98),
]

_DECISIONS = [
    _case("actions that pay differently", _choice(_ends(1, 2), _ends(1, 6)), None),
    _case("actions that cost differently", _choice(_ends(1, -6), _ends(1, -2)), None, policy=1),
    _case("tied actions", _choice(_ends(1, 2), _ends(2, 2)), None, None),
    _case(
        "a reward that takes several improvements to find",
        *(_choice(_ends(4, 1), _goes(s + 1, 0)) for s in range(3)),
        _choice(_ends(4, -12), _ends(4, 12)),
        None,
    ),
]

_DISTANT = [
    _case(about, _choice(_goes(1, 0), _ends(2, 8 * r)), _either(_goes(1, r)), None, gamma=0.9)
    for about, r in (("a gain that builds up slowly", 1), ("a cost that builds up slowly", -1))
]


def evaluation_cases(*, stochastic: bool) -> list[Case]:
    """Cases without loops come first: a function that diverges has been diagnosed by then."""
    lake = _lake()
    mixed = [
        replace(_DECISIONS[0], about="a random policy", policy=np.tile([0.75, 0.25], (2, 1))),
        replace(lake, policy=np.tile([0.1, 0.2, 0.3, 0.4], (len(lake.P), 1))),
    ]
    backups = [case for case, _ in _BACKUPS]
    return [PROBE, FRACTION, *backups, *_DECISIONS[:2], *_LOOPS, lake, *mixed * stochastic]


def improvement_cases() -> list[Case]:
    return [PROBE, *_DECISIONS, *_close_calls(), _lake()]


def control_cases() -> list[Case]:
    backups = [case for case, _ in _BACKUPS]
    return [PROBE, FRACTION, *backups, *_DECISIONS, *_close_calls(), *_LOOPS, *_DISTANT, _lake()]


def _close_calls() -> list[Case]:
    """Sets a sure reward just above and just below each backup, so any error flips a choice."""
    cases = []
    for case, worth in _BACKUPS:
        states = [list(actions.values()) for actions in case.P.values()]
        added = [] if case.terminal[-1] else [None]
        end = len(states) + len(added) - 1
        for sure in (worth - _MARGIN, worth + _MARGIN):
            first = [states[0][0], [_ends(end, sure)]]
            about = f"{case.about}, against a sure {sure:g}"
            cases.append(_case(about, first, *states[1:], *added, gamma=case.gamma))
    return cases


def _lake() -> Case:
    env = GridWorld(["S.H", "..G"], slip=0.3, step_reward=-0.5, rewards={"G": 8, "H": -4})
    return Case("a small slippery lake", env.P, 0.9, np.eye(4)[[1, 0, 0, 2, 2, 0]])
