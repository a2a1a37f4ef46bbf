"""The former base of results, until each is a ``Result``."""

from pe_gym.results import Block, Result, Table, Verbatim


class Displayable(Result):
    def blocks(self) -> list[Block]:
        rows = self.summary_rows()
        return [Table(rows) if rows else Verbatim(str(self))]
