"""What some policy can make happen, on the graph of an MDP: end components and attractors."""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask, offsets_of, reduce_rows
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph import chains as graph
from pe_gym.solvers.mdp import Mdp


class Reach:
    """Questions about the moves of one MDP. Each takes the mask of rows that may be used."""

    def __init__(self, mdp: Mdp) -> None:
        self.mdp = mdp
        offsets = offsets_of(np.bincount(mdp.successors[~mdp.done], minlength=mdp.n_states))
        incoming = np.empty(offsets[-1], np.int32)
        _list_incoming(mdp.offsets, mdp.successors, mdp.done, offsets[:-1].copy(), incoming)
        self._backward = offsets, incoming, mdp.owner

    def end_components(self, allowed: Mask) -> tuple[Ints, Mask]:
        """The largest sets that a policy can roam for ever: a label per state, and their rows."""
        mdp, counts = self.mdp, np.diff(self.mdp.offsets)
        inside = allowed & ~mdp.may_end
        if not inside.any():
            return np.arange(mdp.n_states), inside
        sources = np.repeat(mdp.owner, counts)
        # Rows that only stay put join nothing, and would hide that a state has run out of moves.
        staying = inside & ~mdp.any_outcome(mdp.successors != sources)
        inside &= ~staying
        while True:
            self._drop_dead_ends(inside, np.zeros(mdp.n_states, bool))
            labels, _ = graph.components(chain_of(mdp, inside.astype(float), 1.0))
            leaving = inside & mdp.any_outcome(labels[mdp.successors] != labels[sources])
            if not leaving.any():
                return labels, inside | staying
            inside &= ~leaving

    def distances(self, allowed: Mask, targets: Mask, *, or_end: bool) -> Floats:
        """The fewest steps in which each state can reach a target, with some chance."""
        ending = self.mdp.any_row(allowed & self.mdp.may_end) & ~targets & or_end
        steps = np.where(targets, 0.0, np.where(ending, 1.0, np.inf))
        queue = np.empty(len(steps), np.int32)
        seeds = np.concatenate([np.flatnonzero(targets), np.flatnonzero(ending)])
        queue[: len(seeds)] = seeds
        _search_backward(*self._backward, allowed, steps, queue, len(seeds))
        return steps

    def certain(self, allowed: Mask, targets: Mask) -> tuple[Mask, Mask]:
        """The states that can be sure to end or reach a target, and the rows that keep it so."""
        rows = allowed.copy()
        while True:
            self._drop_dead_ends(rows, targets)
            states = self.distances(rows, targets, or_end=True) < np.inf
            lost = rows & ~states[self.mdp.owner]
            if not lost.any():
                return states, rows
            rows &= ~lost

    def heading(self, allowed: Mask, targets: Mask, *, or_end: bool) -> tuple[Mask, Ints]:
        """The other states that can reach a target, and for each the row that best nears one."""
        mdp = self.mdp
        steps = np.minimum(self.distances(allowed, targets, or_end=or_end), mdp.n_states + 1)
        after = np.where(mdp.done, 0 if or_end else mdp.n_states + 1, steps[mdp.successors])
        nears = allowed & (reduce_rows(np.minimum, after, mdp.offsets) < steps[mdp.owner])
        nears &= steps[mdp.owner] <= mdp.n_states
        merit = np.where(
            nears, -reduce_rows(np.add, after * mdp.probabilities, mdp.offsets), -np.inf
        )
        return mdp.any_row(nears), mdp.first_row(merit == mdp.best(merit)[mdp.owner])

    def _drop_dead_ends(self, rows: Mask, exempt: Mask) -> None:
        """Removes every row that can lead to a state with no rows left."""
        counts = reduce_rows(np.add, rows.astype(np.int32), self.mdp.rows).astype(np.int32) + exempt
        queue = np.empty(len(counts), np.int32)
        dead = np.flatnonzero(counts == 0)
        queue[: len(dead)] = dead
        _prune(*self._backward, rows, counts, queue, len(dead))


def ending_policy(mdp: Mdp) -> Ints:
    """A policy that is sure to end, in an MDP where every state can be."""
    everything, nowhere = np.ones(len(mdp.rewards), bool), np.zeros(mdp.n_states, bool)
    return Reach(mdp).heading(everything, nowhere, or_end=True)[1]


@Kernel
def _list_incoming(
    offsets: Ints, successors: Ints, done: Mask, cursors: Ints, incoming: Ints
) -> None:
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            if not done[entry]:
                incoming[cursors[successors[entry]]] = row
                cursors[successors[entry]] += 1


@Kernel
def _search_backward(
    offsets: Ints, incoming: Ints, owner: Ints, allowed: Mask, steps: Floats, queue: Ints, tail: int
) -> None:
    head = 0
    while head < tail:
        s = queue[head]
        head += 1
        for row in incoming[offsets[s] : offsets[s + 1]]:
            if allowed[row] and steps[owner[row]] == np.inf:
                steps[owner[row]], queue[tail] = steps[s] + 1, owner[row]
                tail += 1


@Kernel
def _prune(
    offsets: Ints, incoming: Ints, owner: Ints, rows: Mask, counts: Ints, stack: Ints, top: int
) -> None:
    while top:
        top -= 1
        s = stack[top]
        for row in incoming[offsets[s] : offsets[s + 1]]:
            if rows[row]:
                rows[row] = False
                counts[owner[row]] -= 1
                if not counts[owner[row]]:
                    stack[top] = owner[row]
                    top += 1
