"""Jack's car rental."""

import reprlib
from typing import Any

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.envs.parameters import count, number
from pe_gym.envs.poisson import capped_poisson
from pe_gym.envs.table_env import TableEnv
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model import Layout, Model

_NOTE = "each step pays the day's expected rental income, so values are exact and returns vary less"


class CarRental(TableEnv):
    """Sutton & Barto's Example 4.2: Jack moves cars between two lots.

    The state is ``first * (max_cars + 1) + second``. Action ``max_move + n`` moves ``n`` cars from
    the first lot to the second overnight; its name, such as ``out2`` or ``in1``, is as the first
    lot sees it. A lot cannot give more than it has. ``requests`` and ``returns`` are each lot's
    Poisson means. Episodes start with both lots half full.
    """

    def __init__(
        self,
        max_cars: int = 20,
        max_move: int = 5,
        requests: tuple[float, float] = (3, 4),
        returns: tuple[float, float] = (3, 2),
        rent: float = 10.0,
        move_cost: float = 2.0,
        render_mode: str | None = None,
    ) -> None:
        side = count("max_cars", max_cars) + 1
        most = count("max_move", max_move, least=0)
        shape = side**2, 2 * most + 1
        check_size(*shape, side**4 * shape[1])
        (first_lot, first_rented), (second_lot, second_rented) = (
            _one_day(max_cars, *means)
            for means in zip(_means("requests", requests), _means("returns", returns), strict=True)
        )

        first, second, moved = np.mgrid[:side, :side, -most : most + 1]
        offered = (moved <= first) & (-moved <= second)
        first, second, moved = first[offered], second[offered], moved[offered]
        opening = np.minimum(first - moved, max_cars), np.minimum(second + moved, max_cars)
        income = number("rent", rent) * (first_rented[opening[0]] + second_rented[opening[1]])
        closing = first_lot[opening[0], :, None] * second_lot[opening[1], None, :]
        model = Model.from_outcomes(
            shape,
            states=(first * side + second)[:, None],
            actions=(moved + most)[:, None],
            probabilities=closing.reshape(-1, side**2),
            successors=np.arange(side**2, dtype=np.int32),
            rewards=(income - number("move_cost", move_cost) * np.abs(moved))[:, None],
            done=False,
        )
        super().__init__(
            model.replace(notes=(_NOTE,)),
            start=max_cars // 2 * (side + 1),
            layout=_lots(side),
            action_names=map(_action_name, range(-most, most + 1)),
            render_mode=render_mode,
        )


def _action_name(moved: int) -> str:
    """Words, because a name such as "+1" would be read as the action numbered 1."""
    return f"out{moved}" if moved > 0 else f"in{-moved}" if moved else "none"


def _means(name: str, given: Any) -> list[float]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ModelError(f"{name} is {reprlib.repr(given)}; it must be two means, one for each lot")
    return [number(f"{name}[{lot}]", mean, least=0) for lot, mean in enumerate(given)]


def _one_day(max_cars: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """By the cars at opening: the chances of the cars at closing, and the mean number rented."""
    rented = capped_poisson(requests, max_cars)
    cars_left = _remaining(rented)
    # Returns use up free spaces just as requests use up cars; the surplus leaves the problem.
    spaces_left = _remaining(capped_poisson(returns, max_cars))
    return cars_left @ spaces_left[::-1, ::-1], rented @ np.arange(max_cars + 1)


def _remaining(used: Floats) -> Floats:
    """From the chances of using ``k`` out of ``n`` to those of having ``k`` left."""
    n, k = np.tril_indices(len(used))
    left = np.zeros_like(used)
    left[n, n - k] = used[n, k]
    return left


def _lots(side: int) -> Layout:
    """As in the book: the first lot's cars rise up the page."""
    labels = tuple(map(str, range(side)))
    return Layout(
        np.arange(side**2).reshape(side, side)[::-1],
        np.array("."),
        row_labels=labels[::-1],
        column_labels=labels,
        row_title="cars at the first lot",
        column_title="cars at the second lot",
        action_title="cars moved out of or into the first lot",
    )
