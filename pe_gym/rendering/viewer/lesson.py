"""What the viewer shows and how each command changes it. It knows nothing of windows."""

from collections import deque

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.errors import ConvergenceError
from pe_gym.exact.problem import checked_method
from pe_gym.exact.sweeping import Sweep
from pe_gym.rendering.readings import acting
from pe_gym.rendering.traces import METHODS, Problem
from pe_gym.rendering.viewer.episode import narrated

GAMMAS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1.0)
ORDERS = ("forward", "backward")
_REMEMBERED_VALUES = 20_000_000
_TOO_SLOW = "Sweeps cannot converge here in any useful time; X shows the exact values."


class Lesson:
    _index: int
    """Which of the remembered sweeps is on show."""

    def __init__(self, problem: Problem, method: str, order: str, seed: int | None) -> None:
        if not isinstance(order, str) or order not in ORDERS:
            raise ValueError(f"order is {order!r}; the viewer takes 'forward' or 'backward'")
        self.problem, self.method, self.order = problem, checked_method(method, METHODS), order
        self.model = problem.model
        self.acting = acting(self.model)
        likeliest = 0 if self.model.start is None else int(self.model.start.argmax())
        first = int(self.model.interface.index[likeliest])
        self.selected = first if self.acting[first] else int(self.acting.argmax())
        self.message = ""
        self.playing = False
        self.episode: list[tuple[int, str]] = []
        """The steps still to be watched: a state, and the words that go with it."""
        self._given = problem.probabilities
        self._seeds = np.random.default_rng(seed)
        self.rewind()

    @property
    def sweep(self) -> Sweep:
        return self._history[self._index]

    @property
    def values(self) -> Floats:
        return self.problem.exact.values if self.showing_exact else self.sweep.values

    def step(self) -> None:
        self.showing_exact = False
        if self._index == len(self._history) - 1:
            following = next(self._sweeps, None)
            if following is None:
                self.playing, close = False, self.problem.is_close(self.values, 1e-6)
                self.message = "The sweeps have converged." if close else _TOO_SLOW
                return
            self._history.append(following)
        self._index = min(self._index + 1, len(self._history) - 1)

    def step_back(self) -> None:
        self._index = max(self._index - (not self.showing_exact), 0)
        self.playing = self.showing_exact = False

    def rewind(self) -> None:
        self._start_from(np.zeros(self.model.n_states))
        self.playing = False

    def play_or_pause(self) -> None:
        self.playing = not self.playing

    def toggle_exact(self) -> None:
        self.showing_exact, self.playing = not self.showing_exact, False

    def switch_method(self) -> None:
        self.method = METHODS[1 - METHODS.index(self.method)]
        self.rewind()

    def switch_order(self) -> None:
        self.order, self.method = ORDERS[1 - ORDERS.index(self.order)], "in_place"
        self.rewind()

    def raise_gamma(self) -> None:
        gamma = min((gamma for gamma in GAMMAS if gamma > self.problem.gamma), default=1.0)
        self._change(self.problem.probabilities, gamma)

    def lower_gamma(self) -> None:
        gamma = max((gamma for gamma in GAMMAS if gamma < self.problem.gamma), default=0.0)
        self._change(self.problem.probabilities, gamma)

    def next_action(self) -> None:
        """Gives the selected observation the next action that it offers."""
        model, chances = self.model, np.array(self.problem.probabilities)
        behind = (model.interface.index == self.selected) & ~model.terminal
        offered = np.flatnonzero(model.available[behind].all(axis=0))
        if not behind.any() or not offered.size:
            return
        now = chances[behind][0]
        later = offered[offered > now.argmax()] if now.max() == 1 else offered
        action = int(later[0] if later.size else offered[0])
        chances[behind] = np.arange(model.n_actions) == action
        self.message = f"This cell now takes: {model.interface.action_name(action)}."
        self._change(chances, self.problem.gamma)

    def improve(self) -> None:
        """One step of policy iteration: greedy for the exact action values, keeping ties."""
        exact, index = self.problem.exact, self.model.interface.index
        offered, chances = self.model.available, self.problem.probabilities
        q = np.where(offered, np.fmax(exact.observation_q[index], -np.inf), -np.inf)
        best = offered & (q >= q.max(axis=1, keepdims=True) - 2 * exact.error_bound)
        changed = ((chances > 0) & ~best).any(axis=1) & self.acting[index] & ~self.model.terminal
        if not changed.any():
            self.message = "The policy is stable: no single action improves it."
            return
        greedy = best / best.sum(axis=1, keepdims=True)
        self.message = f"Improved the policy in {len(np.unique(index[changed])):,} of the cells."
        self._change(np.where(changed[:, None], greedy, chances), self.problem.gamma)

    def restore_policy(self) -> None:
        self.message = "Back to the first policy."
        self._change(self._given, self.problem.gamma)

    def watch_episode(self) -> None:
        if self.episode:
            self.episode = []
        elif self.model.start is None:
            self.message = "An episode needs a start; give one with Model(P, start=...)."
        else:
            self.playing = False
            self.episode = narrated(self.problem, int(self._seeds.integers(2**32)))

    def advance(self) -> None:
        """One beat of whatever is running."""
        if self.episode:
            _, words = self.episode.pop(0)
            self.message = "" if self.episode else words
        elif self.playing:
            self.step()

    def _change(self, probabilities: Floats, gamma: float) -> None:
        values, showing_exact = self.values, self.showing_exact
        try:
            self.problem = Problem(self.model, probabilities, gamma)
        except ConvergenceError as error:
            self.message = f"Not changed: {error}"
            return
        self._start_from(np.where(np.isfinite(values), values, 0))
        self.showing_exact, self.playing, self.episode = showing_exact, not showing_exact, []

    def _start_from(self, values: Floats) -> None:
        self.initial = values
        self._sweeps = self.problem.sweeps(self.method, self.order, initial=values)
        room = max(2, _REMEMBERED_VALUES // len(values))
        self._history = deque([Sweep(0, values, np.nan, np.inf)], room)
        self._index = 0
        self.showing_exact = False
