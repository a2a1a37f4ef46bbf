"""The proven values of a chain that always ends: solve, check, refine, and change method."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.solvers.certificate import Ledger
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.choosing import automatic_methods
from pe_gym.solvers.linear.elimination import eliminate_in_decimals
from pe_gym.solvers.linear.method import Goal, Method, largest

Methods = Callable[[Chain], Iterator[Method | None]]

_SHORT_TIME = 2e4  # below this, 1/(1-γ) is as good as solving for the time to the end
_MARGIN = 0.7
_ROUNDS = 12


class Accuracy(NamedTuple):
    """Errors may reach ``tol`` times the largest value or reward."""

    tol: float
    largest_reward: float

    def allowed(self, largest_value: float) -> float:
        return self.tol * max(self.largest_reward, largest_value)


class Answer(NamedTuple):
    values: Floats
    error_bound: float
    method: str


class Ladder:
    """Drives residuals down with the first method that works, and stays with it."""

    def __init__(self, chain: Chain, methods: Methods = automatic_methods) -> None:
        self._remaining = filter(None, methods(chain))
        self._method: Method | None = None
        self.name = "direct"

    def reduce(self, ledger: Ledger, goal: Goal) -> bool:
        """Whether the residual reached the goal."""
        rounds = 0
        while ledger.miss > (target := goal.at(ledger.size)):
            self._method = method = self._method or next(self._remaining, None)
            if method is None:
                return False
            before, rounds = ledger.miss, rounds + 1
            with np.errstate(all="ignore"):
                step = method.solve(ledger.residual, Goal(target, goal.relative))
            if ledger.add(step, only_if_better=True):
                self.name = method.name
            close = ledger.miss <= max(30 * goal.at(ledger.size), 1e-7 * before)
            working = ledger.miss < before / 2 and (method.patient or close)
            if ledger.miss > goal.at(ledger.size) and not (working and rounds < _ROUNDS):
                self._method, rounds = None, 0
        return True


def solve_chain(
    chain: Chain,
    accuracy: Accuracy,
    methods: Methods = automatic_methods,
    initial: Floats | None = None,
) -> Answer:
    """The best answer that can be proven. Its bound may fall short of ``accuracy``."""
    if not chain.magnitudes.any():
        return Answer(np.zeros(chain.n_states), 0.0, "direct")
    ledger, ladder = Ledger(chain), Ladder(chain, methods)
    if initial is not None:
        ledger.add(initial, only_if_better=True)
    bound = math.inf
    for proven in _proofs(ledger, ladder, accuracy):
        bound = proven
        if bound <= accuracy.allowed(ledger.size):
            return Answer(ledger.values, bound, ladder.name)
    exact = eliminate_in_decimals(chain)
    if exact is not None and exact[1] < bound and math.isfinite(largest(exact[0])):
        return Answer(*exact, "elimination")
    return Answer(ledger.values, bound, ladder.name)


def longest_time(chain: Chain) -> float:
    """An upper bound on the expected discounted number of steps from any state."""
    time = _time_by_leak(chain)
    if time > _SHORT_TIME:
        steps = solve_chain(chain.paying(np.ones(chain.n_states)), Accuracy(0.01, 1.0))
        time = min(time, (largest(steps.values) + steps.error_bound) * (1 + chain.rounding))
    return time


def _time_by_leak(chain: Chain) -> float:
    least = float(chain.leak.min())
    return (1 + chain.rounding) / least if least else math.inf


def _proofs(ledger: Ledger, ladder: Ladder, accuracy: Accuracy) -> Iterator[float]:
    """Ever more costly bounds. Each holds for the ledger as it stands when it is yielded."""
    chain, tol = ledger.chain, _MARGIN * accuracy.tol
    time = _time_by_leak(chain)
    floor = _least_one_signed_reward(chain) if time > 200 else 0.0

    def by_time() -> Iterator[float]:
        share = tol / time
        ladder.reduce(ledger, Goal(max(share * accuracy.largest_reward, tol * floor), share))
        yield ledger.bound_by_time(time)
        if floor:
            yield ledger.bound_by_own_values()

    if time <= _SHORT_TIME or floor:
        yield from by_time()
    floor = 0.0
    steps = Ledger(chain.paying(np.ones(chain.n_states)))
    ladder.reduce(steps, Goal(0.3))
    time = min(time, steps.dominating(1.0))
    if time == math.inf:
        yield math.inf
        return
    yield from by_time()
    # The rounding is often large only in states that are seldom visited, such as beside an exit.
    allowed = accuracy.allowed(ledger.size)
    ladder.reduce(ledger, Goal(allowed / time / 50))
    base = max(allowed / time / 50, 1e-12 * ledger.blur)
    weights = Ledger(chain.paying(ledger.worst + base))
    ladder.reduce(weights, Goal(base / 10))
    yield min(ledger.bound_by_time(time), ledger.bound_by_weights(weights))


def _least_one_signed_reward(chain: Chain) -> float:
    """The smallest reward, if all share a sign and are of like size; else 0. Ends do not count."""
    lowest, highest = float(chain.rewards.min()), float(chain.rewards.max())
    if lowest < 0 < highest:
        return 0.0
    counted = (chain.offsets[:-1] < chain.offsets[1:]) | (chain.magnitudes > 0)
    least = float(np.abs(chain.rewards).min(where=counted, initial=math.inf))
    return least if least > 1e-3 * max(-lowest, highest) else 0.0
