"""Models from the literature that the solvers were tuned on."""

import numpy as np
import synthetic
from scipy import sparse, stats
from workload import (
    autoregression,
    between,
    choices,
    coordinates,
    from_matrix,
    from_outcomes,
    numbered,
    trimmed,
)


def epidemic():
    """A chain-binomial epidemic among 2,000 people, with five levels of costly distancing."""
    people = 2000
    infected, distancing = np.arange(people + 1)[:, None], np.linspace(0, 0.6, 5)
    risk = -np.expm1(-1.8 * (1 - distancing) * (infected + 0.5) / people)
    mean = ((people - infected) * risk)[..., None]
    cases = np.maximum(mean.astype(int) - 170, 0) + np.arange(341)
    chances = trimmed(stats.binom.pmf(cases, people - infected[..., None], risk[..., None]))
    return from_outcomes(np.minimum(cases, people), chances, -infected - 2500 * distancing**2, 0.99)


def machine_ring():
    """Ten machines fail more often beside a failed neighbour. One may be rebooted each step."""
    up = (np.arange(1024)[:, None] >> np.arange(10)) & 1
    running = np.where(up, 0.7 + 0.25 * np.roll(up, 1, axis=1), 0.05)
    running = np.where(np.eye(11, 10, dtype=bool), 0.99, running[:, None]).reshape(-1, 10)
    chances = np.exp(np.log(running) @ up.T + np.log1p(-running) @ (1 - up.T))
    return from_matrix(chances, up.sum(axis=1)[:, None] - 0.75 * (np.arange(11) < 10), 0.95)


def perishable_stock():
    """Stock of four ages, sold oldest first to Poisson demand."""
    shape, demand = (11,) * 4, np.arange(22)
    stock, order = coordinates(*shape), choices(range(11))
    chances = trimmed(stats.poisson.pmf(demand, 4))
    left = np.clip(np.cumsum(stock, axis=0) - demand, 0, stock)
    unmet = np.maximum(demand - stock.sum(axis=0), 0)
    costs = 3 * order + 5 * unmet + 7 * left[0] + left[1:].sum(axis=0)
    return from_outcomes(numbered(shape, *left[1:], order), chances, -costs @ chances, 0.99)


def racetrack():
    """A car accelerates round a bend. One time in ten nothing happens, and a crash restarts it."""
    radius = np.hypot(*np.indices((52, 52)))
    track = (radius >= 39) & (radius < 51)
    cells, cell_of = np.argwhere(track), np.cumsum(track).reshape(track.shape) - 1
    shape = len(cells), 11, 11
    cell, *speeds = coordinates(*shape)
    pushes = np.indices((3, 3)).reshape(2, 9, 1) - 1
    vx, vy = (np.clip(v - 5 + push * [1, 0], -5, 5) for v, push in zip(speeds, pushes, strict=True))
    x, y = cells[cell, 0] + vx, cells[cell, 1] + vy
    inside = np.clip(x, 0, 51), np.clip(y, 0, 51)
    moved = numbered(shape, cell_of[inside], vx + 5, vy + 5)
    successors = np.where(track[inside] & (x >= 0), moved, numbered(shape, cell_of[0, 45], 5, 5))
    finished = cells[cell.ravel(), 1] == 0
    return from_outcomes(successors, np.array([0.9, 0.1]), -1.0, 0.99, finished)


def savings():
    """A household with two levels of income chooses next year's assets, with log utility."""
    shape, grid = (600, 2), np.linspace(0, 20, 600)
    assets, job = coordinates(*shape)
    eaten = (1.03 * grid[assets] + np.array([0.1, 1.0])[job])[..., 0] - grid
    rewards = np.log(eaten, out=np.full(eaten.shape, -np.inf), where=eaten > 0)
    chances = np.where(job == np.arange(2), 0.9, 0.1)
    return from_outcomes(numbered(shape, choices(range(600)), np.arange(2)), chances, rewards, 0.96)


def _slippery(size, dimensions, slip, gamma):
    """Each step costs 1 until the far corner, and may slip to any side but backwards."""
    moves = synthetic.neighbours(size, dimensions, np.random.default_rng(size))
    axis = np.arange(2 * dimensions) % dimensions
    chances = slip * (axis != axis[:, None])
    chances += np.diag(1 - chances.sum(axis=1))
    corner = np.arange(len(moves)) == len(moves) - 1
    return from_outcomes(moves[:, None], chances, -1.0, gamma, corner)


def slippery_grid():
    return _slippery(49_400, 2, 0.15, 0.9999)


def slippery_cube():
    return _slippery(40_000, 3, 0.05, 0.995)


def long_corridor():
    return synthetic.corridor(50_000, np.random.default_rng(0))


def engine_replacement():
    """Mileage grows by a random amount each month. Upkeep rises with it, until a new engine."""
    n, driven = 5000, np.arange(60)
    (mileage,) = coordinates(n)
    successors = numbered((n,), mileage * choices([1, 0]) + driven)
    rewards = np.where([True, False], -0.0002 * mileage[..., 0], -11.7)
    return from_outcomes(successors, trimmed(stats.nbinom.pmf(driven, 8, 0.3)), rewards, 0.9999)


def job_search():
    """Wage offers follow a persistent process. A job lasts until it is lost or given up."""
    grid, offers = autoregression(750, 0.9)
    offers, same = sparse.csr_array(offers), sparse.eye_array(750)
    searching, working = (
        sparse.hstack([offers, 0 * same]),
        sparse.hstack([0.04 * offers, 0.96 * same]),
    )
    by_action = sparse.vstack([searching, searching, working, working], format="csr")
    wages = np.tile(np.exp(0.45 * grid), 2)
    rewards = np.stack([np.full(1500, np.log(0.6)), np.log(wages) - 0.1 * (np.arange(1500) < 750)])
    return from_matrix(by_action[np.arange(3000).reshape(2, -1).T.ravel()], rewards.T, 0.98)


def tandem_queues():
    """Two queues in series, in uniformised time. Each server works slowly, or fast at a cost."""
    shape = 150, 150
    first, second = coordinates(*shape)
    rates = np.array([[0.2, 0.2], [0.2, 0.35], [0.35, 0.2], [0.35, 0.35]])
    chances = np.column_stack([np.full(4, 0.28), rates, 0.72 - rates.sum(axis=1)])
    arrived, served, left, _ = np.eye(4, dtype=int)
    passed = served * ((first > 0) & (second < 149))
    successors = numbered(shape, first + arrived - passed, second + passed - left)
    rewards = -(first + 2 * second)[..., 0] - 8 * (rates > 0.2).sum(axis=1)
    return from_outcomes(successors, chances, rewards, 0.999)


def mountain_car():
    """The underpowered car, on a grid of position and speed with bilinear interpolation."""
    shape = 200, 200
    i, j = coordinates(*shape)
    x, v = np.linspace(-1.2, 0.6, 200)[i], np.linspace(-0.07, 0.07, 200)[j]
    v = np.clip(v + 0.001 * choices([-1, 0, 1]) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    at, at_weight = between((x + v + 1.2) / 1.8 * 199, 200, np.array([0, 0, 1, 1]))
    speed, speed_weight = between((v * (x + v > -1.2) + 0.07) / 0.14 * 199, 200, np.arange(4) % 2)
    successors = numbered(shape, at, speed)
    return from_outcomes(successors, at_weight * speed_weight, -1.0, 0.999, x.ravel() >= 0.5)


def pig():
    """The dice game, alone: reach 200 in the fewest turns. Rolling a 1 loses the turn's points."""
    shape, die = (201, 201), np.arange(1, 7)
    banked, points = coordinates(*shape)
    rolled = numbered(shape, banked, (points + die) * (die > 1))
    held = numbered(shape, banked + points, 0 * die)
    won = (banked + points).ravel() >= 200
    return from_outcomes(np.hstack([rolled, held]), 1 / 6, np.array([-1 / 6, -1]), 0.999, won)


def lost_sales():
    """Orders take three periods to arrive, and demand that finds no stock is lost."""
    shape, demand = (40, 13, 13), np.arange(24)
    (stock, due, later), order = coordinates(*shape), choices(range(13))
    chances = trimmed(stats.poisson.pmf(demand, 5))
    left = np.maximum(stock - demand, 0)
    costs = left + 9 * np.maximum(demand - stock, 0) + 0.5 * order
    return from_outcomes(
        numbered(shape, left + due, later, order), chances, -costs @ chances, 0.995
    )


IN_ORDER = epidemic, machine_ring, perishable_stock, racetrack, savings, slippery_grid, pig
SHUFFLED = (
    slippery_cube,
    long_corridor,
    engine_replacement,
    job_search,
    tandem_queues,
    mountain_car,
    lost_sales,
)
