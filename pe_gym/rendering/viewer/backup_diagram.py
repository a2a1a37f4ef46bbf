"""The textbook's backup diagram, on its side, with the numbers of the moment."""

from pe_gym.exact.explanation import Backup, Branch, Leaf
from pe_gym.model.observations import observation_text
from pe_gym.rendering.digits import brief
from pe_gym.rendering.drawing import Box, Drawing, Point
from pe_gym.rendering.drawing.inks import ACCENT, FAINT, INK, PAPER, RULE
from pe_gym.results import counted

_ROW = 22
_TEXT = 14
_TOP = 116
# Where things stand, as shares of the width.
_ACTION, _LEAF, _COLUMNS = 0.29, 0.37, (0.4, 0.72, 0.82, 0.995)


def backup_drawing(size: tuple[int, int], backup: Backup, held: float, rule: str) -> Drawing:
    """``held`` is the value that the state has before this backup."""
    drawing, width = Drawing(*size), size[0]
    name = observation_text(backup.observation)
    result = f"v(s):  {brief(held)} now,  {brief(backup.value)} after this backup"
    drawing.text(f"Backup of s = {name}", (0, 12), 20, align=0, bold=True, width=width)
    drawing.text(rule, (0, 40), 15, FAINT, align=0, width=width)
    drawing.text(result, (0, 67), 17, ACCENT, align=0, width=width)
    for column, (heading, share) in enumerate(
        zip(("s′", "p", "r", "v(s′)"), _COLUMNS, strict=True)
    ):
        drawing.text(heading, (share * width, _TOP - 14), _TEXT, FAINT, align=min(column, 1))
    drawing.line([(_COLUMNS[0] * width, _TOP - 3), (width, _TOP - 3)], RULE)
    _draw_tree(drawing, backup)
    return drawing


def _draw_tree(drawing: Drawing, backup: Backup) -> None:
    """Where there is no room for every action, those that the policy takes come first."""
    room = drawing.height - _TOP
    rows = max(int(room // _ROW), 4)
    branches = sorted(backup.branches, key=lambda branch: branch.chance == 0)[: rows // 2 - 1]
    branches.sort(key=lambda branch: branch.action)
    hidden = len(backup.branches) - len(branches)
    heights = _shared(rows - bool(hidden), [len(b.leaves) if b.chance else 0 for b in branches])
    pitch = min(30, room / (sum(heights) + 0.3 * len(heights) + 1))
    root = (10, _TOP + pitch * (sum(heights) + 0.3 * (len(heights) - 1)) / 2)
    y = float(_TOP)
    for branch, height in zip(branches, heights, strict=True):
        node = (_ACTION * drawing.width, y + pitch * height / 2)
        _draw_branch(drawing, root, node, branch)
        if branch.chance:
            _draw_leaves(drawing, node, branch, height, pitch)
        y += pitch * (height + 0.3)
    if hidden:
        drawing.text(f"and {counted(hidden, 'more action')}", (0, y + 8), _TEXT, FAINT, align=0)
    drawing.circle(root, 8, PAPER, ACCENT, 2)


def _shared(rows: int, wanted: list[int]) -> list[int]:
    """Two rows for each action's label, and the rest shared among those that want more."""
    heights = [2] * len(wanted)
    while sum(heights) < rows:
        short = [index for index, want in enumerate(wanted) if heights[index] < want]
        if not short:
            break
        heights[min(short, key=heights.__getitem__)] += 1
    return heights


def _draw_branch(drawing: Drawing, root: Point, node: Point, branch: Branch) -> None:
    colour = INK if branch.chance else (140, 147, 157)
    elbow = (root[0] + 22, node[1])
    drawing.line([root, elbow, node], colour if branch.chance else RULE)
    drawing.circle(node, 5, colour)
    width, left = node[0] - elbow[0] - 8, elbow[0] + 2
    labels = f"{branch.action_name} · {branch.chance:.0%}", f"q = {brief(branch.q)}"
    for label, down in zip(labels, (-10, 11), strict=True):
        drawing.text(label, (left, node[1] + down), _TEXT, colour, align=0, width=width)


def _draw_leaves(drawing: Drawing, node: Point, branch: Branch, rows: int, pitch: float) -> None:
    leaves = sorted(branch.leaves, key=lambda leaf: -round(leaf.probability, 12))
    shown = leaves if len(leaves) <= rows else leaves[: rows - 1]
    top = node[1] - pitch * (min(len(leaves), rows) - 1) / 2
    for row, leaf in enumerate(shown):
        _draw_leaf(drawing, node, top + row * pitch, leaf)
    if rest := leaves[len(shown) :]:
        words = f"{len(rest):,} more, with p = {brief(sum(x.probability for x in rest), 3)}"
        at = (_COLUMNS[0] * drawing.width, top + len(shown) * pitch)
        drawing.text(words, at, _TEXT, FAINT, align=0)


def _draw_leaf(drawing: Drawing, node: Point, y: float, leaf: Leaf) -> None:
    x, columns = _LEAF * drawing.width, [share * drawing.width for share in _COLUMNS]
    drawing.line([node, (x, y)])
    if leaf.done:  # the textbook's grey square
        drawing.rect(Box(x - 6, y - 6, 12, 12), RULE, INK)
    else:
        drawing.circle((x, y), 6, PAPER, INK, 2)
    name, room = observation_text(leaf.observation), (columns[1] - columns[0]) * 0.55
    drawing.text(name, (columns[0], y), _TEXT, align=0, width=room)
    after = "end" if leaf.done else brief(leaf.next_value)
    numbers = (brief(leaf.probability, 3), brief(leaf.reward, 3), after)
    for text, left, right in zip(numbers, columns, columns[1:], strict=False):
        drawing.text(text, (right, y), _TEXT, align=1, width=right - left - 8)
