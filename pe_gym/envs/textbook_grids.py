"""The grids of Sutton & Barto (2nd edition) and Russell & Norvig (3rd edition)."""

from typing import Any

from pe_gym.envs.grid_world import GridWorld


class _Preset(GridWorld):
    """A fixed map. Any of ``GridWorld``'s settings can still be overridden."""

    MAP: str

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(self.MAP, render_mode, **settings)


class Grid4x4(_Preset):
    """Sutton & Barto's Example 4.1: -1 a step until either corner."""

    MAP = """
        step_reward = -1
        rewards = { G = 0 }
        G...
        ....
        ....
        ...G
    """


class Grid5x5(_Preset):
    """Sutton & Barto's Example 3.5: two cells that jump and pay."""

    MAP = """
        bump_reward = -1
        jumps = { A = ["a", 10], B = ["b", 5] }
        .A.B.
        .....
        ...b.
        .....
        .a...
    """


class WindyGrid(_Preset):
    """Sutton & Barto's Example 6.5: a crosswind on the way to the goal."""

    MAP = """
        step_reward = -1
        rewards = { G = 0 }
        wind = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
        ..........
        ..........
        ..........
        S......G..
        ..........
        ..........
        ..........
    """


class Grid4x3(_Preset):
    """Russell & Norvig's 4x3 world: slippery, with exits of +1 and -1."""

    MAP = """
        slip = 0.2
        step_reward = -0.04
        rewards = { G = 1, H = -1 }
        ...G
        .#.H
        S...
    """
