"""A table of results that is a dict of columns."""

from typing import Any

from kernwise._present.tables import TextTable, short
from kernwise._types import Array

_SHOWN = 100  # rows


class Columns(dict[str, Array]):
    """A dict of columns of one length, which prints as a table."""

    def _table(self, whole: bool = False) -> TextTable:
        rows = list(zip(*(values.tolist() for values in self.values()), strict=True))
        shown = rows if whole else rows[:_SHOWN]
        notes = [f"The first {_SHOWN} of {len(rows):,} rows"] if len(shown) < len(rows) else []
        return TextTable("", list(self), [[*map(short, row)] for row in shown], notes)

    def __repr__(self) -> str:
        return self._table().text().removeprefix("\n")

    def _repr_html_(self) -> str:
        return self._table().html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython would otherwise print it as the dict that it is."""
        printer.text(repr(self))

    def _plain(self) -> dict[str, Any]:
        return {name: own.tolist() if own.dtype == object else own for name, own in self.items()}

    def to_pandas(self) -> Any:
        """As a pandas frame."""
        import pandas

        return pandas.DataFrame(self._plain())

    def to_polars(self) -> Any:
        """As a Polars frame."""
        import polars

        return polars.DataFrame(self._plain())
