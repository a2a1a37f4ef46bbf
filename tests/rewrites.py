"""Other ways to write one model down. Each takes a table, γ and a random generator."""

from dataclasses import dataclass

import numpy as np

LARGE = 2600


@dataclass
class Rewritten:
    """In each of the ``copies``, the old state ``s`` is worth ``scale * value - potential[s]``."""

    table: dict
    copies: np.ndarray
    """For each copy of the old model, the new number of each state."""
    actions: list | None = None
    """For each old state, the new number of each action."""
    scale: float = 1.0
    potential: np.ndarray | float = 0.0

    def new_action(self, state, action):
        return action if self.actions is None else self.actions[state][action]

    def old_action(self, state, action):
        return action if self.actions is None else self.actions[state].index(action)


def _with_outcomes(table, change, **details):
    """``change(state, outcome)`` gives the outcomes that replace one."""
    changed = {
        s: {a: [new for old in outcomes for new in change(s, old)] for a, outcomes in row.items()}
        for s, row in table.items()
    }
    return Rewritten(changed, np.arange(len(table))[None], **details)


def _moved(row, names):
    return {a: [(p, int(names[t]), r, done) for p, t, r, done in row[a]] for a in row}


def unchanged(table, gamma, rng):
    return _with_outcomes(table, lambda _, outcome: [outcome])


def renumbered(table, gamma, rng):
    names, count = rng.permutation(len(table)), 1 + max(map(max, table.values()))
    actions = [rng.permutation(count).tolist() for _ in table]
    new = {
        int(names[s]): {actions[s][a]: outcomes for a, outcomes in _moved(row, names).items()}
        for s, row in table.items()
    }
    return Rewritten(dict(sorted(new.items())), names[None], actions)


def with_a_ruinous_action(table, gamma, rng):
    """It comes first, and does what another action does at a cost of 1e12."""
    new = {
        s: {0: [(p, t, r - 1e12, done) for p, t, r, done in row[min(row)]]}
        | {a + 1: outcomes for a, outcomes in row.items()}
        for s, row in table.items()
    }
    actions = [list(range(1, 2 + max(row))) for row in table.values()]
    return Rewritten(new, np.arange(len(table))[None], actions)


def _with_unreachable(table, count, reward):
    """A ring of further states, each of which may also lead into the model."""
    n = len(table)
    ring = {
        n + k: {0: [(0.5, n + (k + 1) % count, reward, False), (0.5, k % n, reward, False)]}
        for k in range(count)
    }
    return Rewritten(table | ring, np.arange(n)[None])


def with_a_few_huge_states(table, gamma, rng):
    return _with_unreachable(table, 3, -1e30)


def with_many_huge_states(table, gamma, rng):
    return _with_unreachable(table, LARGE, 1e15)


def _scaled(table, scale):
    return _with_outcomes(table, lambda _, o: [(o[0], o[1], o[2] * scale, o[3])], scale=scale)


def scaled_up(table, gamma, rng):
    return _scaled(table, 3e40)


def scaled_down(table, gamma, rng):
    return _scaled(table, 7e-60)


def with_split_outcomes(table, gamma, rng):
    def split(_, outcome):
        chance, *rest = outcome
        part = chance / int(rng.choice([2, 3, 10**9]))
        return [(part, *rest), (chance - part, *rest)]

    return _with_outcomes(table, split)


def repeated(table, gamma, rng):
    """Separate copies, whose states are mixed together."""
    copies = rng.permutation((LARGE // len(table) + 1) * len(table)).reshape(-1, len(table))
    new = {int(names[s]): _moved(row, names) for names in copies for s, row in table.items()}
    return Rewritten(dict(sorted(new.items())), copies)


def shaped(table, gamma, rng):
    """By a potential, which is 0 once the episode has ended."""
    potential = rng.integers(-8, 9, len(table)) / 4

    def shape(state, outcome):
        p, t, r, done = outcome
        return [(p, t, r + gamma * potential[t] * (not done) - potential[state], done)]

    return _with_outcomes(table, shape, potential=potential)


ALL = (
    unchanged,
    renumbered,
    with_a_ruinous_action,
    with_a_few_huge_states,
    with_many_huge_states,
    scaled_up,
    scaled_down,
    with_split_outcomes,
    repeated,
    shaped,
)
