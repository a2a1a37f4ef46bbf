"""Counts each outcome of each action, beside the count that a model expected."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints, Mask, owners
from pe_gym.compiling import Kernel
from pe_gym.model import Model
from pe_gym.model.outcomes import Outcomes
from pe_gym.sampling.play.actors import Positions
from pe_gym.sampling.play.steps import Steps

REWARD_TOLERANCE = 1e-6
"""Rewards this close, in proportion, are the same: an env may pay in single precision."""


class Tally(NamedTuple):
    """One cell for each outcome that was seen, or that the model allows, sorted by ``pairs``.

    A pair is ``position * n_actions + action``. Starting an episode is the pair -1.
    """

    observations: Sequence[Hashable]
    pairs: Ints
    successors: Ints
    rewards: Floats
    done: Mask
    observed: Ints
    expected: Floats
    ruled_out: Ints
    """How many of the observed had no chance at all."""


def tally(model: Model, steps: Steps, seen: Sequence[Hashable]) -> Tally:
    """``seen`` is what the positions in ``steps`` stand for."""
    positions = Positions(model.distinct_observations)
    states, successors = steps.states, steps.successors
    if seen != model.distinct_observations:
        renumbered = np.array([positions[key] for key in seen])
        states, successors = renumbered[states], renumbered[successors]
    observations, n_actions = positions.in_order(), model.n_actions
    played = states.astype(np.int64) * n_actions + steps.actions
    tried = np.bincount(played, minlength=len(observations) * n_actions) > 0

    index, start = model.observation_index, model.required_start("a comparison")
    pair_of_row = (index[:, None] * n_actions + np.arange(n_actions)).ravel()
    outcomes = model.outcomes.keep(np.repeat(tried[pair_of_row], np.diff(model.outcomes.offsets)))
    starts, begun = np.flatnonzero(start), states[steps.offsets[:-1]]
    blocks = (
        (pair_of_row[owners(outcomes.offsets)], index[outcomes.successors], *outcomes[4:]),
        np.broadcast_arrays(-1, index[starts], 0.0, False),
        (played, successors, steps.rewards, steps.done),
        np.broadcast_arrays(-1, begun, 0.0, False),
    )
    columns: list[Any] = [np.concatenate(column) for column in zip(*blocks, strict=True)]
    pairs, targets, rewards, done = columns
    cells, examples = distinct_rows(pairs + 1, targets, _reward_classes(rewards), done)
    of_entry, of_start, of_step, of_first = np.split(
        cells, np.cumsum([len(block[0]) for block in blocks[:-1]])
    )
    observed = np.bincount(np.concatenate([of_step, of_first]), minlength=len(examples))
    expected = np.bincount(of_start, len(begun) * start[starts], len(examples)).astype(np.float64)
    if np.bincount(index).max() == 1:
        tries = np.bincount(played)[blocks[0][0]]
        expected += np.bincount(of_entry, tries * outcomes.probabilities, len(examples))
        ruled_out = observed * (expected == 0)
    else:
        ruled_out = np.bincount(of_first, minlength=len(examples)) * (expected == 0)
        _expect_hidden(model, outcomes, steps, begun, of_entry, of_step, expected, ruled_out)
    shown = (column[examples] for column in columns)
    return Tally._make((observations, *shown, observed, expected, ruled_out))


def distinct_rows(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Numbers the distinct rows of columns of counting numbers, in order, and points to each."""
    codes, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        radix = int(column.max()) + 1
        if size * radix >= 2**63:
            codes, size = np.unique_inverse(codes).inverse_indices, len(codes)
        codes, size = codes * radix + column, size * radix
    if size <= len(codes):  # counting is faster than sorting
        labels = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    else:
        labels = np.searchsorted(np.unique(codes), codes)
    examples = np.empty(labels.max() + 1, np.int64)
    examples[labels] = np.arange(len(labels))
    return labels, examples


def _reward_classes(rewards: Floats) -> Ints:
    levels = np.unique(rewards)
    finite = np.abs(levels[np.isfinite(levels)])
    sizes = np.minimum(np.abs(levels[1:]), np.abs(levels[:-1]))
    same = np.diff(levels) <= REWARD_TOLERANCE * sizes + 1e-15 * finite.max()
    return np.concatenate([[0], np.cumsum(~same)])[np.searchsorted(levels, rewards)]


def _expect_hidden(
    model: Model,
    outcomes: Outcomes,
    steps: Steps,
    begun: Ints,
    of_entry: Ints,
    of_step: Ints,
    expected: Floats,
    ruled_out: Ints,
) -> None:
    start, size = model.required_start("a comparison"), model.n_states
    starts = np.flatnonzero(start)
    starts = starts[np.argsort(model.observation_index[starts], kind="stable")]
    shown = model.observation_index[starts]
    entries_a_row = len(of_entry) / (1 + np.count_nonzero(np.diff(outcomes.offsets)))
    _filter.for_work(len(of_step) * (1 + entries_a_row))(
        steps.offsets,
        steps.actions,
        of_step,
        np.searchsorted(shown, begun, "left"),
        np.searchsorted(shown, begun, "right"),
        starts,
        start,
        *outcomes[:4],
        of_entry,
        *(np.empty(size, np.int64) for _ in range(2)),
        *(np.zeros(size) for _ in range(2)),
        expected,
        ruled_out,
    )


@Kernel
def _filter(
    episode_offsets: Ints,
    actions: Ints,
    cell_of_step: Ints,
    first_start: Ints,
    last_start: Ints,
    starts: Ints,
    start: Floats,
    n_actions: int,
    offsets: Ints,
    chances: Floats,
    successors: Ints,
    cell_of_entry: Ints,
    possible: Ints,
    next_possible: Ints,
    belief: Floats,
    weights: Floats,
    expected: Floats,
    ruled_out: Ints,
) -> None:
    """Adds up each outcome's chance given all that its episode had shown, by Bayes' rule.

    ``possible[:count]`` lists the states that the episode may be in.
    """
    for episode in range(len(episode_offsets) - 1):
        count = last_start[episode] - first_start[episode]
        for i in range(count):
            next_possible[i] = starts[first_start[episode] + i]
            weights[next_possible[i]] = start[next_possible[i]]
        for step in range(episode_offsets[episode], episode_offsets[episode + 1]):
            total = 0.0
            for i in range(count):
                possible[i] = next_possible[i]
                total += weights[possible[i]]
            for i in range(count):
                belief[i], weights[possible[i]] = weights[possible[i]] / total, 0.0
            next_count = 0
            for i in range(count):
                row = possible[i] * n_actions + actions[step]
                for entry in range(offsets[row], offsets[row + 1]):
                    chance = belief[i] * chances[entry]
                    expected[cell_of_entry[entry]] += chance
                    if cell_of_entry[entry] == cell_of_step[step] and chance > 0:
                        if weights[successors[entry]] == 0:
                            next_possible[next_count] = successors[entry]
                            next_count += 1
                        weights[successors[entry]] += chance
            if count and not next_count:
                ruled_out[cell_of_step[step]] += 1
            count = next_count
        for i in range(count):
            weights[next_possible[i]] = 0.0
