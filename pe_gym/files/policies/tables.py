"""Policies and Q-tables as rows: which row is the header, and what each column holds."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pe_gym.files.policies.entries import Q_ADVICE, Entries, sums_to_one
from pe_gym.files.policies.headers import (
    ACTION_HEADINGS,
    COUNTER_HEADINGS,
    KEY_HEADINGS,
    OTHER_HEADINGS,
    heading,
    split_at_header,
)
from pe_gym.files.policies.pairs import pair_entries
from pe_gym.files.sheets import Sheet, numbers_of
from pe_gym.files.words import action_in, actions_of, number_in, observation_in, with_names_marked
from pe_gym.model import Model

_PREFIXED = re.compile(
    r"(?i)(?:(q)(?:[ _-]?values?)?|probability|prob|action|pi|π|p|a)"
    r"(?:[ _:.(\[]+(?:s ?, ?)?|(?=a?\d))(?:(?:action|a)[ _=]?(?=\d))?(.+?)(?: ?\| ?s)?[)\]]?"
)


def table_entries(sheet: Sheet, model: Model | None, q_table: bool) -> Entries:
    header, body = split_at_header(sheet, model, q_table)
    if header is None and len(body.rows) == 1 and not q_table:
        return Entries(body.rows[0], lambda entry: f"line {body.lines[0]}, column {entry + 1}")
    width = Counter(map(len, body.rows)).most_common(1)[0][0] if header is None else len(header)
    for row, line in zip(body.rows, body.lines, strict=True):
        if len(row) > width:
            raise ValueError(
                f"line {line}: this row has {len(row)} cells and the table has {width} columns. "
                "If numbers have decimal commas, separate the cells with semicolons"
            )
        row += [""] * (width - len(row))
    entries = None if header is None else _by_headings(header, body, model, q_table)
    return entries or _by_position(body, model, q_table)


def _by_headings(
    header: list[str], body: Sheet, model: Model | None, q_table: bool
) -> Entries | None:
    """None if the header does not say where the actions are."""
    headings = [heading(cell) for cell in header]
    used = [c for c, name in enumerate(headings) if name or any(row[c] for row in body.rows)]
    keys = [c for c in used if headings[c] in KEY_HEADINGS and (c == 0 or headings[c] != "s")]
    counters = [c for c in used if headings[c] in COUNTER_HEADINGS]
    chosen = [c for c in used if headings[c] in ACTION_HEADINGS]
    other = [c for c in used if headings[c] in OTHER_HEADINGS]
    rest = [c for c in used if c not in {*keys, *counters, *chosen, *other}]

    labels = {c: _label(header[c], model) for c in rest}
    q_columns = [c for c in rest if labels[c][0]]
    candidates = q_columns if q_table and q_columns else [c for c in rest if c not in q_columns]
    actions = _actions_in({c: labels[c][1] for c in candidates}, body, model, bool(chosen))
    spare = [c for c in rest if c not in actions and c not in q_columns]

    # Blackjack's observation is often spread over columns: sum, dealer, ace.
    in_parts = len(spare) > 1 and all(_is_key(body.rows[0][c]) for c in spare)
    found = _keys(body, keys[:1] or spare * in_parts or counters[:1], headings, model)
    valued = [c for c in other if headings[c] in ("q", "qvalue", "value")]
    by_pairs = not actions and len(chosen) == len(valued) == 1
    if by_pairs and found and not q_table and len(set(found)) < len(found):
        raise ValueError(f"an observation has several rows, each with a value. {Q_ADVICE}")
    if by_pairs and found and q_table:
        pairs = list(zip(found, (row[chosen[0]] for row in body.rows), strict=True))
        return pair_entries(
            pairs, numbers_of(body, valued, None)[:, 0].tolist(), _place(body), model
        )
    if len(actions) > 1 or (actions and q_table):
        numbers = numbers_of(body, list(actions), empty=None if q_table else 0)
        order = list(actions.values())
        in_order = None in order
        return Entries(numbers, _place(body), found, None if in_order else order)
    if chosen and not q_table:
        found = found or _keys(
            body, [c for c in spare if _is_key(body.rows[0][c])], headings, model
        )
        column = min(chosen, key=lambda c: headings[c] != "action")
        return Entries([row[column] for row in body.rows], _place(body), found)
    if q_columns:
        raise ValueError(f"the columns hold values, such as {header[q_columns[0]]}. {Q_ADVICE}")
    if len(spare) + len(actions) == 1 and not other and not q_table:
        (column,) = [*spare, *actions]
        return Entries([row[column] for row in body.rows], _place(body), found)
    if other or not rest or (model and model.action_names and len(spare) > 2):
        rule = actions_of(model) if model else "or name a column for each action"
        raise ValueError(
            f"the header above line {body.lines[0]}, {', '.join(header)[:80]}, does not say "
            f"where the actions are; name a column action, or one for each action: {rule}"
        )
    return None


def _label(cell: str, model: Model | None) -> tuple[bool, str]:
    """Whether a heading marks Q-values, and its action: ``q_left``, ``P(left)``, ``a0``."""
    match = _PREFIXED.fullmatch(cell) if len(cell) < 200 else None
    if match is None or (model and action_in(cell, model) is not None):
        return False, cell
    name = cell[match.start(2) :]  # a name may itself end in a bracket
    return bool(match[1]), name if model and action_in(name, model) is not None else match[2]


def _actions_in(
    labels: dict[int, str], body: Sheet, model: Model | None, has_action_column: bool
) -> dict[int, Any]:
    """The action of each column that has one. All are None if only their order is known."""
    if model and tuple(labels.values()) == model.action_names:
        return {column: action for action, column in enumerate(labels, model.first_action)}
    labels = dict(zip(labels, with_names_marked(list(labels.values()), model), strict=True))
    counted = [re.sub(r"^[^\d']{0,9}", "", label) for label in labels.values()]
    from_one = len(labels) > 1 and counted == [str(i + 1) for i in range(len(labels))]
    if from_one and (model is None or len(labels) == model.n_actions):
        return dict.fromkeys(labels)
    actions = {c: a for c, label in labels.items() if (a := action_in(label, model)) is not None}
    if model is None:
        actions = {
            c: a for c, a in actions.items() if number_in(body.rows[0][c] or "0") is not None
        }
        if has_action_column and not (
            actions and sums_to_one(numbers_of(body, [*actions], 0)).all()
        ):
            return {}
    elif len(labels) == model.n_actions > len(actions) and not has_action_column:
        if not model.action_names and not actions:
            return dict.fromkeys(labels)
        if all(number_in(row[c] or "0") is not None for row in body.rows[:1] for c in labels) and (
            actions or not _is_index(body, model, q_table=False)
        ):
            unknown = next(label for c, label in labels.items() if c not in actions)
            raise ValueError(
                f"the header above line {body.lines[0]} has {unknown!r}, which names no single "
                f"action; {actions_of(model)}"
            )
    if len(set(actions.values())) < len(actions):
        raise ValueError(f"the header above line {body.lines[0]} names an action twice")
    return actions


def _keys(
    body: Sheet, columns: list[int], headings: list[str], model: Model | None
) -> Sequence[Any] | None:
    if not columns:
        return None
    if len(columns) == 1:
        keys = [row[columns[0]].removeprefix("'") for row in body.rows]
        # R and spreadsheets count rows from 1.
        counts_rows = headings[columns[0]] in COUNTER_HEADINGS and keys == _counting(1, len(keys))
        whole = model is None or len(keys) == len(model.distinct_observations)
        return None if counts_rows and whole else keys
    parts = [tuple(observation_in(row[c]) for c in columns) for row in body.rows]
    named = [headings[c][:3] for c in columns]
    if model and model.layout and sorted(named) == ["col", "row"]:
        cells = {
            (r, c) if named[0] == "row" else (c, r): model.distinct_observations[position]
            for r, line in enumerate(model.layout.cells[0].tolist())
            for c, position in enumerate(line)
            if position >= 0
        }
        return [cells.get(part, part) for part in parts]  # type: ignore[arg-type]
    return parts


def _by_position(body: Sheet, model: Model | None, q_table: bool) -> Entries:
    columns = list(range(len(body.rows[0])))
    keys = [row[0] for row in body.rows] if _is_index(body, model, q_table) else None
    columns = columns[keys is not None :]
    if len(columns) == 1 and not q_table:
        return Entries([row[columns[0]] for row in body.rows], _place(body), keys)
    numbers = numbers_of(body, columns, empty=None if q_table else 0)
    # With no map to compare it with, small whole numbers in rows can only be a map's actions.
    digits = all(len(cell) == 1 for row in body.rows for cell in row) and (numbers > 1).any()
    if digits and model is None and keys is None and not q_table:
        cells = [cell for row in body.rows for cell in row]
        return Entries(cells, lambda cell: f"line {body.lines[cell // len(columns)]}")
    return Entries(numbers, _place(body), keys)


def _is_index(body: Sheet, model: Model | None, q_table: bool) -> bool:
    """Whether a first column with no heading names the observations."""
    first, width = [row[0] for row in body.rows], len(body.rows[0])
    if width == 1:
        return False
    if model and (width == model.n_actions + 1 or (width == 2 != model.n_actions and not q_table)):
        return True
    if all(cell.startswith(("(", "[")) for cell in first):
        return True
    numbers = [number_in(cell) for cell in first]
    if width == 2 and any(number_in(row[1] or "0") is None for row in body.rows):
        return True
    if len(set(numbers)) < len(numbers) or len(numbers) < 3:
        return False
    if q_table:
        return any(set(numbers) == set(range(start, start + len(first))) for start in (0, 1))
    return all(number is not None and number.is_integer() for number in numbers)


def _is_key(cell: str) -> bool:
    return isinstance(observation_in(cell), int)


def _counting(start: int, count: int) -> list[str]:
    return list(map(str, range(start, start + count)))


def _place(body: Sheet) -> Any:
    return lambda entry: f"line {body.lines[entry]}"
