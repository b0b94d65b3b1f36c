"""Tables for a terminal and a notebook, rounded to the precision that the errors support."""

import datetime
import html
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernwise._types import Array

_SHOWN = 60  # rows
_WIDTH, _SENTENCE = 100, 48  # letters in a line; and in a last cell, beyond which it is wrapped
_OWN_WORDS = re.compile(
    r"(difference in|jump in|average|new|minus|weighted|standard deviation|square root) |coeffici"
    r"|(odds|hazard|rate|risk) ratio|log (odds|hazard)|latent score|restricted mean"
    r"|(slope|derivative|integral|chance|quantiles|ratios?|sum|product|effect|exponential|log) of "
)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def rounded(value: float, error: float) -> str:
    """A value, to the second significant digit of its error."""
    if not math.isfinite(value) or not 0 < error < math.inf:
        return f"{value:.6g}"
    place = math.floor(math.log10(max(error, abs(value) * 1e-13))) - 1
    if place >= -8 and abs(value) < 1e15:
        return f"{round(value, -place) + 0.0:.{max(-place, 0)}f}"
    return f"{value:.{max(math.floor(math.log10(abs(value) or error)) - place, 0)}e}"


def plain(value: Any) -> str:
    """An input or a setting."""
    if isinstance(value, datetime.datetime):
        midnight = value.time() == datetime.time() and value.tzinfo is None
        return str(value.date()) if midnight else value.isoformat(" ", "seconds")
    if isinstance(value, datetime.timedelta) and value > datetime.timedelta(minutes=1):
        return str(datetime.timedelta(seconds=round(value.total_seconds())))
    if isinstance(value, float):
        return f"{value:.12g}" if abs(value) >= 1e5 else f"{value:.6g}"
    return str(value)


def short(value: Any) -> str:
    """A figure that has no error beside it. NaN stands for one that does not apply."""
    if isinstance(value, float):
        return (
            ""
            if math.isnan(value)
            else f"{value:.0f}"
            if 1e4 <= abs(value) < 1e9
            else f"{value:.4g}"
        )
    return plain(value)


def as_heading(title: str) -> str:
    """With a capital, unless it starts with the name of one of the user's columns."""
    return title[0].upper() + title[1:] if _OWN_WORDS.match(title) else title


def in_words(parts: Sequence[str], word: str = "and") -> str:
    """As in "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def place_beside(place: Any, low: Any, high: Any) -> list[str]:
    """A location and its bounds, to a precision that suits their distance."""
    if isinstance(place, float):
        return [rounded(value, abs(high - low) / 4) for value in (place, low, high)]
    if isinstance(place, datetime.datetime) and abs(high - low).days > 10:
        return [str(value.date()) for value in (place, low, high)]
    return [plain(value) for value in (place, low, high)]


def _wrapped(text: str, start: str) -> str:
    width = max(_WIDTH - len(start), _SENTENCE)
    lines = textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)
    return (start + f"\n{' ' * len(start)}".join(lines)).rstrip()


@dataclass(frozen=True)
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    parts: list["TextTable"] = field(default_factory=list)  # shown before the notes

    def text(self) -> str:
        lines = [[printable(cell) for cell in row] for row in [self.header, *self.rows] if row]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        align = str.rjust if self.header else str.ljust
        if widths and widths[-1] > _SENTENCE and len(widths) > 1:
            starts = ["  " + "  ".join(map(str.ljust, line, widths[:-1])) + "  " for line in lines]
            body = [_wrapped(line[-1], start) for line, start in zip(lines, starts, strict=True)]
        else:
            body = ["  " + "  ".join(map(align, line, widths)).rstrip() for line in lines]
        body += [f"\n{part.text()}" for part in self.parts]
        return "\n".join([printable(self.title), *body, *map(printable, self.notes)])

    def html(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
            )

        body = line(self.header, "th") * bool(self.header) + "".join(
            line(row, "td") for row in self.rows
        )
        notes = "".join(part.html() for part in self.parts)
        notes += "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # These classes stop a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<caption>{html.escape(self.title)}</caption>{body}</table>{notes}</div>"
        )

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


def estimates_table(
    title: str, inputs: dict[str, Array], *results: Array, whole: bool = False
) -> TextTable:
    """``results`` are the estimates, their errors and the two bounds."""
    count, errors = len(results[0]), results[1]
    cut = count > _SHOWN and not whole
    shown = np.r_[:10, count - 10 : count] if cut else np.arange(count)
    labels = [values[shown].tolist() for values in inputs.values()]
    rows = [
        [plain(column[k]) for column in labels]
        + [rounded(values[i], errors[i]) for values in results]
        for k, i in enumerate(shown.tolist())
    ]
    if cut:
        rows.insert(10, ["..."] * len(rows[0]))
    return TextTable(
        title,
        [*inputs, "estimate", "std_error", "low", "high"],
        rows,
        [f"{count:,} rows"] if cut else [],
    )
