"""A result as HTML: its table beside its picture. All text is escaped."""

from collections.abc import Sequence
from html import escape
from typing import Any

from pe_gym.exact.explanation import Backup
from pe_gym.rendering.board import MAX_PANELS
from pe_gym.rendering.picture import image_tag
from pe_gym.rendering.results import DRAWABLE, picture_for

MAX_STATES_DRAWN = 100_000
# Notebooks run MathJax over HTML, except in elements of these classes.
_BOX = (
    '<div class="tex2jax_ignore mathjax_ignore" '
    'style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:flex-start">{}</div>'
)


def as_html(result: Any) -> str:
    if isinstance(result, Backup):
        header, *rows = result.table()
        return _BOX.format(_table(rows, header, caption=str(result).partition("\n")[0]))
    if not hasattr(result, "summary_rows"):
        return _BOX.format(f"<pre>{escape(str(result))}</pre>")
    picture = image_tag(picture_for(result).encoded("PNG"), "png") if _is_drawn(result) else ""
    return _BOX.format(_table(result.summary_rows()) + picture)


def _is_drawn(result: Any) -> bool:
    model = getattr(result, "model", None)
    if model is not None and model.layout is not None and len(model.layout.cells) > MAX_PANELS:
        return False
    return isinstance(result, DRAWABLE) and (model is None or model.n_states <= MAX_STATES_DRAWN)


def _table(rows: Sequence[Sequence[str]], header: Sequence[str] = (), caption: str = "") -> str:
    lines = [f"<caption>{escape(caption)}</caption>"] * bool(caption)
    if header:
        lines.append(f"<tr>{_cells('th', header)}</tr>")
    lines += [f"<tr>{_cells('th', row[:1])}{_cells('td', row[1:])}</tr>" for row in rows]
    return f'<table style="max-width:44em">{"".join(lines)}</table>'


def _cells(tag: str, texts: Sequence[str]) -> str:
    style = "text-align:left;white-space:pre-wrap"
    return "".join(f'<{tag} style="{style}">{escape(text)}</{tag}>' for text in texts)
