"""The gambler's problem."""

import numpy as np

from pe_gym.envs.parameters import chance, count
from pe_gym.envs.table_env import TableEnv
from pe_gym.limits import check_size
from pe_gym.model import Layout, Model

_COLUMNS = 10


class Gambler(TableEnv):
    """Sutton & Barto's Example 4.3: stake on a coin until rich or ruined.

    The state is the capital and the action is the stake, from ``min_stake`` (0 or 1) up to
    ``min(capital, goal - capital)``. Reaching ``goal`` pays 1. Episodes start with ``capital``,
    by default half the goal.
    """

    def __init__(
        self,
        goal: int = 100,
        heads: float = 0.4,
        capital: int | None = None,
        min_stake: int = 0,
        render_mode: str | None = None,
    ) -> None:
        shape = count("goal", goal, least=2) + 1, goal // 2 + 1
        check_size(*shape, goal * goal // 2)
        held, staked = np.ogrid[: shape[0], : shape[1]]
        offered = (staked <= np.minimum(held, goal - held)) & (held > 0) & (held < goal)
        offered &= staked >= count("min_stake", min_stake, least=0, most=1)
        states, stakes = (indices[:, None] for indices in np.nonzero(offered))
        successors = states + stakes * np.array([1, -1])
        model = Model.from_outcomes(
            shape,
            states=states,
            actions=stakes,
            probabilities=[chance("heads", heads), 1 - heads],
            successors=successors,
            rewards=successors == goal,
            done=(successors == 0) | (successors == goal),
        )
        start = goal // 2 if capital is None else count("capital", capital, most=goal - 1)
        super().__init__(model, start=start, layout=_in_tens(goal, start), render_mode=render_mode)


def _in_tens(goal: int, start: int) -> Layout:
    """For text and frames: capital 37 is at row 30, column +7."""
    columns = min(_COLUMNS, goal + 1)
    cells = np.arange((goal // columns + 1) * columns).reshape(-1, columns)
    return Layout(
        np.where(cells <= goal, cells, -1),
        np.select([cells == 0, cells == goal, cells == start], ["H", "G", "S"], "."),
        row_labels=tuple(map(str, cells[:, 0])),
        column_labels=tuple(f"+{column}" for column in range(columns)),
        row_title="capital",
        action_title="stake",
        drawn_as="chart",
    )
