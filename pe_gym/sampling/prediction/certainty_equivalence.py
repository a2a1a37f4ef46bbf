"""Learns a table from counts of steps, and evaluates it as if it were the truth."""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.exact.evaluation import evaluate
from pe_gym.exact.process import leading_to
from pe_gym.model import Model
from pe_gym.sampling.play.steps import Steps
from pe_gym.sampling.tallies import distinct_rows


def certainty_equivalent(
    steps: Steps, n_states: int, gamma: float, policy: Floats | None
) -> Floats:
    """With no ``policy``, actions count as often as they were taken, as in batch TD(0)."""
    labels, examples = distinct_rows(steps.states, steps.actions, steps.successors, steps.done)
    counts = np.bincount(labels).astype(np.float64)
    rewards = np.bincount(labels, steps.rewards) / counts
    states, actions = steps.states[examples], steps.actions[examples]
    moves = (states, steps.successors[examples], rewards, steps.done[examples])
    if policy is None:
        return values_of_counts(n_states, *moves, counts, gamma)
    return values_under(policy, actions, *moves, counts, gamma)


def values_under(
    policy: Floats,
    actions: Ints,
    states: Ints,
    successors: Ints,
    rewards: Floats,
    done: Mask,
    counts: Floats,
    gamma: float,
) -> Floats:
    """The table's values under ``policy``: NaN where they rest on an action never tried."""
    tries = np.zeros(policy.shape)
    np.add.at(tries, (states, actions), counts)
    shares = counts / np.where(tries > 0, tries, 1)[states, actions] * policy[states, actions]
    model = _table(len(policy), states, successors, rewards, done, shares)
    unknown = leading_to(model.outcomes, ((policy > 0) & (tries == 0)).any(axis=1))
    return np.where(unknown, np.nan, evaluate(model, "uniform", gamma=gamma).values)


def values_of_counts(
    n_states: int,
    states: Ints,
    successors: Ints,
    rewards: Floats,
    done: Mask,
    counts: Floats,
    gamma: float,
) -> Floats:
    model = _table(n_states, states, successors, rewards, done, counts)
    return evaluate(model, "uniform", gamma=gamma).values


def _table(
    n_states: int, states: Ints, successors: Ints, rewards: Floats, done: Mask, counts: Floats
) -> Model:
    """One action a state. A state that no step leaves is worth 0, as it is to TD."""
    totals = np.bincount(states, counts, n_states)
    idle, made = np.flatnonzero(totals == 0), counts > 0
    return Model.from_outcomes(
        (n_states, 1),
        states=np.concatenate([states[made], idle]),
        actions=0,
        probabilities=np.concatenate([counts[made] / totals[states[made]], np.ones(len(idle))]),
        successors=np.concatenate([successors[made], idle]),
        rewards=np.concatenate([rewards[made], np.zeros(len(idle))]),
        done=np.concatenate([done[made], np.ones(len(idle), bool)]),
    )
