"""The manual's examples run, its links lead somewhere, and its headlines are the measured ones."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_examples_print_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernwise-demo").symlink_to(ROOT / "src/kernwise/_cli/tables")
    text = page.read_text("utf-8").replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(
        text, {"__name__": "__main__"}, page.name, None, 0
    )
    assert (
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        .run(examples)
        .failed
        == 0
    )


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for target, part in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if part else [""]
            anchors = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
            assert part in anchors, (page, target, part)


def measured(page, heading, column, row=""):
    """The figures of one column of a results table, in the rows that match a pattern."""
    section = (ROOT / "docs" / page).read_text("utf-8").split(f"## {heading}")[1].split("\n## ")[0]
    header, _, *lines = (line[2:-2].split(" | ") for line in re.findall(r"(?m)^\|.*", section))
    cells = [line[header.index(column)] for line in lines if re.search(row, " ".join(line))]
    assert cells, f"{page} has no row like {row!r}"
    return np.array([float(cell.replace(",", "")) for cell in cells])


def span(figures):
    return f"{min(figures):.2f} to {max(figures):.2f}"


def test_the_readmes_figures_are_those_of_the_results_pages():
    def curves(column, kind):
        return measured("results/calibration.md", "Held-out curves", column, kind)

    def speed(heading, job):
        return f"{measured('performance.md', heading, 'times as fast', job).item():.2g}"

    def sums(column):
        pages = "results/sums.md", "results/families.md"
        return np.concatenate([measured(page, "Four additive inputs", column) for page in pages])

    scores = (curves(column, "smooth|sharp") for column in ("value score", "slope score"))
    in_view = measured(
        "results/bag_tables.md", "Tables that were in", "ratio to the best", "geometric"
    )
    afterwards = measured("results/bag_tables.md", "Tables that were scored", "ratio to the best")
    wanted = [
        "Values {}, slopes {}, areas {}".format(
            *(span(curves(column, "smooth|sharp")) for column in ("values", "slopes", "integral"))
        ),
        "Values {}, slopes {}".format(*map(span, scores)),
        "Coverage {}, interval score {} of mgcv's".format(
            span(sums("coverage")), span(sums("interval score, over mgcv's"))
        ),
        f"{in_view.item():.2f} on nine tables used in development, "
        f"and {span(afterwards)} on three new ones",
        "{} at a thousand rows, {} at a million".format(
            *(speed("One input", f"^n = {n}, beside `bam`") for n in ("1,000", "1,000,000"))
        ),
        "{} at ten thousand rows, {} at a million".format(
            *(speed("Sums of terms", f"gaussian, n = {n},") for n in ("10,000", "1,000,000"))
        ),
        f"{measured('performance.md', 'From Parquet', 'peak GB', '^40,000,000').item():.2f} GB",
    ]
    table = (ROOT / "README.md").read_text("utf-8").split("## How well")[1].split("\n## ")[0]
    assert [line.split(" | ")[1] for line in re.findall(r"(?m)^\| \w.*", table)] == wanted
