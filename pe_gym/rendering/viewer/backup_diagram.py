"""The textbook's backup diagram, on its side, with the numbers of the moment."""

import reprlib

import pygame
from pygame import Rect, Surface

from pe_gym.exact.explanation import Backup, Branch, Leaf
from pe_gym.rendering.digits import brief
from pe_gym.rendering.raster.canvas import ACCENT, FAINT, INK, PAPER, RULE, Colour, Point, write

_ROW = 22
_TEXT = 14
# Where things stand, as shares of the width.
_ACTION, _LEAF = 0.29, 0.37


def draw_backup(surface: Surface, area: Rect, backup: Backup, held: float) -> None:
    """``held`` is the value that the state has before this backup."""
    name = reprlib.repr(backup.observation)
    write(
        surface,
        f"Backup of s = {name}",
        area.topleft,
        20,
        anchor="topleft",
        bold=True,
        width=area.w,
    )
    rule = "v(s) ← Σ π(a|s) Σ p · (r + γ · v(s′))"
    write(surface, rule, (area.left, area.top + 30), 15, FAINT, anchor="topleft")
    result = f"v(s):  {brief(held)} now,  {brief(backup.value)} after this backup"
    write(surface, result, (area.left, area.top + 56), 17, ACCENT, anchor="topleft", width=area.w)

    tree = Rect(area.left, area.top + 116, area.width, area.height - 116)
    columns = [area.left + share * area.width for share in (0.4, 0.72, 0.82, 0.995)]
    for heading, x in zip(("s′", "p", "r", "v(s′)"), columns, strict=True):
        anchor = "midleft" if x == columns[0] else "midright"
        write(surface, heading, (x, tree.top - 14), _TEXT, FAINT, anchor=anchor)
    pygame.draw.line(surface, RULE, (columns[0], tree.top - 3), (tree.right, tree.top - 3))

    rows = max(tree.height // _ROW, 2)
    branches = sorted(backup.branches, key=lambda branch: branch.chance == 0)[: rows // 2 - 1]
    branches.sort(key=lambda branch: branch.action)
    hidden = len(backup.branches) - len(branches)
    heights = _shared(rows - bool(hidden), [len(b.leaves) if b.chance else 0 for b in branches])
    pitch = min(30, tree.height / (sum(heights) + 0.3 * len(heights) + 1))
    root = (tree.left + 9, tree.top + pitch * (sum(heights) + 0.3 * (len(heights) - 1)) / 2)
    y = float(tree.top)
    for branch, height in zip(branches, heights, strict=True):
        node = (tree.left + _ACTION * tree.width, y + pitch * height / 2)
        _draw_branch(surface, root, node, branch)
        if branch.chance:
            leaves = sorted(branch.leaves, key=lambda leaf: -round(leaf.probability, 12))
            shown = leaves if len(leaves) <= height else leaves[: height - 1]
            top = node[1] - pitch * (min(len(leaves), height) - 1) / 2
            for row, leaf in enumerate(shown):
                at = (tree.left + _LEAF * tree.width, top + row * pitch)
                _draw_leaf(surface, node, at, leaf, columns)
            if rest := leaves[len(shown) :]:
                words = f"{len(rest):,} more, with p = {brief(sum(x.probability for x in rest), 3)}"
                at = (columns[0], top + len(shown) * pitch)
                write(surface, words, at, _TEXT, FAINT, anchor="midleft")
        y += pitch * (height + 0.3)
    if hidden:
        write(
            surface,
            f"and {hidden:,} more action{'s' * (hidden > 1)}",
            (tree.left, y),
            _TEXT,
            FAINT,
            anchor="topleft",
        )
    _ring(surface, root, 9, ACCENT)


def _shared(rows: int, wanted: list[int]) -> list[int]:
    """Two rows for each action's label, and the rest shared among those that want more."""
    heights = [2] * len(wanted)
    while sum(heights) < rows:
        short = [index for index, want in enumerate(wanted) if heights[index] < want]
        if not short:
            break
        heights[min(short, key=heights.__getitem__)] += 1
    return heights


def _draw_branch(surface: Surface, root: Point, node: Point, branch: Branch) -> None:
    colour = INK if branch.chance else (140, 147, 157)
    elbow = (root[0] + 22, node[1])
    pygame.draw.aalines(surface, colour if branch.chance else RULE, False, [root, elbow, node])
    pygame.draw.circle(surface, colour, node, 5)
    width, left = node[0] - elbow[0] - 8, elbow[0] + 2
    label = f"{branch.action_name} {branch.chance:.0%}"
    write(surface, label, (left, node[1] - 1), _TEXT, colour, anchor="bottomleft", width=width)
    value = f"q = {brief(branch.q)}"
    write(surface, value, (left, node[1] + 2), _TEXT, colour, anchor="topleft", width=width)


def _draw_leaf(surface: Surface, node: Point, at: Point, leaf: Leaf, columns: list[float]) -> None:
    pygame.draw.aaline(surface, INK, node, at)
    if leaf.done:  # the textbook's grey square
        square = Rect(at[0] - 6, at[1] - 6, 13, 13)
        pygame.draw.rect(surface, RULE, square)
        pygame.draw.rect(surface, INK, square, 1)
    else:
        _ring(surface, at, 7, INK)
    name, room = reprlib.repr(leaf.observation), (columns[1] - columns[0]) * 0.55
    write(surface, name, (columns[0], at[1]), _TEXT, anchor="midleft", width=room)
    after = "end" if leaf.done else brief(leaf.next_value)
    numbers = (brief(leaf.probability, 3), brief(leaf.reward, 3), after)
    for text, left, right in zip(numbers, columns, columns[1:], strict=False):
        write(surface, text, (right, at[1]), _TEXT, anchor="midright", width=right - left - 4)


def _ring(surface: Surface, at: Point, radius: int, colour: Colour) -> None:
    pygame.draw.circle(surface, PAPER, at, radius)
    pygame.draw.circle(surface, colour, at, radius, 2)
