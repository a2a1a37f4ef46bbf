"""The discounted Markov chain that a policy makes of an MDP."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask, offsets_of, read_only
from pe_gym.compiling import Kernel
from pe_gym.solvers.mdp import Dynamics, Mdp

_MERGE_SLOTS = 1 << 14
_NO_ROWS = read_only(np.empty(0, np.int32))
_NO_WEIGHTS = read_only(np.empty(0))


class Moves(NamedTuple):
    """Where a chain goes, as kernels take it. The fields are those of ``Chain``."""

    offsets: Ints
    targets: Ints
    chances: Floats
    exit_probability: Floats


class Chain(NamedTuple):
    """The system ``v(s) = rewards(s) + stay(s) v(s) + Σ chances · v(targets)``, γ folded in.

    State ``s`` owns the moves ``offsets[s]:offsets[s + 1]``. Their targets exclude ``s`` itself,
    and may repeat. ``exit_probability`` is the chance of ending or of being discounted away. It is
    summed from its parts, never found by subtraction, so however long episodes are, this form stays
    accurate: ``0 = rewards - exit_probability · v(s) + Σ chances · (v(targets) - v(s))``.
    """

    offsets: Ints
    targets: Ints
    chances: Floats
    exit_probability: Floats
    stay: Floats
    rewards: Floats
    magnitudes: Floats
    """The expected absolute reward of each state."""
    rounding: float
    """Bounds the relative error of any term of a backup."""
    uneven_rounding: Floats = np.empty(0)
    """The same for each state, or empty."""

    @property
    def n_states(self) -> int:
        return len(self.exit_probability)

    @property
    def moves(self) -> Moves:
        return Moves(*self[:4])

    def paying(self, rewards: Floats) -> "Chain":
        return self._replace(rewards=rewards, magnitudes=np.abs(rewards))

    def stopped_at(self, states: Mask) -> "Chain":
        """The chain in which these states end at once, and so are worth 0."""
        if not states.any():
            return self
        counts = np.diff(self.offsets)
        kept = np.repeat(~states, counts)
        return Chain(
            offsets_of(np.where(states, 0, counts)).view(np.uint32),
            self.targets[kept],
            self.chances[kept],
            np.where(states, 1.0, self.exit_probability),
            np.where(states, 0.0, self.stay),
            np.where(states, 0.0, self.rewards),
            np.where(states, 0.0, self.magnitudes),
            self.rounding,
            self.uneven_rounding,
        )

    def restricted_to(self, states: Ints) -> "Chain":
        """The chain of these states alone, numbered in this order. No move may leave them."""
        names = np.empty(self.n_states, np.uint32)
        names[states] = np.arange(len(states), dtype=np.uint32)
        offsets = offsets_of(self.offsets[states + 1] - self.offsets[states]).view(np.uint32)
        targets, chances = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1])
        moves = Moves(offsets, targets, chances, self.exit_probability[states])
        _copy_rows(self.moves, states.astype(np.uint32, copy=False), names, moves)
        uneven = self.uneven_rounding
        return Chain(
            *moves,
            self.stay[states],
            self.rewards[states],
            self.magnitudes[states],
            self.rounding,
            uneven[states] if len(uneven) else uneven,
        )


@Kernel
def _copy_rows(old: Moves, states: Ints, names: Ints, new: Moves) -> None:
    offsets, targets, chances, _ = old
    _, new_targets, new_chances, _ = new
    size = 0
    for s in states:
        for entry in range(offsets[s], offsets[s + 1]):
            new_targets[size], new_chances[size] = names[targets[entry]], chances[entry]
            size += 1


class _Rule(NamedTuple):
    """A policy, as a probability for each row or one chosen row for each state. One is empty."""

    weights: Floats
    chosen: Ints


def chain_of(mdp: Mdp, policy: Floats | Ints, gamma: float) -> Chain:
    """``policy`` is a probability for each row, or one row for each state."""
    n = mdp.n_states
    if policy.dtype.kind == "f":
        rule = _Rule(read_only(policy.view()), _NO_ROWS)
    else:
        rule = _Rule(_NO_WEIGHTS, read_only(policy.astype(np.int32)))
    # Each thread writes from where the states before it could at most have reached.
    stride = mdp.longest_row if len(rule.chosen) and n * mdp.longest_row < len(mdp.done) else 0
    room = n * stride or len(mdp.done)
    offsets, targets, chances = (
        np.zeros(n + 1, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room),
    )
    columns = np.empty((4, n))
    arguments = mdp.dynamics, mdp.magnitudes, rule, gamma, stride, offsets, targets, chances
    size = 0
    for first, last, begin, end in _average.spread(n, *arguments, columns, work=room):
        if begin > size:  # close the gap between two threads' parts
            targets[size : size + end - begin] = targets[begin:end]
            chances[size : size + end - begin] = chances[begin:end]
            offsets[first + 1 : last + 1] -= np.uint32(begin - size)
        size += end - begin
    moves = offsets, targets[:size], chances[:size], columns[0]
    return Chain(*moves, columns[1], columns[2], columns[3], mdp.rounding, mdp.uneven_rounding)


@Kernel
def _average(
    first: int,
    last: int,
    dynamics: Dynamics,
    row_magnitudes: Floats,
    rule: _Rule,
    gamma: float,
    stride: int,
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    columns: Floats,
) -> tuple[int, int, int, int]:
    """``columns`` gets each state's exit probability, stay, reward and magnitude."""
    rows, outcomes, probabilities, successors, done, row_rewards = dynamics
    weights, chosen = rule
    # A small table that stays in cache finds repeated targets. A miss only leaves a repeat.
    n_slots = 16
    while n_slots < min(len(offsets), _MERGE_SLOTS):
        n_slots *= 2
    slots = np.full(n_slots, -1, np.int32)
    begin = size = first * stride if stride else outcomes[rows[first]] + 0
    for s in range(first, last):
        row_start = size
        ending = going = staying = reward = magnitude = 0.0
        lowest, highest = (chosen[s], chosen[s] + 1) if len(chosen) else (rows[s], rows[s + 1] + 0)
        for row in range(lowest, highest):
            weight = 1.0 if len(chosen) else weights[row]
            if weight == 0:
                continue
            reward += weight * row_rewards[row]
            magnitude += weight * row_magnitudes[row]
            for entry in range(outcomes[row], outcomes[row + 1]):
                chance, target = weight * probabilities[entry], successors[entry]
                if done[entry]:
                    ending += chance
                    continue
                going += chance
                if target == s:
                    staying += chance
                    continue
                if weight < 1:
                    slot = (target + (target >> 14)) & (n_slots - 1)
                    seen = slots[slot]
                    if seen >= row_start and targets[seen] == target:
                        chances[seen] += gamma * chance
                        continue
                    slots[slot] = size
                targets[size], chances[size] = target, gamma * chance
                size += 1
        offsets[s + 1] = size
        columns[0, s], columns[1, s] = ending + (1 - gamma) * going, gamma * staying
        columns[2, s], columns[3, s] = reward, magnitude
    return first, last, begin, size
