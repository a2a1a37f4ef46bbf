"""Says early when a run of sweeps cannot finish."""

import math

from pe_gym.limits import MAX_UPDATES

_FIRST_CHECK = 256


class Pace:
    """Watches Δ fall. ``time`` is the number of sweeps that theory allows for a factor of e."""

    def __init__(self, updates_per_sweep: int, time: float) -> None:
        self._most, self._time = MAX_UPDATES / updates_per_sweep, time
        self._checked, self._delta = 0, math.inf
        self._first_delta = 0.0
        self.needed = 0.0

    def will_not_converge(self, sweeps: int, delta: float, goal: float) -> bool:
        """Whether both theory and the rate so far put Δ < ``goal`` past the limit on work."""
        self._first_delta = self._first_delta or delta
        if not math.isfinite(delta):
            self.needed = math.inf
            return True
        if sweeps < max(_FIRST_CHECK // 2, 2 * self._checked) or delta <= goal:
            return False
        goal = max(goal, 1e-300)
        to_go, gained = math.log(delta / goal), math.log(self._delta / delta)
        by_rate = to_go * (sweeps - self._checked) / gained if gained > 0 else math.inf
        self._checked, self._delta = sweeps, delta
        self.needed = sweeps + min(by_rate, self._time * to_go)
        # Far past what theory allows, Δ is rounding that goes round in a cycle.
        overdue = sweeps > 4 * self._time * (10 + abs(math.log(self._first_delta / goal)))
        if overdue:
            self.needed = math.inf
        return self.needed > self._most
