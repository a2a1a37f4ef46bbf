"""A small model as states in a row, and the arcs above and below them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pe_gym.model import Model

MAX_NODES, MAX_ARCS = 10, 40
END = -1
"""The node for episodes that end in a state that is not terminal."""


@dataclass
class Arc:
    origin: int
    target: int
    actions: list[int]
    """Several, if they all do the same."""
    chance: float
    reward: float
    deviation: float
    above: bool = True
    level: int = 0
    """Its height, in steps that each leave room for a label."""


def fits_as_graph(model: Model) -> bool:
    small = model.n_states <= MAX_NODES and len(model.outcomes.done) <= 100 * MAX_ARCS
    return small and model.clock is None and len(arcs_of(model)) <= MAX_ARCS


def arcs_of(model: Model) -> list[Arc]:
    arcs = []
    for state in np.flatnonzero(~model.terminal).tolist():
        alike = defaultdict(list)
        for action in np.flatnonzero(model.available[state]).tolist():
            alike[_effects(model, state, action)].append(action)
        for effects, actions in alike.items():
            for (target, reward, deviation), chance in effects:
                arcs.append(Arc(state, target, actions, float(chance), reward, deviation))
    return arcs


def arranged(model: Model, arcs: list[Arc]) -> list[int]:
    """The nodes from left to right. Each arc gets a side, and a level that clears the rest."""
    nodes = list(range(model.n_states))
    if model.layout is not None and model.interface.states_are_observations:
        nodes = list(dict.fromkeys([*model.layout.cells[model.layout.cells >= 0].tolist(), *nodes]))
    nodes += [END] * any(arc.target == END for arc in arcs)

    def ends(arc: Arc) -> list[int]:
        return sorted(map(nodes.index, (arc.origin, arc.target)))

    placed: list[Arc] = []
    for arc in sorted(arcs, key=lambda arc: np.ptp(ends(arc))):
        left, right = ends(arc)
        arc.above = nodes.index(arc.target) > nodes.index(arc.origin)
        if left == right:  # loops take turns above and below
            arc.above = sum(ends(other) == [left, left] for other in placed) % 2 == 0
            arc.level = 1
        for other in placed:
            first, last = ends(other)
            within = [first, last] == [left, right] or (first < right and last > left)
            if within and other.above == arc.above and left <= first and last <= right:
                arc.level = max(arc.level, other.level + 1)
        placed.append(arc)
    return nodes


def _effects(
    model: Model, state: int, action: int
) -> tuple[tuple[tuple[int, float, float], float], ...]:
    """Each target, reward and deviation of the reward, with its chance."""
    outcomes, variances = model.outcomes, model.reward_variances
    chances: dict[tuple[int, float, float], float] = defaultdict(float)
    row = state * model.n_actions + action
    for entry in range(*outcomes.offsets[row : row + 2]):
        target = int(outcomes.successors[entry])
        target = END if outcomes.done[entry] and not model.terminal[target] else target
        deviation = 0.0 if variances is None else float(variances[entry]) ** 0.5
        chances[target, float(outcomes.rewards[entry]), deviation] += outcomes.probabilities[entry]
    return tuple(sorted(effect for effect in chances.items() if effect[1] > 0))
