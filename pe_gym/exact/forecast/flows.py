"""How often an episode makes each move, and where its probability ends up."""

from array import array
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.exact.horizon import check_work
from pe_gym.exact.process import Process
from pe_gym.exact.visits import expected_visits
from pe_gym.progress import Progress

# Smaller chances are dropped: they would soon underflow, and arithmetic on them is slow.
_NEGLIGIBLE = 1e-300


class Flows(NamedTuple):
    counts: Floats
    """The expected number of times that each of ``process.moves`` is made."""
    truncated: float
    endless: float
    ended: Floats | None
    """With a horizon, the chance of terminating on each step that any episode takes."""


def flows_of(process: Process) -> Flows:
    return (
        _without_limit(process)
        if process.horizon is None
        else _within_limit(process, process.horizon)
    )


def _without_limit(process: Process) -> Flows:
    assert process.probabilities is not None
    moves, endless = process.moves, process.endless
    counts = (
        expected_visits(process.model, process.probabilities)[process.origins] * moves.probabilities
    )
    trapped = ~moves.done & endless[moves.successors] & ~endless[process.origins]
    return Flows(counts, 0.0, float(counts[trapped].sum() + process.start[endless].sum()), None)


def _within_limit(process: Process, horizon: int) -> Flows:
    moves = process.moves
    check_work(horizon, len(moves.done) + moves.n_states)
    counts, now, then = np.zeros(len(moves.done)), process.start.copy(), np.zeros(moves.n_states)
    columns = (moves.offsets, moves.probabilities, moves.successors, moves.done)
    ended = array("d")
    with Progress("forecasting", horizon) as progress:
        for step in range(horizon):
            moved, ending = _advance(process.rows(step), *columns, now, then, counts)
            if not moved:
                break
            ended.append(ending)
            now, then = then, now
            progress.update(step)
    return Flows(counts, float(now.sum()), 0.0, np.array(ended))


@Kernel
def _advance(
    rows: Ints,
    offsets: Ints,
    chances: Floats,
    successors: Ints,
    done: Mask,
    now: Floats,
    then: Floats,
    counts: Floats,
) -> tuple[bool, float]:
    """Empties ``now`` into ``then``, a step later. Tells whether any moved, and how much ended."""
    moved, ended = False, 0.0
    for state in range(len(rows)):
        mass, now[state] = now[state], 0.0
        if mass > _NEGLIGIBLE:
            moved = True
            for move in range(offsets[rows[state]], offsets[rows[state] + 1]):
                counts[move] += mass * chances[move]
                if done[move]:
                    ended += mass * chances[move]
                else:
                    then[successors[move]] += mass * chances[move]
    return moved, ended
