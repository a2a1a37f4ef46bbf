"""Gymnasium's own artwork, cut to our cells.

It is drawn by private envs, so the user's env is never touched and needs no ``render_mode``.
Sizes are read from those envs, because they differ between versions of Gymnasium.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pygame
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv, taxi
from numpy.typing import NDArray
from pygame import Rect, Surface

from pe_gym.adapters import toy_text
from pe_gym.model import Model
from pe_gym.rendering.raster.canvas import RULE, surface_of
from pe_gym.rendering.raster.tiles import plain_tile

Size = tuple[int, int]
TAXI_STANDS = {(0, 0): "R", (0, 4): "G", (4, 0): "Y", (4, 3): "B"}


@dataclass(frozen=True)
class Artwork:
    tile: Callable[[str, int, int, Size], Surface]
    """The picture of a cell, from its letter, row, column and size."""
    fences: tuple[tuple[int, int], ...] = ()
    """The cells that have a wall on their right."""
    is_taxi: bool = False


def artwork_for(model: Model, tiles: NDArray[np.str_]) -> Artwork:
    """Goes by the map and the actions, which a model keeps when it has left its env behind."""
    names, ours = model.action_names, (model.name or "").startswith("pe_gym/")
    if names == toy_text.ACTION_NAMES[toy_text.TAXI] and tiles.shape[1:] == (5, 5):
        fences = np.argwhere(np.array([list(row) for row in taxi.MAP])[1:-1, 2:-1:2] == "|")
        return Artwork(_taxi_tile, tuple((row, column) for row, column in fences.tolist()), True)
    if not ours and tiles.shape == (1, 4, 12) and "".join(tiles.flat) == f"{'.' * 36}S{'C' * 10}G":
        return Artwork(_cliff_tile)
    is_lake = names == toy_text.ACTION_NAMES[toy_text.LAKE] and np.isin(tiles, list("SFHG")).all()
    if is_lake:
        return Artwork(_lake_tile)
    return Artwork(lambda letter, _row, _column, size: plain_tile(letter, size))


def _cliff_tile(_letter: str, row: int, column: int, size: Size) -> Surface:
    # The start gets a badge, so its own emblem would only show through the number.
    return _piece(_cliff_map, 4, 12, 1 if (row, column) == (3, 0) else row, column, size)


def _taxi_tile(_letter: str, row: int, column: int, size: Size) -> Surface:
    # A stand's paint would show through the tint as a false value, so it colours a badge instead.
    row, column = (2, 2) if (row, column) in TAXI_STANDS else (row, column)
    tile = _piece(_taxi_map, 5, 5, row, column, size).copy()
    pygame.draw.rect(tile, RULE, tile.get_rect(), 1)  # older artwork has no grid
    return tile


def _lake_tile(letter: str, _row: int, _column: int, size: Size) -> Surface:
    return _piece(_lake_sampler, 1, 5, 0, "SHGF".index(letter) + 1, size)


@lru_cache(maxsize=512)
def _piece(
    whole: Callable[[], Surface], rows: int, columns: int, row: int, column: int, size: Size
) -> Surface:
    width, height = whole().get_width() // columns, whole().get_height() // rows
    piece = whole().subsurface(column * width, row * height, width, height)
    # Enlarging by whole pixels first keeps pixel art crisp at any size.
    return pygame.transform.smoothscale(pygame.transform.scale_by(piece, 4), size)


@cache
def _lake_sampler() -> Surface:
    """One of each tile, after a spare cell for the agent to stand in."""
    env: Any = FrozenLakeEnv(desc=["FSHGF"], render_mode="rgb_array")
    # With a surface already in place, the env leaves the display and the sound card alone.
    env.window_surface, env.s, env.lastaction = Surface(env.window_size), 0, None
    return surface_of(env.render())


@cache
def _cliff_map() -> Surface:
    env: Any = CliffWalkingEnv(render_mode="rgb_array")
    env.window_surface, env.s, env.lastaction = Surface(env.window_size), -1, None
    return surface_of(env.render())


@cache
def _taxi_map() -> Surface:
    env: Any = TaxiEnv(render_mode="rgb_array")
    env.window = Surface(taxi.WINDOW_SIZE)
    env.reset(seed=0)
    nothing = Surface((0, 0))
    env.taxi_imgs = env.taxi_full_imgs = [nothing] * 4
    env.passenger_img = env.destination_img = env.house_img = nothing
    first, second = np.array([env.get_surf_loc((0, 0)), env.get_surf_loc((1, 1))])
    pitch = second - first
    corner = first + (np.array(env.cell_size) - pitch) / 2
    return surface_of(env.render()).subsurface(Rect(corner.tolist(), (5 * pitch).tolist()))
