"""Sets painted boards on a page, with a heading, a colour bar and a key."""

from collections.abc import Sequence

from pygame import Rect, Surface

from pe_gym.rendering.board import Board
from pe_gym.rendering.colours import BAR_WIDTH, ColourScale
from pe_gym.rendering.raster.canvas import FAINT, blank, write

_MARGIN = 24
_LABEL_HEIGHT = 58


def compose(
    board: Board,
    paintings: Sequence[Surface],
    scale: ColourScale,
    *,
    title: str,
    caption: str = "",
    key: str = "",
    labels: Sequence[tuple[str, str]] = (),
    stacked: bool = False,
) -> tuple[Surface, list[Rect]]:
    """The page, and where each painting lies on it. ``labels`` are two lines above each."""
    top = _MARGIN + 38 * bool(title) + 32 * bool(caption)
    above = _LABEL_HEIGHT * bool(labels)
    width, height = board.size
    step = (0, height + above + _MARGIN // 2) if stacked else (width + _MARGIN, 0)
    places = [
        Rect(_MARGIN + index * step[0], top + above + index * step[1], width, height)
        for index in range(len(paintings))
    ]
    whole = places[0].unionall(places)
    first, last = board.panel_box(0), board.panel_box(len(board.cells) - 1)
    span = places[-1].top + last.bottom - whole.top - first.top
    shortest = 150 + 30 * len(scale.unbounded)
    bar = Rect(whole.right + _MARGIN, whole.top + first.top, BAR_WIDTH, max(span, shortest))
    foot = max(whole.bottom, bar.bottom)
    page = blank((max(bar.right, 560), foot + _MARGIN + 24 * bool(key)))

    room = page.get_width() - 2 * _MARGIN
    write(page, title, (_MARGIN, _MARGIN - 6), 28, anchor="topleft", bold=True, width=room)
    write(page, caption, (_MARGIN, top - 36), 20, FAINT, anchor="topleft", width=room)
    write(page, key, (_MARGIN, foot + 14), 17, FAINT, anchor="topleft", width=room)
    for painting, place in zip(paintings, places, strict=True):
        page.blit(painting, place)
    for (name, note), place in zip(labels, places, strict=False):
        write(
            page, name, (place.left, place.top - 56), 20, anchor="topleft", bold=True, width=width
        )
        write(page, note, (place.left, place.top - 29), 17, FAINT, anchor="topleft", width=width)
    scale.draw_bar(page, bar, board.ground)
    return page, places
