"""The steps of backward induction: v(s) ← q(s, π(s)) or max q(s, a), from the values a step later.

Each value carries a bound on its own rounding error, which is backed up along with it. So a state's
bound grows only with what that state can reach, and stops growing when its episodes end.
"""

from typing import Any, NamedTuple

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints, Mask, read_only
from pe_gym.compiling import Kernel, helper

VALUE, ERROR, TIE_BREAK, CHANGE = range(WIDTH := 4)
"""A table holds these for state ``s`` from ``WIDTH * s`` on. ``CHANGE`` is the last step's."""

_TIE_BREAK_MARGIN = 1e-12


class Rows(NamedTuple):
    """Row ``s * n_actions + a`` owns the outcomes ``offsets[row]:offsets[row + 1]``.

    An outcome that ends the episode has the target ``n_states``, whose value is always 0.
    """

    n_actions: int
    offsets: Ints
    chances: Floats
    targets: Ints
    likeliest: Ints
    """The target of each row's likeliest outcome."""
    rewards: Floats
    magnitudes: Floats
    """The expected absolute reward of each row."""
    rounding: float
    """The relative error that ``chances`` and ``rewards`` already have."""


class Run(NamedTuple):
    """Asks for ``count`` steps, from ``step`` downwards."""

    gamma: float
    step: int
    count: int  # type: ignore[assignment]
    now: Floats
    later: Floats
    """The first step writes the table ``now`` from the table ``later``. Then they change places."""
    peaks: Floats
    """The largest absolute value or expected absolute reward that each state has had."""


class Choices(NamedTuple):
    """What planning writes. With no rows in ``actions`` it finds the best values alone."""

    actions: Ints
    """``(H, S)``."""
    tied: Mask
    """The rows that tie for the best at step 0."""
    rivals: Mask
    """The rows that, at some step, rounding could not tell from the best."""
    margin: float
    """Rows tie within this fraction of the best q."""
    mild_gamma: float
    """The discount under which ties are broken, when γ is below 1."""
    can_end: bool
    drift: Floats
    """At even and at odd steps: the most that any row can have gained on another, in total."""
    wake_at: Floats
    """For each row, the drift before which it cannot be the best."""


def likeliest_targets(offsets: Ints, chances: Floats, targets: Ints) -> Ints:
    likeliest = np.zeros(len(offsets) - 1, np.uint32)
    _find_likeliest(offsets, chances, targets, likeliest)
    return read_only(likeliest)


@Kernel
def _find_likeliest(offsets: Ints, chances: Floats, targets: Ints, likeliest: Ints) -> None:
    for row in range(len(likeliest)):
        most = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            if chances[entry] > most:
                most, likeliest[row] = chances[entry], targets[entry]


@helper
def _backup(rows: Rows, row: int, gamma: float, later: Floats) -> tuple[float, float, float]:
    """q = r + γ Σ p v(s') for one row, a bound on its error, and its successors' mean tie-break.

    The sum is taken about the likeliest successor's value. Where values are level, it then loses
    nothing to rounding, however many outcomes there are.
    """
    centre = later[WIDTH * rows.likeliest[row] + VALUE]
    begin, end = rows.offsets[row], rows.offsets[row + 1]
    shift, spread, inherited, tie_break = 0.0, 0.0, 0.0, 0.0
    for entry in range(begin, end):
        chance, place = rows.chances[entry], WIDTH * rows.targets[entry]
        term = chance * (later[place + VALUE] - centre)
        shift += term
        spread += abs(term)
        inherited += chance * later[place + ERROR]
        tie_break += chance * later[place + TIE_BREAK]
    q = gamma * centre + (rows.rewards[row] + gamma * shift)
    rounding = rows.rounding + (5.0 * (end - begin) + 10) * EPSILON
    added = rounding * (rows.magnitudes[row] + gamma * spread)
    added += EPSILON * (gamma * abs(centre) + abs(q))
    return q, (added + gamma * inherited) * (1 + rounding), tie_break


@Kernel
def follow_steps(
    first: int, last: int, rows: Rows, run: Run, actions: Ints, weights: Floats
) -> int:
    """Follows ``(T, S)`` actions, or if there are none, ``(T, S, A)`` weights. T may be 1.

    Gives the step at which a policy of one rule changed nothing, or -1 if there was none.
    """
    gamma, top, count, now, later, peaks = run
    n_actions, n_rules = rows.n_actions, len(actions) + len(weights)
    rounding = 0.0 if len(actions) else (4 * n_actions + 4) * EPSILON
    for step in range(top, top - count, -1):
        rule, changed = min(step, n_rules - 1), False
        for s in range(first, last):
            value, error, magnitude, place = 0.0, 0.0, 0.0, WIDTH * s
            lowest = int(actions[rule, s]) if len(actions) else 0
            for a in range(lowest, lowest + 1 if len(actions) else n_actions):
                weight = 1.0 if len(actions) else weights[rule, s, a]
                if weight > 0:
                    q, q_error, _ = _backup(rows, s * n_actions + a, gamma, later)
                    value += weight * q
                    error += weight * (q_error + rounding * abs(q)) * (1 + rounding)
                    magnitude += weight * rows.magnitudes[s * n_actions + a]
            changed |= (value != later[place + VALUE]) | (error != later[place + ERROR])
            now[place + VALUE], now[place + ERROR] = value, error
            peaks[s] = max(peaks[s], abs(value), magnitude)
        if not changed and n_rules == 1:
            return step
        now, later = later, now
    return -1


@Kernel
def plan_steps(first: int, last: int, rows: Rows, run: Run, choices: Choices) -> int:
    """Takes the best action. Gives the step at which nothing changed, or -1 if there was none.

    The error bounds the distance from the optimal value, and from that of the actions chosen.

    At γ = 1, a tie goes to the action that ends soonest. Below 1, a far reward can be lost in
    rounding, so a tie goes to the action that is best under a discount too mild to lose it.

    A row that lies below the best is skipped until values have drifted enough to close its gap
    (the test of Hastings).
    """
    gamma, top, count, now, later, peaks = run
    actions, tied, rivals, margin, mild_gamma, can_end, drifts, wake_at = choices
    n_actions, offsets, rewards = rows.n_actions, rows.offsets, rows.rewards
    awake = np.empty(n_actions, np.uint32)
    qs, errors, merits = np.empty(n_actions), np.empty(n_actions), np.empty(n_actions)
    for step in range(top, top - count, -1):
        span, doubt = _span_of_changes(later, can_end)
        drift = drifts[step % 2] = (drifts[1 - step % 2] + gamma * span + doubt) * (1 + 4 * EPSILON)
        reach, changed = drift if step else np.inf, False
        for s in range(np.uint32(first), np.uint32(last)):
            chosen: Any = np.uint32(0)  # unsigned like the rows, or Numba makes it a float
            n, value, error, merit, place = 0, -np.inf, 0.0, 0.0, WIDTH * s
            for row in range(np.uint32(s * n_actions), np.uint32(s * n_actions + n_actions)):
                if not wake_at[row] > reach and offsets[row] < offsets[row + 1]:
                    q, q_error, ahead = _backup(rows, row, gamma, later)
                    q_merit = rewards[row] + mild_gamma * ahead if gamma < 1 else ahead - 1
                    awake[n], qs[n], errors[n], merits[n], n = row, q, q_error, q_merit, n + 1
                    if not q <= value:
                        chosen, value, error, merit = row, q, q_error, q_merit
            best, floor = value, value - margin * (abs(value) + rows.magnitudes[chosen])
            if n > 1:
                surely, excess, to_beat = floor - error - doubt, 0.0, -np.inf
                for i in range(n):
                    row, q = awake[i], qs[i]
                    wake_at[row] = drift + (surely - q - errors[i])
                    if q - best + errors[i] > 0:
                        excess, rivals[row] = max(excess, q - best + errors[i]), True
                    if q >= floor and merits[i] > to_beat:
                        chosen, value, error, merit = row, q, errors[i], merits[i]
                        to_beat = merit + _TIE_BREAK_MARGIN * abs(merit)
                error = max(error, excess + (best - value))
            changed |= value != later[place + VALUE]
            if len(actions):
                actions[step, s] = chosen - s * n_actions
                changed |= (error != later[place + ERROR]) | (merit != later[place + TIE_BREAK])
            if step == 0 and len(actions):
                for i in range(n):
                    outdone = merits[i] < merit - _TIE_BREAK_MARGIN * abs(merit)
                    level = _is_level(rewards[awake[i]], gamma, qs[i])
                    tied[awake[i]] = qs[i] >= floor and not (outdone and level)
            now[place + VALUE], now[place + ERROR] = value, error
            now[place + TIE_BREAK], now[place + CHANGE] = merit, value - later[place + VALUE]
            peaks[s] = max(peaks[s], abs(value), rows.magnitudes[chosen])
        if not changed:
            return step
        now, later = later, now
    return -1


@helper
def _span_of_changes(table: Floats, can_end: bool) -> tuple[float, float]:
    """The greatest change in a value less the least, and how far errors could move that."""
    least, greatest, error = np.inf, -np.inf, 0.0
    for s in range(len(table) // WIDTH - (0 if can_end else 1)):
        change = table[WIDTH * s + CHANGE]
        least, greatest = min(least, change), max(greatest, change)
        error = max(error, table[WIDTH * s + ERROR])
    return greatest - least, 8 * error


@helper
def _is_level(reward: float, gamma: float, q: float) -> bool:
    """Whether q is just this reward for ever, so that a tie may come from rounding alone."""
    return 0 < gamma < 1 and abs(reward - (1 - gamma) * q) <= 1e-9 * abs(reward) + 1e-300
