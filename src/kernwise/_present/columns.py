"""A table of results that is a dict of columns."""

from importlib import import_module
from typing import Any

from kernwise._errors import KernwiseError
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

    def to_pandas(self) -> Any:
        """As a pandas DataFrame."""
        return frame("pandas", self)

    def to_polars(self) -> Any:
        """As a Polars DataFrame."""
        return frame("polars", self)


def frame(library: str, columns: dict[str, Any]) -> Any:
    try:
        module = import_module(library)
    except ImportError as error:
        raise KernwiseError(
            f"This needs {library}. Install it, or use the columns as they are."
        ) from error
    return module.DataFrame({n: v.tolist() if v.dtype == object else v for n, v in columns.items()})
