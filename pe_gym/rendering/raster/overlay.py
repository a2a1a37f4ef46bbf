"""``render``: values and a policy, drawn over the environment."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from pe_gym.adapters import as_model
from pe_gym.exact.policies import policy_for
from pe_gym.model import Model
from pe_gym.rendering.board import Board
from pe_gym.rendering.colours import ColourScale
from pe_gym.rendering.digits import Digits
from pe_gym.rendering.picture import Box, FilePath, Picture, image_format
from pe_gym.rendering.raster.canvas import pixels_of
from pe_gym.rendering.raster.page import compose
from pe_gym.rendering.raster.painting import (
    MAX_SECTORS,
    can_show_q,
    paint_q,
    paint_values,
    q_on_show,
)
from pe_gym.rendering.readings import Readings, readings_of

_ROOM = (1440, 1000)
_ROOM_FOR_PANELS = (1500, 1200)
_ROOM_FOR_Q = (2200, 1300)
_ROOM_FOR_PANELS_OF_Q = (2800, 3000)
_LONGEST_ROW = 64
"""A single row of more cells reads better as a chart."""


def render(
    source: Any,
    result: Any = None,
    path: FilePath | None = None,
    *,
    policy: Any = None,
    arrows: bool = True,
    q: bool = False,
    scale: str = "auto",
    limits: tuple[float, float] | None = None,
    panels: Sequence[int] | None = None,
    title: str | None = None,
    chart: bool = False,
) -> Picture:
    """Draws a result, or plain values, over the env's map. An env without one gets a chart.

    ``result`` may be an array or dict of values or of action values. ``render(result)`` is short
    for drawing a result over its own model. ``policy`` gives the arrows, ``q`` shows each action's
    value, ``scale`` is "auto", "linear" or "log", ``limits`` fixes the ends of the colour bar and
    ``panels`` chooses among the panels of a layout such as Taxi's. ``chart`` asks for the chart
    even where there is a map.
    """
    is_result = isinstance(getattr(source, "model", None), Model) and not isinstance(
        source, gym.Env
    )
    if is_result and path is None and isinstance(result, str | os.PathLike):
        result, path = None, result
    if result is None:
        if not is_result:
            raise ValueError("there is nothing to draw; call render(env, result_or_values)")
        source, result = source.model, source
    if path is not None:
        image_format(path)
    model = as_model(source)
    readings = readings_of(model, result, with_q=q)
    if not arrows:
        readings = replace(readings, arrows=None)
    elif policy is not None:
        readings = replace(readings, arrows=_arrows_of(model, policy, result))
    if q and readings.q is None:
        raise ValueError(
            "q=True needs action values; pass a result of evaluate or solve, or an (S, A) array"
        )
    title = (model.name or "") if title is None else str(title)
    layout = model.layout
    if chart or layout is None or (layout.cells.size == layout.cells.shape[2] > _LONGEST_ROW):
        from pe_gym.rendering.plots.charts import value_chart

        picture = value_chart(model, readings, title, q=q, scale=scale, limits=limits)
    else:
        several = len(layout.cells if panels is None else np.ravel(panels)) > 3
        rooms = (_ROOM_FOR_Q, _ROOM_FOR_PANELS_OF_Q) if q else (_ROOM, _ROOM_FOR_PANELS)
        picture = _on_map(Board(model, rooms[several], panels), readings, title, q, scale, limits)
    if path is not None:
        picture.save(path)
    return picture


def _arrows_of(model: Model, policy: Any, result: Any) -> Any:
    gamma = getattr(result, "gamma", None)
    if gamma is None and isinstance(policy, str) and policy == "optimal":
        raise ValueError('policy="optimal" needs a γ; pass policy=solve(env, gamma=...) instead')
    return policy_for(model, policy, gamma).stationary()[model.interface.examples]


def _key(board: Board, readings: Readings, q: bool) -> str:
    """Explains those marks of this picture that do not explain themselves."""
    keys = ["P: the passenger", "D: the destination"] * board.artwork.is_taxi
    if not board.has_tiles and (board.tiles == "H").any():
        keys.append("holes are light blue")
    if q:
        keys.append("action values" + "; the policy's are in bold" * (readings.arrows is not None))
    elif readings.arrows is not None and board.has_tiles:
        taken = readings.arrows[board.cells[board.valued]] > 0
        moving = np.array([move is not None for move in board.moves])
        beside_arrows = taken[taken[:, moving].any(axis=1)].any(axis=0) & ~moving
        names = map(board.model.interface.action_name, np.flatnonzero(beside_arrows).tolist())
        keys += [f"{name[:1]}: {name}" for name in names]
    return " · ".join(keys)


def _on_map(
    board: Board,
    readings: Readings,
    title: str,
    q: bool,
    scale: str,
    limits: tuple[float, float] | None,
) -> Picture:
    model = board.model
    if q and not can_show_q(board):
        raise ValueError(
            f"q=True cannot fit {model.n_actions} actions in each of {board.cells.size:,} cells; "
            f"it draws up to {MAX_SECTORS} actions on maps of up to 100 rows, so add chart=True"
        )
    numbers = q_on_show(board, readings) if q else readings.values[board.cells[board.valued]]
    colours = ColourScale.spanning(numbers, noise=readings.noise, scale=scale, limits=limits)
    paint = paint_q if q else paint_values
    painting = paint(board, readings, colours, Digits.suiting(numbers, readings.noise))
    page, (place,) = compose(
        board,
        [painting],
        colours,
        title=title,
        caption=readings.caption,
        key=_key(board, readings, q),
    )

    def box(observation: Any) -> Box | None:
        cell = board.box_of(model.interface.position_of(observation))
        return cell and (cell.left + place.left, cell.top + place.top, cell.width, cell.height)

    return Picture(pixels_of(page), box)
