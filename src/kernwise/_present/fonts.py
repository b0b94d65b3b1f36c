"""Fonts for names whose letters Matplotlib's own font lacks."""

from contextlib import suppress
from functools import lru_cache

from matplotlib.axes import Axes
from matplotlib.font_manager import findfont, fontManager, get_font


@lru_cache(256)
def _family_with(letter: str) -> str | None:
    """The first installed family that can draw it."""
    for font in sorted(fontManager.ttflist, key=lambda font: (font.weight != 400, font.name)):
        with suppress(OSError, RuntimeError):  # a font that has gone, or cannot be read
            if "Last Resort" not in font.name and get_font(font.fname).get_char_index(ord(letter)):
                return font.name
    return None


def with_glyphs(ax: Axes) -> Axes:
    """Let the axes' labels and legend fall back on fonts that have their letters."""
    legend = ax.get_legend()
    ticks = [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks]
    for text in [ax.xaxis.label, ax.yaxis.label, *ticks, *(legend.get_texts() if legend else ())]:
        if not text.get_text().isascii():
            own = get_font(findfont(text.get_fontproperties()))
            lacking = [letter for letter in text.get_text() if not own.get_char_index(ord(letter))]
            families = [*text.get_fontfamily(), *filter(None, map(_family_with, lacking))]
            text.set_fontfamily(list(dict.fromkeys(families)))
    return ax
