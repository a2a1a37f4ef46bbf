"""Drives a chain's residual down, changing method whenever one stops working."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.solvers.certificate import Iterate
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.choosing import automatic_methods
from pe_gym.solvers.linear.method import Method
from pe_gym.solvers.tolerance import Tolerance

Methods: TypeAlias = Callable[[Chain], Iterator[Method | None]]

_MOST_ROUNDS = 12


class MethodSequence:
    """Stays with the first method that works, for any rewards on the same moves."""

    def __init__(self, chain: Chain, methods: Methods = automatic_methods) -> None:
        self._remaining = filter(None, methods(chain))
        self.method: Method | None = None
        self.name = "direct"

    def reduce(self, iterate: Iterate, goal: Tolerance) -> bool:
        """Whether the largest residual came within ``goal``, at the scale of the largest value."""
        rounds = 0
        while (before := iterate.largest_residual) > (aim := goal.allowed(iterate.largest_value)):
            self.method = method = self.method or next(self._remaining, None)
            if method is None:
                return False
            rounds += 1
            step = _solve_in_range(method, iterate, Tolerance(goal.tol, aim))
            if iterate.add(step, only_if_better=True):
                self.name = method.name
            after, aim = iterate.largest_residual, goal.allowed(iterate.largest_value)
            close = after <= max(30 * aim, 1e-7 * before)
            working = after < before / 2 and (method.patient or close)
            if after > aim and not (working and rounds < _MOST_ROUNDS):
                self.method, rounds = None, 0
        return True


def _solve_in_range(method: Method, iterate: Iterate, goal: Tolerance) -> Floats:
    """Very large or small residuals are scaled, since methods square them."""
    with np.errstate(all="ignore"):
        if 1e-60 < iterate.largest_residual < 1e60:
            return method.solve(iterate.residual, goal)
        unit = math.ldexp(0.5, math.frexp(iterate.largest_residual)[1])
        return method.solve(iterate.residual / unit, Tolerance(goal.tol, goal.floor / unit)) * unit
