"""The rows of a map, however it was typed, or pasted from a spreadsheet or from Python."""

import re
from collections import Counter

LETTERS = "SFHGC#."

_COMMENT = re.compile(r"#+ .*[^\W\d]{2}")  # a spaced row has single letters, and a title words
_NAMED_LIST = re.compile(r"""^\W?(desc|\w*map\w*|lake|grid|\d+x\d+)\W?\s*[=:]\s*(?=[\[(])""", re.I)
_QUOTED = re.compile(r"""b?(["'])(.*?)\1""")
_BLANK = "is blank; write F or . for open floor"


def looks_like_map(text: str) -> bool:
    """Whether most lines are mostly a map's letters, or there is a grid's setting."""
    from pe_gym.envs.grid_world import SETTINGS

    lines = [line for line in map(_content, text.splitlines()) if line]
    if any(line.partition("=")[0].strip() in SETTINGS for line in lines if "=" in line):
        return True
    rows = [
        re.sub(r"""\bb(?=["'])|[\s,;"'\[\]()]""", "", line) for line in lines if "=" not in line
    ]
    shares = [sum(map(row.upper().count, LETTERS)) / len(row) for row in rows if row]
    return bool(shares) and 2 * sum(share > 0.6 for share in shares) >= len(shares)


def map_lines(text: str) -> list[str]:
    """The settings, each on its own line as in the file, and then the rows as plain letters."""
    lines = list(map(_content, text.splitlines()))
    written = {number: line for number, line in enumerate(lines, 1) if line and "=" not in line}
    rows = [
        (n, cells) for n, line in written.items() for cells in _rows_in(line, len(written) == 1)
    ]
    rows = _without_margins(rows)
    _check_spacing(written)
    _check_cells(rows)
    return [line * ("=" in line) for line in lines] + ["".join(cells) for _, cells in rows]


def _content(line: str) -> str:
    """Tabs are kept, since they may stand for cells."""
    line = line.replace("\xa0", " ").strip(" ")
    if not line.strip() or _COMMENT.match(line.lstrip('"')):
        return ""
    return _NAMED_LIST.sub("", line)


def _rows_in(line: str, alone: bool) -> list[list[str]]:
    """The cells of each row on a line. Python's lists may put several rows on one."""
    rows = []
    for part in re.split(r"[\])]\s*,?", line):
        part = re.sub(r"^[\s\[(]*[\[(]\s*", "", part)
        if not part.strip() and part != line:
            continue
        quoted = [match[2] for match in _QUOTED.finditer(part)]
        if any(len(word) > 1 for word in quoted) and not _QUOTED.sub("", part).strip(" ,;\t"):
            rows += [_cells(word) for word in quoted]
            continue
        cells = _cells(_QUOTED.sub(r"\2", part))
        words = [cell for cell in cells if cell]
        is_list = len(words) == 1 or (alone and len(set(map(len, words))) == 1)
        rows += map(list, words) if is_list and len(words[0]) > 1 else [cells]
    return rows


def _cells(row: str) -> list[str]:
    if re.search("[,;\t]", row):
        return [cell.strip() for cell in re.split("[,;\t]", row)]
    words = row.split()
    return words if set(map(len, words)) == {1} else [cell.strip() for cell in row.strip()]


def _without_margins(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """A spreadsheet may add empty rows and columns all round."""
    filled = [at for at, (_, cells) in enumerate(rows) if any(cells)]
    if not filled:
        return []
    rows = rows[filled[0] : filled[-1] + 1]
    used = [[at for at, cell in enumerate(cells) if cell] for _, cells in rows if any(cells)]
    first, last = min(places[0] for places in used), max(places[-1] for places in used)
    return [(number, cells[first : last + 1]) for number, cells in rows]


def _check_spacing(written: dict[int, str]) -> None:
    """Between letters that are spaced out, a wider gap than the others may be a cell."""
    gaps = [
        (number, len(gap))
        for number, line in written.items()
        if not re.search("[,;\t\"']", line)
        for gap in re.findall(r"(?<=[^\s\[(]) +(?=[^\s\])])", line)
    ]
    usual = min((width for _, width in gaps), default=1) if len(gaps) > 1 else 1
    for number, width in gaps:
        if width > 2 * usual:
            raise ValueError(f"line {number}: a cell in a gap of {width} spaces {_BLANK}")


def _check_cells(rows: list[tuple[int, list[str]]]) -> None:
    # On a tie the later rows count, since a title stands at the top.
    widths = Counter(len(cells) for _, cells in reversed(rows))
    usual = widths.most_common(1)[0][0] if widths else 0
    for number, cells in rows:
        if len(cells) != usual or max(map(len, cells)) > 1:
            text = "".join(cell or " " for cell in cells)
            raise ValueError(
                f"line {number}: {text[:40]!r} has {len(text)} cells and other rows have "
                f"{usual}; make the rows the same length, and start a title with '# '"
            )
        if "" in cells:
            raise ValueError(f"line {number}: cell {cells.index('') + 1} {_BLANK}")
