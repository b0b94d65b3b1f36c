"""The chart and the table of which inputs matter, with which a report on points opens."""

from functools import partial

from kernwise._present.plots import plot_relevance
from kernwise._present.report import Picture, Section
from kernwise._present.tables import TextTable
from kernwise._questions.points import PointQuestions
from kernwise._report.overview import relevance_of
from kernwise._report.summaries import about_columns

_CHARTED = 15  # inputs


def sections(fit: PointQuestions) -> list[Section]:
    if (found := relevance_of(fit)) is None:
        return []
    count, top = len(found["feature"]), {key: own[:_CHARTED] for key, own in found.items()}
    caption = "Each input's share of the variance of the fit, with 95% intervals for the totals."
    caption += f" These are the first {_CHARTED} of {count}." if count > _CHARTED else ""
    rows = [
        [name, *(f"{100 * own[k]:.1f}" for own in [*top.values()][1:])]
        for k, name in enumerate(top["feature"])
    ]
    header = ["input", "alone", "low", "high", "with interactions", "low", "high"]
    return [
        Section(
            "What matters",
            " ".join(about_columns(fit._schema)),
            [Picture(caption, partial(plot_relevance, columns=top))],
            [TextTable("Shares, in percent, with the inputs taken as independent", header, rows)],
        )
    ]
