"""A slow, exact oracle in fractions, and small random models to hold against it."""

import math
from fractions import Fraction
from itertools import product

from hypothesis import strategies as st


@st.composite
def tables(draw, max_states=5, max_actions=3, rewards=(-2, -1, 0, 0, 0, 1, 2.5)):
    """Repeated successors, `done` anywhere, loops, and actions that differ between states."""
    n = draw(st.integers(1, max_states))
    ending = draw(st.sampled_from([(False,), (False, False, False, True), (False, True)]))
    entry = st.tuples(
        st.integers(1, 4), st.integers(0, n - 1), st.sampled_from(rewards), st.sampled_from(ending)
    )
    table = {}
    for s in range(n):
        table[s] = {}
        for a in sorted(draw(st.sets(st.integers(0, max_actions - 1), min_size=1))):
            entries = draw(st.lists(entry, min_size=1, max_size=3))
            total = sum(weight for weight, *_ in entries)
            table[s][a] = [(Fraction(weight, total), *rest) for weight, *rest in entries]
    return table


gammas = st.sampled_from([0.0, 0.3, 0.9, 0.99, 1.0, 1.0, 1.0])


def uniform(table):
    return {s: dict.fromkeys(table[s], Fraction(1, len(table[s]))) for s in table}


def deterministic_policies(table):
    for actions in product(*table.values()):
        yield {s: {a: 1} for s, a in enumerate(actions)}


def solve_linear(matrix, right):
    rows = [[*row, b] for row, b in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        swap = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[swap] = rows[swap], rows[k]
        rows[k] = [Fraction(x) / rows[k][k] for x in rows[k]]
        for i, row in enumerate(rows):
            if i != k and row[k]:
                rows[i] = [x - row[k] * y for x, y in zip(row, rows[k], strict=True)]
    return [row[-1] for row in rows]


def chain(table, policy, gamma):
    n = len(table)
    moves, rewards = [[Fraction(0)] * n for _ in range(n)], [Fraction(0)] * n
    for s in range(n):
        for a, chance in policy[s].items():
            total = sum(Fraction(p) for p, *_ in table[s][a])
            for p, successor, reward, done in table[s][a]:
                weight = Fraction(chance) * Fraction(p) / total
                rewards[s] += weight * Fraction(reward)
                moves[s][successor] += 0 if done else weight * Fraction(gamma)
    return moves, rewards


def values(table, policy, gamma):
    """A Fraction, inf, -inf or NaN for each state."""
    moves, rewards = chain(table, policy, gamma)
    states = range(len(table))
    reach = [{s} | {t for t in states if moves[s][t]} for s in states]
    for middle, s in product(states, states):
        if middle in reach[s]:
            reach[s] |= reach[middle]
    looping = {s for s in states if all(s in reach[t] and sum(moves[t]) == 1 for t in reach[s])}
    totals = {s: _loop_total(sorted(reach[s]), moves, rewards) for s in looping}
    result = [sum(totals[t] for t in reach[s] & looping) for s in states]
    rest = [s for s in states if s not in looping and result[s] == 0]
    matrix = [[(s == t) - moves[s][t] for t in rest] for s in rest]
    for s, value in zip(rest, solve_linear(matrix, [rewards[s] for s in rest]), strict=True):
        result[s] = value
    return result


def _loop_total(loop, moves, rewards):
    if not any(rewards[s] for s in loop):
        return 0
    balance = [[(s == t) - moves[s][t] for s in loop] for t in loop[1:]]
    shares = solve_linear([[1] * len(loop), *balance], [1] + [0] * len(balance))
    gain = sum(share * rewards[s] for share, s in zip(shares, loop, strict=True))
    return math.copysign(math.inf, gain) if gain else math.nan


def horizon_values(table, policies, gamma):
    """`policies` holds one policy for each step."""
    result = [Fraction(0)] * len(table)
    for policy in reversed(policies):
        moves, rewards = chain(table, policy, gamma)
        result = [
            reward + sum(p * v for p, v in zip(row, result, strict=True))
            for row, reward in zip(moves, rewards, strict=True)
        ]
    return result


def assert_within(found, exact, bound):
    for state, (value, truth) in enumerate(zip(found, exact, strict=True)):
        if math.isfinite(truth):
            assert abs(Fraction(float(value)) - truth) <= bound, (state, value, float(truth))
        else:
            assert repr(float(value)) == repr(truth), (state, value, truth)


def haddad_monmege(n):
    """A chain on which stopping rules and LU both fail. Its middle state is worth 0.7."""
    table = {0: {0: [(1.0, 0, 0, True)]}, 2 * n: {0: [(1.0, 2 * n, 0, True)]}}
    for s in range(1, 2 * n):
        outward = s - 1 if s < n else s + 1
        moves = [(0.7, n - 1), (0.3, n + 1)] if s == n else [(0.5, outward), (0.5, n)]
        table[s] = {0: [(p, t, int(t == 0), t in (0, 2 * n)) for p, t in moves]}
    return table
