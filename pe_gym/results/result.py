"""The base of every result."""

from collections.abc import Iterable, Sequence
from functools import singledispatch
from typing import Any, ClassVar

from pe_gym.results import strict_json
from pe_gym.results.formats import Block, Table, as_csv, as_html, as_text


class Result:
    """A subclass says what to show and what to export; every format follows from that.

    To show: ``summary_rows``, or ``blocks`` for more than one table. To export: ``FIELDS``, or
    ``fields`` where some are not attributes; and ``records`` if it has a form as one table.
    """

    FIELDS: ClassVar[tuple[str, ...]] = ()

    def summary_rows(self) -> list[tuple[str, str]]:
        """A label and a text for each line of the summary."""
        return []

    def blocks(self) -> Sequence[Block]:
        return [Table(self.summary_rows())]

    def fields(self) -> dict[str, Any]:
        """What is exported, by name. Arrays, dataclasses and other results are welcome."""
        return fields_of(self, *self.FIELDS)

    def records(self) -> Iterable[Sequence[Any]]:
        """A header, then rows of numbers, text and None."""
        raise ValueError(f"{type(self).__name__} results have no form as CSV; use JSON")

    def to_dict(self) -> dict[str, Any]:
        """The fields in plain dicts, lists and numbers."""
        data: dict[str, Any] = strict_json.plain(self.fields(), strict=False)
        return data

    def to_json(self) -> str:
        """The fields as strict JSON, in which numbers that are not finite are strings."""
        return strict_json.dumps(self.fields())

    def to_csv(self) -> str:
        return as_csv(self.records())

    def __str__(self) -> str:
        return as_text(*self.blocks())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return as_html(*self.blocks(), picture=picture_html(self))


@singledispatch
def picture_html(result: Result) -> str:
    """The picture that a notebook shows beside a result. Drawing code registers itself here."""
    return ""


def fields_of(source: object, *names: str) -> dict[str, Any]:
    """These attributes, under the same names."""
    return {name: getattr(source, name) for name in names}
