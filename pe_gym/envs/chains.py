"""Small continuing problems on a chain of states."""

import numpy as np

from pe_gym.envs.parameters import chance, count, number
from pe_gym.envs.table_env import TableEnv
from pe_gym.limits import check_size
from pe_gym.model import Layout, Model
from pe_gym.model.layout import LEFT, RIGHT


class TwoState(TableEnv):
    """Two states, small enough to solve by hand.

    Staying pays ``first_reward`` in state 0 and ``second_reward`` in state 1. Switching pays
    nothing, and fails with chance ``slip``.
    """

    def __init__(
        self,
        first_reward: float = 1.0,
        second_reward: float = 2.0,
        slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        rewards = number("first_reward", first_reward), number("second_reward", second_reward)
        slip = chance("slip", slip)
        table = [
            [[(1, s, rewards[s], False)], [(1 - slip, 1 - s, 0, False), (slip, s, 0, False)]]
            for s in (0, 1)
        ]
        super().__init__(
            table,
            start=0,
            layout=Layout.grid(["S."], drawn_as="graph"),
            action_names=("stay", "switch"),
            render_mode=render_mode,
        )


class RiverSwim(TableEnv):
    """Strehl & Littman's RiverSwim: a trifle downstream, a prize upstream.

    Swimming left always works, and pays ``small_reward`` at the left bank. Swimming right advances
    with chance 0.3 and loses ground with 0.1; at the right bank it holds with 0.3, which pays
    ``large_reward``, and otherwise drifts back. Episodes start in state 1 or 2.
    """

    def __init__(
        self,
        length: int = 6,
        small_reward: float = 5.0,
        large_reward: float = 10_000.0,
        render_mode: str | None = None,
    ) -> None:
        check_size(count("length", length, least=3), 2, 4 * length)
        s = np.arange(length)
        back, ahead, last = np.maximum(s - 1, 0), np.minimum(s + 1, length - 1), s == length - 1
        rewards = np.zeros((length, 4))
        rewards[0, 0] = number("small_reward", small_reward)
        rewards[-1, 1] = number("large_reward", large_reward)
        model = Model.from_outcomes(
            (length, 2),
            states=s[:, None],
            actions=[0, 1, 1, 1],
            probabilities=[1, 0.3, 0.6, 0.1],
            successors=np.stack([back, ahead, np.where(last, back, s), back], axis=1),
            rewards=rewards,
            done=False,
        )
        super().__init__(
            model,
            start={1: 0.5, 2: 0.5},
            layout=Layout.grid((1, length), (LEFT, RIGHT), drawn_as="graph"),
            action_names=("left", "right"),
            render_mode=render_mode,
        )


class Forest(TableEnv):
    """The MDP toolbox's forest: wait for it to grow old, or cut it.

    The state is its age. A fire or a cut resets it to 0. Cutting pays 1, except at age 0. At the
    oldest age, waiting pays ``wait_reward`` and cutting pays ``cut_reward``.
    """

    def __init__(
        self,
        ages: int = 3,
        fire: float = 0.1,
        wait_reward: float = 4.0,
        cut_reward: float = 2.0,
        render_mode: str | None = None,
    ) -> None:
        check_size(count("ages", ages, least=2), 2, 3 * ages)
        age = np.arange(ages)[:, None]
        grows, actions = np.array([True, False, False]), np.array([0, 0, 1])
        rewards = np.zeros((ages, 2))
        rewards[1:, 1] = 1
        rewards[-1] = number("wait_reward", wait_reward), number("cut_reward", cut_reward)
        model = Model.from_outcomes(
            (ages, 2),
            states=age,
            actions=actions,
            probabilities=[1 - chance("fire", fire), fire, 1],
            successors=np.minimum(age + 1, ages - 1) * grows,
            rewards=rewards[:, actions],
            done=False,
        )
        super().__init__(
            model,
            start=0,
            layout=Layout.grid((1, ages), drawn_as="graph", column_title="age"),
            action_names=("wait", "cut"),
            render_mode=render_mode,
        )
