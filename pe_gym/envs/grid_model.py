"""The one builder behind every grid and corridor. It loops over actions, never over cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.limits import check_size
from pe_gym.model import Layout, Model
from pe_gym.model.layout import Move

START, GOAL, HOLE, CLIFF, WALL = "SGHC#"


@dataclass(frozen=True)
class Action:
    """``move`` is the arrow that pictures draw; ``effects`` are the moves that really happen."""

    name: str
    move: Move | None
    effects: Sequence[tuple[float, Move]]


@dataclass(frozen=True)
class Rules:
    """What a map's letters mean. ``GridWorld`` describes each field."""

    step_reward: float = 0.0
    bump_reward: float = 0.0
    rewards: Mapping[str, float] = field(default_factory=dict)
    exits: str = GOAL + HOLE
    jumps: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    wind: Sequence[int] = (0,)


def grid_model(tiles: NDArray[np.str_], actions: Sequence[Action], rules: Rules) -> Model:
    """State ``row * columns + column`` is a cell. Walls and exits are terminal."""
    effects = [(a, p, move) for a, act in enumerate(actions) for p, move in act.effects if p > 0]
    check_size(tiles.size, len(actions), tiles.size * len(effects))
    letters, cells = tiles.ravel(), np.arange(tiles.size, dtype=np.int32)
    exits = np.isin(letters, list(rules.exits))
    idle = exits | (letters == WALL) | (letters == CLIFF)
    starts = letters == START if (letters == START).any() else ~idle

    moves = list(dict.fromkeys(move for _, _, move in effects))
    arrivals = [_arrive(tiles, move, rules, int(starts.argmax())) for move in moves]
    successors, rewards = (np.stack(parts, axis=1) for parts in zip(*arrivals, strict=True))
    for letter, (target, reward) in rules.jumps.items():
        successors[letters == letter] = (letters == target).argmax()
        rewards[letters == letter] = reward
    successors[idle], rewards[idle] = cells[idle, None], 0

    happens = [moves.index(move) for _, _, move in effects]
    model = Model.from_outcomes(
        (tiles.size, len(actions)),
        states=cells[:, None],
        actions=np.array([action for action, _, _ in effects], np.int8),
        probabilities=[p for _, p, _ in effects],
        successors=successors[:, happens],
        rewards=rewards[:, happens],
        done=idle[successors][:, happens],
        start=starts / starts.sum(),
    )
    layout = Layout(
        np.where(tiles == WALL, -1, cells.reshape(tiles.shape)),
        _drawn_tiles(tiles, rules),
        tuple(action.move for action in actions),
        wind=tuple(rules.wind) if any(rules.wind) else (),
    )
    return model.replace(layout=layout, action_names=tuple(action.name for action in actions))


def _arrive(tiles: NDArray[np.str_], move: Move, rules: Rules, home: int) -> tuple[Ints, Floats]:
    """Where ``move`` ends from each cell, and what it pays."""
    rows, columns = tiles.shape
    letters = tiles.ravel()
    down = move[0] - np.broadcast_to(np.clip(rules.wind, -rows, rows), tiles.shape).ravel()
    fenced = np.pad(tiles == WALL, 1, constant_values=True).ravel()
    width = columns + 2
    place = np.arange(fenced.size, dtype=np.int32).reshape(-1, width)[1:-1, 1:-1].ravel()

    bumped = _advance(place, move[1], fenced)
    for distance in range(np.abs(down).max()):
        bumped |= _advance(place, np.sign(down) * width * (np.abs(down) > distance), fenced)

    reached = (place // width - 1) * columns + place % width - 1
    entered = letters[reached]
    paid = rules.step_reward + rules.bump_reward * bumped.astype(np.float64)
    for letter, reward in rules.rewards.items():
        paid[entered == letter] += reward
    if CLIFF not in rules.exits:
        reached[entered == CLIFF] = home
    return reached, paid


def _advance(place: Ints, stride: Any, fenced: Mask) -> Mask:
    """Moves each place by ``stride`` unless a wall is there, and tells where one was."""
    blocked: Mask = fenced[place + stride]
    place += (stride * ~blocked).astype(np.int32)
    return blocked


def _drawn_tiles(tiles: NDArray[np.str_], rules: Rules) -> NDArray[np.str_]:
    """Pictures know two kinds of exit, so each other kind is drawn by the sign of its reward."""
    drawn = tiles.copy()
    for letter in set(rules.exits) - {GOAL, HOLE, CLIFF}:
        drawn[tiles == letter] = HOLE if rules.rewards.get(letter, 0) < 0 else GOAL
    return drawn
