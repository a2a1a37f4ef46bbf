"""One Bellman backup, with its numbers."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.model import Model
from pe_gym.model.tables import merged
from pe_gym.results import Result, Table


@dataclass(frozen=True)
class Leaf:
    """One outcome. Its ``contribution`` to the value is π(a|s) · p · (r + γ v(s'))."""

    probability: float
    successor: int
    observation: Hashable
    reward: float
    done: bool
    next_value: float
    contribution: float


@dataclass(frozen=True)
class Branch:
    """One action, which the policy takes with ``chance``."""

    action: int
    action_name: str
    chance: float
    q: float
    leaves: tuple[Leaf, ...]


@dataclass(frozen=True, repr=False)
class Backup(Result):
    FIELDS = ("observation", "value", "gamma", "branches")

    observation: Hashable
    value: float
    gamma: float
    branches: tuple[Branch, ...]

    def table(self) -> list[tuple[str, ...]]:
        """A header, then a row for each outcome."""
        rows = [("action", "pi(a|s)", "q(s,a)", "next", "p", "r", "v(next)", "contribution")]
        for branch in self.branches:
            head = branch.action_name, f"{branch.chance:.6g}", f"{branch.q:.6g}"
            for leaf in branch.leaves:
                numbers = leaf.probability, leaf.reward, leaf.next_value, leaf.contribution
                p, r, v, share = (f"{number:.6g}" for number in numbers)
                rows.append((*head, f"{leaf.observation}{' (end)' * leaf.done}", p, r, v, share))
                head = "", "", ""
        return list(rows)

    def blocks(self) -> list[Table]:
        header, *rows = self.table()
        formula = f"sum of pi(a|s) p [r + {self.gamma:.15g} v(next)]"
        caption = f"v({self.observation}) = {formula} = {self.value:.6g}"
        return [Table(rows, header, caption, right_aligned=True)]


def explain(
    model: Model,
    weights: dict[int, float],
    probabilities: Floats,
    gamma: float,
    next_values: Floats,
) -> Backup:
    """The backup of one observation, given the weight of each state behind it."""
    first = next(iter(weights))
    branches = []
    for action in np.flatnonzero(model.available[list(weights)].all(axis=0)).tolist():
        chance = float(probabilities[first, action])
        outcomes = merged(
            (weight * p, successor, reward, done)
            for state, weight in weights.items()
            for p, successor, reward, done in model.outcomes_of(state, action)
        )
        leaves, q = [], 0.0
        for p, successor, reward, done in outcomes:
            future = 0.0 if done else float(next_values[successor])
            term = p * (reward + gamma * future)
            q += term
            share = chance * term if chance else 0.0  # an action never taken adds 0, even to inf
            leaves.append(
                Leaf(p, successor, model.observations[successor], reward, done, future, share)
            )
        branches.append(Branch(action, model.action_name(action), chance, q, tuple(leaves)))
    value = sum(leaf.contribution for branch in branches for leaf in branch.leaves)
    return Backup(model.observations[first], value, gamma, tuple(branches))
