"""The steps of backward induction: v(s) ← q(s, π(s)) or max q(s, a), from the values a step later.

Each value carries a bound on its own rounding error, which is backed up along with it. So a state's
bound grows only with what that state can reach, and stops growing when its episodes end.
"""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints, Mask, read_only
from pe_gym.compiling import Kernel, helper

VALUE, ERROR, TIE_BREAK = range(3)
"""The columns of a table of values."""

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
    tables: Floats
    """``(2, n_states + 1, 3)``. Step ``t`` writes ``tables[t % 2]``, and reads the other."""
    peaks: Floats
    """The largest absolute value or expected absolute reward that each state has had."""


class Choices(NamedTuple):
    """What planning writes. With no rows in ``actions`` it finds the best values alone."""

    actions: Ints
    """``(H, S)``."""
    tied: Mask
    """The rows that tie for the best at step 0."""
    margin: float
    """Rows tie within this fraction of the best q."""
    mild_gamma: float
    """The discount under which ties are broken, when γ is below 1."""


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
def _backup(rows: Rows, row: int, gamma: float, tables: Floats, later: int) -> tuple[float, float]:
    """q = r + γ Σ p v(s') for one row, and a bound on its error.

    The sum is taken about the likeliest successor's value. Where values are level, it then loses
    nothing to rounding, however many outcomes there are.
    """
    centre = tables[later, rows.likeliest[row], VALUE]
    begin, end = rows.offsets[row], rows.offsets[row + 1]
    shift, spread, inherited = 0.0, 0.0, 0.0
    for entry in range(begin, end):
        chance, target = rows.chances[entry], rows.targets[entry]
        difference = tables[later, target, VALUE] - centre
        shift += chance * difference
        spread += chance * abs(difference)
        inherited += chance * tables[later, target, ERROR]
    q = gamma * centre + (rows.rewards[row] + gamma * shift)
    rounding = rows.rounding + (5.0 * (end - begin) + 10) * EPSILON
    added = rounding * (rows.magnitudes[row] + gamma * spread)
    added += EPSILON * (gamma * abs(centre) + abs(q))
    return q, (added + gamma * inherited) * (1 + rounding)


@helper
def _tie_break(
    rows: Rows, row: int, reward: float, gamma: float, tables: Floats, later: int
) -> float:
    total = 0.0
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        total += rows.chances[entry] * tables[later, rows.targets[entry], TIE_BREAK]
    return reward + gamma * total


@Kernel
def follow_steps(
    first: int, last: int, rows: Rows, run: Run, actions: Ints, weights: Floats
) -> int:
    """Follows ``(T, S)`` actions, or if there are none, ``(T, S, A)`` weights. T may be 1.

    Gives the step at which a policy of one rule changed nothing, or -1 if there was none.
    """
    gamma, top, count, tables, peaks = run
    n_actions, n_rules = rows.n_actions, len(actions) + len(weights)
    rounding = 0.0 if len(actions) else (4 * n_actions + 4) * EPSILON
    for step in range(top, top - count, -1):
        now, later, rule, changed = step % 2, 1 - step % 2, min(step, n_rules - 1), False
        for s in range(first, last):
            value, error, magnitude = 0.0, 0.0, 0.0
            lowest = int(actions[rule, s]) if len(actions) else 0
            for a in range(lowest, lowest + 1 if len(actions) else n_actions):
                weight = 1.0 if len(actions) else weights[rule, s, a]
                if weight > 0:
                    q, q_error = _backup(rows, s * n_actions + a, gamma, tables, later)
                    value += weight * q
                    error += weight * (q_error + rounding * abs(q)) * (1 + rounding)
                    magnitude += weight * rows.magnitudes[s * n_actions + a]
            changed |= (value != tables[later, s, VALUE]) | (error != tables[later, s, ERROR])
            tables[now, s, VALUE], tables[now, s, ERROR] = value, error
            peaks[s] = max(peaks[s], abs(value), magnitude)
        if not changed and n_rules == 1:
            return step
    return -1


@Kernel
def plan_steps(first: int, last: int, rows: Rows, run: Run, choices: Choices) -> int:
    """Takes the best action. Gives the step at which nothing changed, or -1 if there was none.

    The error bounds the distance from the optimal value, and from that of the actions chosen.

    At γ = 1, a tie goes to the action that ends soonest. Below 1, a far reward can be lost in
    rounding, so a tie goes to the action that is best under a discount too mild to lose it.
    """
    gamma, top, count, tables, peaks = run
    actions, tied, margin, mild_gamma = choices
    n_actions, offsets, rewards = rows.n_actions, rows.offsets, rows.rewards
    qs, errors, merits = np.empty(n_actions), np.empty(n_actions), np.empty(n_actions)
    for step in range(top, top - count, -1):
        now, later, changed = step % 2, 1 - step % 2, False
        for s in range(first, last):
            base, best, choice = s * n_actions, -np.inf, 0
            for a in range(n_actions):
                qs[a], errors[a] = -np.inf, 0.0
                if offsets[base + a] < offsets[base + a + 1]:
                    qs[a], errors[a] = _backup(rows, base + a, gamma, tables, later)
                choice = a if qs[a] > best else choice
                best = max(best, qs[a])
            floor = best - margin * (abs(best) + rows.magnitudes[base + choice])
            excess, merit, to_beat = 0.0, 0.0, -np.inf
            for a in range(n_actions):
                excess = max(excess, qs[a] - best + errors[a])
                if qs[a] >= floor and len(actions):
                    paid, discount = (rewards[base + a], mild_gamma) if gamma < 1 else (-1.0, 1.0)
                    merits[a] = _tie_break(rows, base + a, paid, discount, tables, later)
                    if merits[a] > to_beat:
                        choice, merit = a, merits[a]
                        to_beat = merit + _TIE_BREAK_MARGIN * abs(merit)
            value, error = qs[choice], max(errors[choice], excess + (best - qs[choice]))
            changed |= value != tables[later, s, VALUE]
            if len(actions):
                actions[step, s] = choice
                changed |= (error != tables[later, s, ERROR]) | (
                    merit != tables[later, s, TIE_BREAK]
                )
            if step == 0 and len(actions):
                for a in range(n_actions):
                    tied[base + a] = qs[a] >= floor and not (
                        merits[a] < merit - _TIE_BREAK_MARGIN * abs(merit)
                        and _is_level(rewards[base + a], gamma, qs[a])
                    )
            tables[now, s, VALUE], tables[now, s, ERROR] = value, error
            tables[now, s, TIE_BREAK] = merit
            peaks[s] = max(peaks[s], abs(value), rows.magnitudes[base + choice])
        if not changed:
            return step
    return -1


@helper
def _is_level(reward: float, gamma: float, q: float) -> bool:
    """Whether q is just this reward for ever, so that a tie may come from rounding alone."""
    return 0 < gamma < 1 and abs(reward - (1 - gamma) * q) <= 1e-9 * abs(reward) + 1e-300
