"""Modified policy iteration in place, for a task with a goal.

States are renumbered by their distance from the goal. Values then settle from the first state to
the last, and only those that have not yet settled are swept.
"""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.mdp import Dynamics, Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE
from pe_gym.solvers.planning.sweeps import FLUSH

_MARGIN = 3e-15
_UPDATES_PER_CALL = 20_000_000  # few enough that Ctrl-C is felt at once


class _Rows(NamedTuple):
    """``q = rewards + Σ chances · v(targets)``, with γ, ending and staying put all folded in."""

    offsets: Ints
    targets: Ints
    chances: Floats
    rewards: Floats


class _Chosen(NamedTuple):
    """Each state's chosen row, copied so that evaluation reads no others."""

    rows: Ints
    begins: Ints
    ends: Ints
    targets: Ints
    chances: Floats
    rewards: Floats


class Front(NamedTuple):
    """A state has settled once a greedy backup changes it by under ``precision`` of its size."""

    precision: float
    layer: int
    """About how many states lie at one distance."""
    window: int
    """How many states beyond the settled ones are swept."""


class OutwardSweeps:
    def __init__(self, mdp: Mdp, gamma: float, order: Ints) -> None:
        n = mdp.n_states
        self._order, self._first_rows = order, mdp.rows[order]
        names = np.empty(n, np.uint32)
        names[order] = np.arange(n, dtype=np.uint32)
        self._actions, begins = np.zeros((2, n + 1), np.uint32)
        indices = np.empty_like(mdp.offsets), np.empty_like(mdp.successors)
        self._rows = _Rows(*indices, np.empty_like(mdp.probabilities), np.empty_like(mdp.rewards))
        _fold(mdp.dynamics, gamma, order, names, self._actions, self._rows, begins)
        room = np.empty(begins[-1], np.uint32), np.empty(begins[-1]), np.empty(n)
        self._chosen = _Chosen(np.empty(n, np.uint32), begins, np.empty(n, np.uint32), *room)

    def settle(
        self, front: Front, most_sweeps: float, values: Floats, policy: Ints
    ) -> tuple[bool, float]:
        """Tells whether every state settled, and the work done, in sweeps of all states."""
        n, size, order, chosen = len(values), len(self._rows.targets), self._order, self._chosen
        ordered, settled, sweeps = values[order], 0, 0.0
        chosen.rows[:] = policy[order] - self._first_rows + self._actions[:-1]
        chosen.ends[:] = 0
        while settled < n and sweeps < most_sweeps:
            batch = min(most_sweeps - sweeps, _UPDATES_PER_CALL / size)
            settled, updates = _settle.for_work(min(batch, 10) * size)(
                self._actions, self._rows, chosen, front, settled, batch * n, ordered
            )
            sweeps += updates / n
        values[order], policy[order] = ordered, chosen.rows - self._actions[:-1] + self._first_rows
        return settled == n, sweeps


@Kernel
def _fold(
    dynamics: Dynamics,
    gamma: float,
    order: Ints,
    names: Ints,
    new_actions: Ints,
    new: _Rows,
    room: Ints,
) -> None:
    """Also marks out ``room`` for each state's longest row."""
    actions, outcomes, p, successor, done, expected_reward = dynamics
    offsets, targets, chances, rewards = new
    row = entry = offsets[0] = 0
    for position in range(len(order)):
        s, longest = order[position], 0
        for a in range(actions[s], actions[s + 1]):
            first, leaving, stays = entry, 0.0, False
            for o in range(outcomes[a], outcomes[a + 1]):
                here = (successor[o] == s) & (not done[o])
                chances[entry] = 0.0 if done[o] | here else gamma * p[o]
                targets[entry] = names[successor[o]]
                leaving += 0.0 if here else p[o]
                stays |= here
                entry += 1
            rewards[row] = expected_reward[a]
            if stays:
                repeats = 1 / (1 - gamma + gamma * leaving)
                rewards[row] *= repeats
                for earlier in range(first, entry):
                    chances[earlier] *= repeats
            row, longest = row + 1, max(longest, entry - first)
            offsets[row] = entry
        new_actions[position + 1], room[position + 1] = row, room[position] + longest


@Kernel
def _settle(
    actions: Ints,
    rows: _Rows,
    chosen: _Chosen,
    front: Front,
    settled: int,
    most_updates: float,
    values: Floats,
) -> tuple[int, int]:
    """Gives the number of states that have settled, and of updates made."""
    n, updates = len(values), 0
    while settled < n and updates < most_updates:
        last = min(settled + front.window, n)
        unsettled, switches = _improve(
            actions, rows, chosen, front.precision, settled, last, values
        )
        updates += last - settled
        if unsettled == n:
            return n, updates
        # Settled states beside unsettled ones will change again.
        settled = max(settled, min(unsettled - 3 * front.layer, settled + front.window // 2))
        # Evaluation gets about as much time as improvement, or more once few actions change.
        sweeps = (2 + len(rows.rewards) // n) * (1 if 100 * switches > last - settled else 2)
        for _ in range(sweeps):
            _evaluate(chosen, settled, last, values)
        updates += sweeps * (last - settled)
    return settled, updates


@helper
def _improve(
    actions: Ints,
    rows: _Rows,
    chosen: _Chosen,
    precision: float,
    first: int,
    last: int,
    values: Floats,
) -> tuple[int, int]:
    """Gives the first state that has not settled, and how many changed their action."""
    offsets, targets, chances, rewards = rows
    unsettled, switches = last, 0
    for turn, s in enumerate(range(np.uint32(first), np.uint32(last))):
        best = current = -np.inf
        choice = kept = chosen.rows[s]
        for a in range(actions[s], actions[s + 1]):
            q = rewards[a]
            for entry in range(offsets[a], offsets[a + 1]):
                q += chances[entry] * values[targets[entry]]
            current = q if a == kept else current
            choice = a if q > best else choice
            best = q if q > best else best
        if not best - current > _MARGIN * abs(best):
            best, choice = current, kept
        if choice != kept or not chosen.ends[s]:
            _choose(rows, choice, s, chosen)
            switches += 1
        size = max(abs(best), abs(chosen.rewards[s]), SMALLEST_SIZE)
        if unsettled == last and abs(best - values[s]) > precision * size:
            unsettled = first + turn
        values[s] = best if abs(best) > FLUSH else 0.0
    return unsettled, switches


@helper
def _choose(rows: _Rows, a: int, s: int, chosen: _Chosen) -> None:
    place = chosen.begins[s] + 0
    for entry in range(rows.offsets[a], rows.offsets[a + 1]):
        chosen.targets[place], chosen.chances[place] = rows.targets[entry], rows.chances[entry]
        place += 1
    chosen.rows[s], chosen.ends[s], chosen.rewards[s] = a, place, rows.rewards[a]


@helper
def _evaluate(chosen: _Chosen, first: int, last: int, values: Floats) -> None:
    _, begins, ends, targets, chances, rewards = chosen
    for s in range(np.uint32(first), np.uint32(last)):
        value = rewards[s]
        for entry in range(begins[s], ends[s]):
            value += chances[entry] * values[targets[entry]]
        values[s] = value
