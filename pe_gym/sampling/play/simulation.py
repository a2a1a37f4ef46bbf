"""Episodes drawn from a model, compiled and on all cores.

Each episode has a random stream of its own, so the result does not depend on how episodes are
shared among threads, and steps need not be stored: the same episodes can be played again.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints
from pe_gym.errors import PolicyError
from pe_gym.exact.process import Process
from pe_gym.limits import MAX_HORIZON, MAX_UPDATES
from pe_gym.progress import Progress
from pe_gym.sampling.play.drawing import dice_for, draw_episodes
from pe_gym.sampling.play.episodes import Totals
from pe_gym.sampling.play.steps import Steps, blank_steps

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
        starts = np.flatnonzero(process.start).astype(np.uint32)
        self._tables = (
            starts,
            *dice_for(np.array([0, len(starts)], np.int32), process.start[starts]),
            np.zeros((1, 1), np.int32) if process.schedule is None else process.schedule,
            moves.n_actions,
            *dice_for(moves.offsets, moves.probabilities),
            *moves[3:],
        )
        self._longest = process.horizon or _LONGEST_INTERPRETED
        self._gamma = gamma
        self._returns, lengths, last = self._play(gamma)
        ends = index[moves.successors].astype(np.int32)[last]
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
        with Progress("playing", total) as progress:
            while played < total:
                # With no horizon the length is unknown, so batches grow from a single episode.
                most = _EPISODES_A_BATCH if horizon else min(1 + 30 * played, _EPISODES_A_BATCH)
                count = min(total - played, most, max(int(_STEPS_A_BATCH / length), 2))
                batch = slice(played, played + count)
                outputs = (
                    *(result[batch] for result in results),
                    nothing if offsets is None else offsets[batch],
                    nothing if made is None else made,
                )
                self._play_batch(streams.random_raw(count), gamma, outputs, count * length)
                played, steps = played + count, steps + int(results[1][batch].sum())
                length = steps / played
                if steps >= _STEPS_A_BATCH / 2 and length * total > _MOST_STEPS:
                    raise ValueError(
                        f"{total:,} episodes would take about {length * total:.1e} steps; the "
                        f"limit is {_MOST_STEPS:.0e}. Ask for fewer, or give a shorter horizon"
                    )
                progress.update(played, f"{played:,} episodes")
        return results

    def _play_batch(
        self, streams: NDArray[np.uint64], gamma: float, outputs: tuple[Any, ...], work: float
    ) -> None:
        count, must_end = len(streams), self._process.horizon is None
        while True:
            scratch = (streams.copy(), *np.empty((2, count), np.uint32))
            arguments = (*scratch, *self._tables, gamma, self._longest, must_end, *outputs)
            if all(draw_episodes.spread(count, *arguments, work=work, threads=self._threads)):
                return
            if self._longest == MAX_HORIZON:
                raise too_long(MAX_HORIZON)
            self._longest, work = MAX_HORIZON, max(work, MAX_HORIZON)


def too_long(steps: int) -> PolicyError:
    return PolicyError(
        f"an episode had not ended after {steps:,} steps, and there is no time limit; "
        "give a horizon"
    )
