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


def _reach_and_loops(moves):
    """The states that each state can reach, and the states of closed loops."""
    states = range(len(moves))
    reach = [{s} | {t for t in states if moves[s][t]} for s in states]
    for middle, s in product(states, states):
        if middle in reach[s]:
            reach[s] |= reach[middle]
    return reach, {s for s in states if all(s in reach[t] and sum(moves[t]) == 1 for t in reach[s])}


def _totals_until(known, moves, rewards):
    """The total of rewards until one of the `known` states, plus what that state is worth."""
    rest = [s for s in range(len(moves)) if s not in known]
    matrix = [[(s == t) - moves[s][t] for t in rest] for s in rest]
    right = [rewards[s] + sum(moves[s][t] * known[t] for t in known if moves[s][t]) for s in rest]
    found = known | dict(zip(rest, solve_linear(matrix, right), strict=True))
    return [found[s] for s in range(len(moves))]


def _loop_shares(loop, moves):
    loop = sorted(loop)
    balance = [[(s == t) - moves[s][t] for s in loop] for t in loop[1:]]
    shares = solve_linear([[1] * len(loop), *balance], [1] + [0] * len(balance))
    return dict(zip(loop, shares, strict=True))


def _loop_average(loop, moves, numbers):
    return sum(share * numbers[s] for s, share in _loop_shares(loop, moves).items())


def _loop_total(loop, moves, rewards):
    if not any(rewards[s] for s in loop):
        return 0
    gain = _loop_average(loop, moves, rewards)
    return math.copysign(math.inf, gain) if gain else math.nan


def values(table, policy, gamma):
    """A Fraction, inf, -inf or NaN for each state."""
    moves, rewards = chain(table, policy, gamma)
    reach, looping = _reach_and_loops(moves)
    totals = {s: _loop_total(reach[s], moves, rewards) for s in looping}
    reached = {s: sum(totals[t] for t in reach[s] & looping) for s in range(len(moves))}
    known = {s: total for s, total in reached.items() if s in looping or total != 0}
    return _totals_until(known, moves, rewards)


def gain_and_bias(table, policy):
    moves, rewards = chain(table, policy, 1)
    reach, looping = _reach_and_loops(moves)
    in_loops = {s: _loop_average(reach[s], moves, rewards) for s in looping}
    gain = _totals_until(in_loops, moves, [0] * len(moves))
    excess = [reward - g for reward, g in zip(rewards, gain, strict=True)]
    anchors = {min(reach[s]) for s in looping}
    relative = _totals_until(dict.fromkeys(anchors, 0), moves, excess)
    centred = {s: -_loop_average(reach[s], moves, relative) for s in anchors}
    return gain, _totals_until(centred, moves, excess)


def stationary(table, policy, start):
    """The long-run share of steps, where an episode that ends begins again from `start`."""
    moves, _ = chain(table, policy, 1)
    moves = [[p + (1 - sum(row)) * q for p, q in zip(row, start, strict=True)] for row in moves]
    reach, looping = _reach_and_loops(moves)
    shares = [0] * len(moves)
    for loop in {frozenset(reach[s]) for s in looping}:
        entered = _totals_until({s: int(s in loop) for s in looping}, moves, [0] * len(moves))
        for s, share in _loop_shares(loop, moves).items():
            shares[s] = share * sum(p * q for p, q in zip(start, entered, strict=True))
    return shares


def best(table):
    """At γ = 1, the totals, gains and biases of the best policy, by brute force.

    Gain comes first. A state with no gain takes a finite total if it can. Bias comes last.
    """
    each = [(values(table, p, 1), *gain_and_bias(table, p)) for p in deterministic_policies(table)]
    for key in (lambda v, g, h: g, lambda v, g, h: math.isfinite(v), lambda v, g, h: h):
        scores = [list(map(key, *found)) for found in each]
        most = [max(column) for column in zip(*scores, strict=True)]
        each = [found for found, score in zip(each, scores, strict=True) if score == most]
    return each[0]


def optimal_values(table, gamma):
    """By policy iteration, for a γ below 1."""
    gamma, actions = Fraction(gamma), {s: min(table[s]) for s in table}
    while True:
        found, before = values(table, {s: {a: 1} for s, a in actions.items()}, gamma), dict(actions)
        for s, row in table.items():
            q = {
                a: sum(
                    p * (Fraction(r) + gamma * found[t] * (not done)) for p, t, r, done in row[a]
                )
                for a in row
            }
            actions[s] = max(actions[s], *row, key=q.get)
        if actions == before:
            return found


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
