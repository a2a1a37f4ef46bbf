"""Episodes drawn from a model, compiled and on all cores.

Each episode has a random stream of its own, so the result does not depend on how episodes are
shared among threads, and steps need not be stored: the same episodes can be played again.
"""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.errors import PolicyError
from pe_gym.exact.forecast_process import Process
from pe_gym.limits import MAX_HORIZON, MAX_UPDATES
from pe_gym.progress import Progress
from pe_gym.sampling.episodes import Totals
from pe_gym.sampling.steps import Steps, blank_steps

_STEPS_A_BATCH = 30_000_000  # between batches, progress shows and Ctrl-C is heard
_EPISODES_A_BATCH = 1 << 20
_GUESSED_LENGTH = 1_000
_LONGEST_INTERPRETED = 200_000  # an episode that outlasts this is played again, compiled
_MOST_STEPS = MAX_UPDATES // 10  # a step costs about ten updates of a sweep


class Simulation:
    def __init__(
        self, process: Process, episodes: int, seed: int | None, gamma: float, threads: int | None
    ) -> None:
        process.require_end()
        self._process, self._episodes, self._threads = process, episodes, threads
        self._seed = np.random.SeedSequence(seed)
        moves, index = process.moves, process.model.observation_index
        starts = np.flatnonzero(process.start).astype(np.int32)
        cumulative = np.empty(len(moves.done))
        _accumulate(moves.offsets, moves.probabilities, cumulative)
        self._tables = (
            starts,
            np.cumsum(process.start[starts]),
            np.zeros((1, 1), np.int32) if process.schedule is None else process.schedule,
            moves.n_actions,
            moves.offsets,
            cumulative,
            *moves[3:],
        )
        self._gamma = gamma
        self._returns, lengths, last = self._play(gamma)
        ends = index[moves.successors[last]].astype(np.int32)
        self.totals = Totals(lengths, moves.done[last], ends, moves.rewards[last])

    @property
    def distinct_observations(self) -> Sequence[Hashable]:
        return self._process.model.distinct_observations

    def returns(self, gamma: float) -> Floats:
        if gamma != self._gamma:
            self._returns, self._gamma = self._play(gamma)[0], gamma
        return self._returns

    def steps(self) -> Steps:
        process, steps = self._process, blank_steps(self.totals.lengths, self.totals.terminated)
        made = np.empty(len(steps.done), np.int32)
        self._play(self._gamma, steps.offsets, made)
        index = process.model.observation_index.astype(np.int32)
        return steps._replace(
            states=index[process.origins][made],
            actions=(process.pairs % process.model.n_actions)[made],
            rewards=process.moves.rewards[made],
            successors=index[process.moves.successors][made],
        )

    def _play(
        self, gamma: float, offsets: Ints | None = None, made: Ints | None = None
    ) -> tuple[Floats, Ints, Ints]:
        total, horizon = self._episodes, self._process.horizon
        results = np.empty(total), np.empty(total, np.int64), np.empty(total, np.int32)
        nothing = np.empty(0, np.int32)
        streams = np.random.PCG64(self._seed)
        played, steps, length = 0, 0, float(horizon or _GUESSED_LENGTH)
        longest = horizon or _LONGEST_INTERPRETED
        with Progress("playing", total) as progress:
            while played < total:
                # With no horizon the length is unknown, so batches grow from a single episode.
                most = _EPISODES_A_BATCH if horizon else min(1 + 30 * played, _EPISODES_A_BATCH)
                count = min(total - played, most, max(int(_STEPS_A_BATCH / length), 2))
                batch = slice(played, played + count)
                play = partial(
                    _play_episodes.spread, count, streams.random_raw(count), *self._tables, gamma
                )
                outputs = (
                    *(result[batch] for result in results),
                    nothing if offsets is None else offsets[batch],
                    nothing if made is None else made,
                )
                run = partial(play, work=count * length, threads=self._threads)
                while not all(run(longest, horizon is None, *outputs)):
                    if longest == MAX_HORIZON:
                        raise too_long(MAX_HORIZON)
                    longest, run = MAX_HORIZON, partial(run, work=max(count * length, MAX_HORIZON))
                played, steps = played + count, steps + int(results[1][batch].sum())
                length = steps / played
                if steps >= _STEPS_A_BATCH / 2 and length * total > _MOST_STEPS:
                    raise ValueError(
                        f"{total:,} episodes would take about {length * total:.1e} steps; the "
                        f"limit is {_MOST_STEPS:.0e}. Ask for fewer, or give a shorter horizon"
                    )
                progress.update(played, f"{played:,} episodes")
        return results


def too_long(steps: int) -> PolicyError:
    return PolicyError(
        f"an episode had not ended after {steps:,} steps, and there is no time limit; "
        "give a horizon"
    )


@Kernel
def _accumulate(offsets: Ints, chances: Floats, cumulative: Floats) -> None:
    for row in range(len(offsets) - 1):
        total = 0.0
        for move in range(offsets[row], offsets[row + 1]):
            total += chances[move]
            cumulative[move] = total


@helper
def next_uniform(stream: int) -> tuple[int, float]:
    """SplitMix64 (Steele, Lea and Flood, 2014). The masks do in Python what overflow does in C."""
    stream = (stream + 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
    bits = ((stream ^ (stream >> 30)) * 0xBF58476D1CE4E5B9) & 0xFFFFFFFFFFFFFFFF
    bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & 0xFFFFFFFFFFFFFFFF
    return stream, ((bits ^ (bits >> 31)) >> 11) * 2.0**-53


@helper
def _pick(cumulative: Floats, first: int, count: int, uniform: float) -> int:
    """The first entry above ``uniform``, by a bisection with no branch to mispredict."""
    while count > 1:
        half = count >> 1
        first += half * int(cumulative[first + half - 1] <= uniform)
        count -= half
    return first


@Kernel
def _play_episodes(
    first: int,
    last: int,
    streams: NDArray[np.uint64],
    starts: Ints,
    start_cumulative: Floats,
    schedule: Ints,
    rows_a_state: int,
    offsets: Ints,
    cumulative: Floats,
    successors: Ints,
    rewards: Floats,
    done: Mask,
    gamma: float,
    horizon: int,
    must_end: bool,
    returns: Floats,
    lengths: Ints,
    last_moves: Ints,
    episode_offsets: Ints,
    made: Ints,
) -> bool:
    """Lists every move in ``made``, unless it is empty. False if one that must end did not."""
    for episode in range(first, last):
        stream, uniform = next_uniform(streams[episode])
        state = starts[_pick(start_cumulative, 0, len(starts), uniform)]
        total, discount, step, move, over = 0.0, 1.0, 0, 0, False
        while not over and step < horizon:
            row = state if rows_a_state == 1 else state * rows_a_state + schedule[step, state]
            stream, uniform = next_uniform(stream)
            move = _pick(cumulative, offsets[row], offsets[row + 1] - offsets[row], uniform)
            if len(made):
                made[episode_offsets[episode] + step] = move
            total += discount * rewards[move]
            # Left to shrink, the discount would stall among the slow subnormal numbers.
            discount = discount * gamma if discount > 1e-300 else 0.0
            state, over, step = successors[move], done[move], step + 1
        if must_end and not over:
            return False
        returns[episode], lengths[episode], last_moves[episode] = total, step, move
    return True
