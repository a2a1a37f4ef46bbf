"""Two classics of operations research."""

import numpy as np

from pe_gym.envs.parameters import chance, count, number
from pe_gym.envs.poisson import capped_poisson
from pe_gym.envs.table_env import TableEnv
from pe_gym.limits import check_size
from pe_gym.model import Layout, Model


class Inventory(TableEnv):
    """A shop orders stock to meet Poisson demand.

    The state is the stock and the action is the order, which arrives at once and must fit within
    ``capacity``. An order costs ``order_cost`` plus ``unit_cost`` an item. Each sale earns
    ``price``, unmet demand is lost, and each item left over costs ``holding_cost``.
    """

    def __init__(
        self,
        capacity: int = 10,
        demand: float = 3.0,
        price: float = 8.0,
        unit_cost: float = 2.0,
        order_cost: float = 4.0,
        holding_cost: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        levels = count("capacity", capacity) + 1
        check_size(levels, levels, levels**3 // 3)
        stock, order, sold = np.ogrid[:levels, :levels, :levels]
        fits = stock + order <= capacity
        stock, order, sold = np.nonzero(fits & (sold <= stock + order))
        left = stock + order - sold
        costs = (
            number("order_cost", order_cost) * (order > 0)
            + number("unit_cost", unit_cost) * order
            + number("holding_cost", holding_cost) * left
        )
        sales = capped_poisson(number("demand", demand, least=0), capacity)
        model = Model.from_outcomes(
            (levels, levels),
            states=stock,
            actions=order,
            probabilities=sales[stock + order, sold],
            successors=left,
            rewards=number("price", price) * sold - costs,
            done=False,
        )
        layout = _axis(levels, "stock", "order")
        super().__init__(model, start=0, layout=layout, render_mode=render_mode)


class Queue(TableEnv):
    """A queue whose server can pay to work faster.

    The state is the number of jobs. In a step, one job finishes with chance ``slow`` or ``fast``,
    and then one arrives with chance ``arrival``. Each job present at the start of the step costs
    ``holding_cost``, fast service ``fast_cost``, and an arrival that finds no room ``loss_cost``.
    """

    def __init__(
        self,
        capacity: int = 10,
        arrival: float = 0.5,
        slow: float = 0.4,
        fast: float = 0.8,
        holding_cost: float = 1.0,
        fast_cost: float = 2.0,
        loss_cost: float = 10.0,
        render_mode: str | None = None,
    ) -> None:
        levels = count("capacity", capacity) + 1
        check_size(levels, 2, 8 * levels)
        jobs, hurries, finishes, arrives = np.ogrid[:levels, :2, :2, :2]
        service = np.where(hurries, chance("fast", fast), chance("slow", slow))
        present = np.maximum(jobs - finishes, 0) + arrives
        costs = (
            number("holding_cost", holding_cost) * jobs
            + number("fast_cost", fast_cost) * hurries
            + number("loss_cost", loss_cost) * (present > capacity)
        )
        model = Model.from_outcomes(
            (levels, 2),
            states=jobs,
            actions=hurries,
            probabilities=np.where(finishes, service, 1 - service)
            * np.where(arrives, chance("arrival", arrival), 1 - arrival),
            successors=np.minimum(present, capacity),
            rewards=0.0 - costs,
            done=False,
        )
        super().__init__(
            model,
            start=0,
            layout=_axis(levels, "jobs", "service"),
            action_names=("slow", "fast"),
            render_mode=render_mode,
        )


def _axis(levels: int, state: str, action: str) -> Layout:
    return Layout.grid((1, levels), drawn_as="chart", column_title=state, action_title=action)
