"""Walks along one row of cells."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from pe_gym.envs.grid_model import GOAL, HOLE, START, Action, Rules, grid_model
from pe_gym.envs.parameters import chance, count, flag, number
from pe_gym.envs.table_env import TableEnv
from pe_gym.errors import ModelError
from pe_gym.model import Layout, Model
from pe_gym.model.layout import LEFT, RIGHT

_STAY = (0, 0)


class Corridor(TableEnv):
    """A row of cells with an exit on the right, and a wall or an exit on the left.

    A move goes the other way with chance ``slip``. Every step pays ``step_reward``, and leaving
    adds ``exit_reward`` or ``left_exit_reward``. Episodes start in cell ``start``, counted from 0:
    by default the leftmost, or with two exits the middle one. The exits are states too.
    """

    def __init__(
        self,
        length: int = 3,
        slip: float = 0.0,
        step_reward: float = -1.0,
        exit_reward: float = 0.0,
        exits: int = 1,
        left_exit_reward: float = 0.0,
        start: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        rules = Rules(
            step_reward=number("step_reward", step_reward),
            rewards={
                GOAL: number("exit_reward", exit_reward),
                "L": number("left_exit_reward", left_exit_reward),
            },
            exits=GOAL + "L",
        )
        left_exit = "L" if count("exits", exits, most=2) == 2 else ""
        if left_exit_reward and not left_exit:
            raise ModelError(f"left_exit_reward is {left_exit_reward}, but needs exits=2")
        actions = _left_and_right(back=chance("slip", slip))
        super().__init__(_row(length, left_exit, actions, rules, start), render_mode=render_mode)


class RandomWalk(TableEnv):
    """Sutton & Barto's Example 6.2: coin flips, and 1 for leaving on the right.

    There is nothing to choose, so there is one action. Example 7.1 has ``length=19`` and
    ``left_exit_reward=-1``.
    """

    def __init__(
        self, length: int = 5, left_exit_reward: float = 0.0, render_mode: str | None = None
    ) -> None:
        rules = Rules(rewards={GOAL: 1, HOLE: number("left_exit_reward", left_exit_reward)})
        walk = Action("walk", None, [(0.5, LEFT), (0.5, RIGHT)])
        super().__init__(_row(length, HOLE, [walk], rules), render_mode=render_mode)


class SlipperyWalk(TableEnv):
    """Morales' slippery walk: a move may stall or go backwards.

    A hole is on the left, and the goal on the right pays 1.
    """

    def __init__(
        self,
        length: int = 5,
        stay: float = 1 / 3,
        back: float = 1 / 6,
        render_mode: str | None = None,
    ) -> None:
        chance("stay + back", chance("stay", stay) + chance("back", back))
        model = _row(length, HOLE, _left_and_right(back, stay), Rules(rewards={GOAL: 1}))
        super().__init__(model, render_mode=render_mode)


class ShortCorridor(TableEnv):
    """Sutton & Barto's Example 13.1: the second cell switches the actions.

    Every cell gives the observation 0, so the best policy is random. With ``aliased=False`` the
    player sees the cell.
    """

    def __init__(self, aliased: bool = True, render_mode: str | None = None) -> None:
        successors = np.array([[0, 1], [2, 0], [1, 3], [3, 3]])
        states = np.arange(4)[:, None]
        model = Model.from_outcomes(
            (4, 2),
            states=states,
            actions=[0, 1],
            probabilities=1,
            successors=successors,
            rewards=np.where(states < 3, -1, 0),
            done=successors == 3,
            start=0,
        )
        if flag("aliased", aliased):
            model = model.replace(observations=[0] * 4, observation_space=spaces.Discrete(1))
        super().__init__(
            model,
            layout=Layout.grid(["S" if aliased else "S..G"], (LEFT, RIGHT), drawn_as="graph"),
            action_names=("left", "right"),
            render_mode=render_mode,
        )


def _left_and_right(back: float, stay: float = 0.0) -> list[Action]:
    return [
        Action(name, move, [(1 - (stay + back), move), (stay, _STAY), (back, opposite)])
        for name, move, opposite in (("left", LEFT, RIGHT), ("right", RIGHT, LEFT))
    ]


def _row(
    length: int, left_exit: str, actions: Sequence[Action], rules: Rules, start: int | None = None
) -> Model:
    cells = np.full(count("length", length), ".")
    if start is None:
        start = length // 2 if left_exit else 0
    cells[count("start", start, least=0, most=length - 1)] = START
    tiles = np.concatenate([np.array(list(left_exit), "U1"), cells, [GOAL]])
    return grid_model(tiles[None], actions, rules)
