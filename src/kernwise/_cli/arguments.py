"""Flags that several commands share, and the text of a flag as the library's value."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from kernwise._errors import KernwiseError
from kernwise._io.cells import CellReader
from kernwise._io.read_options import ReadOptions

# Values that may start with a minus sign.
Signed = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Reading files")
@dataclass
class ReadFlags:
    sheet: str | None = None
    "A workbook's sheet, by name or by number from 1."
    header_row: int | None = None
    "The line that holds the column names, from 1."
    separator: str | None = None
    "The character between cells, or 'tab'."
    decimal: str | None = None
    "The decimal mark: '.' or ','. With ',', the values of --at take semicolons between them."
    date_format: str | None = None
    "How dates are spelled, such as '%d/%m/%Y'."
    encoding: str | None = None
    "The text's encoding, such as 'cp1250'."
    skip_rows: list[str] | None = None
    "A line to leave out, such as units or totals, or a range such as 3-7. Commas part several."
    na_values: Signed = None
    "A mark or number that means 'missing', such as -999. Commas part several."
    names: list[str] | None = None
    "A name for each column, in order and with commas between, in place of any header."

    def options(self) -> dict[str, Any]:
        lines = [number_or_word(part) for text in self.skip_rows or () for part in text.split(",")]
        between = ";" if self.decimal == "," else ","
        marks = [part for text in self.na_values or () for part in text.split(between)]
        names = [part.strip() for text in self.names or () for part in text.split(",")]
        return asdict(self) | {"skip_rows": lines, "na_values": marks, "names": names}

    def typed(self, name: str, texts: list[str]) -> Any:
        """Values typed after a flag, read by the options if there are any."""
        if self.decimal is None and self.date_format is None:
            return texts
        options = ReadOptions.of(self.options())
        reader = CellReader(name, True, options.decimal, date_format=options.date_format)
        values, zone = reader(texts, lambda k: f"place {k + 1} of the flag")
        return texts if zone else values

    def listed(self, name: str, text: str) -> Any:
        return self.typed(name, text.split(";" if self.decimal == "," else ","))


# A file argument, which may be "-" for standard input.
Path = Annotated[str, Parameter(allow_leading_hyphen=True)]


def number_or_word(text: str) -> Any:
    """The library checks the result, and names the option if it is wrong."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def assignments(
    flag: str, texts: Iterable[str], columns: list[str], default: str | None
) -> dict[str, str]:
    """COL=TEXT, where a column's own name may hold "=". Bare text belongs to ``default``."""
    found = {}
    for text in texts:
        named = sorted((column for column in columns if text.startswith(f"{column}=")), key=len)
        name = named[-1] if named else text.partition("=")[0] if "=" in text else default
        if name is None:
            raise KernwiseError(f"{flag} {text!r} names no column. Write it as COLUMN={text}.")
        if name in found:
            raise KernwiseError(
                f"{flag} is given twice for {name!r}. Give it once, with commas between values."
            )
        found[name] = text.removeprefix(f"{name}=")
    return found


def limits(text: str) -> tuple[str, str]:
    """LOW:HIGH, split at the middle colon, since times have colons of their own."""
    parts = text.split(":")
    if len(parts) % 2 or not all(parts):
        raise KernwiseError(
            f"--over needs LOW:HIGH, with both spelled alike, and got {text!r}. Write it as "
            "COLUMN=0:10, or hold a column at one value with --at."
        )
    return ":".join(parts[: len(parts) // 2]), ":".join(parts[len(parts) // 2 :])
