"""Draw the pictures of the README and the tutorials, from the demo's tables."""

import doctest
import os
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from matplotlib.figure import Figure

from kernwise._present.plots import plot_relevance
from kernwise._report.bag_report import _influence
from kernwise._report.term_pictures import panel

ROOT = Path(__file__).resolve().parent.parent


def names_of(page):
    """What a page's examples define."""
    names, text = {}, (ROOT / page).read_text("utf-8").replace("```", "\n")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), open(os.devnull, "w") as nowhere:
        Path("kernwise-demo").symlink_to(ROOT / "src/kernwise/_cli/tables")
        with redirect_stdout(nowhere):
            for example in doctest.DocTestParser().get_examples(text):
                exec(example.source, names)
    return names


def panels(count):
    figure = Figure(figsize=(4.6 * count, 3.5), layout="constrained")
    return figure.subplots(1, count, squeeze=False)[0]


def save(name, axes):
    axes[0].figure.savefig(ROOT / "docs" / "pictures" / f"{name}.png", dpi=85)


def draw(name, *plots):
    for plot, ax in zip(plots, axes := panels(len(plots)), strict=True):
        plot(ax)
    save(name, axes)


own = names_of("docs/points.md")
draw("points", own["fit"].plot, own["slopes"].plot, own["peak"].plot)
own = names_of("docs/bags.md")
draw("bags", own["days"].plot, _influence(own["days"], "visibility_miles").plot)
own = names_of("docs/dose_response.md")
for ax in (axes := panels(2)):
    ax.set_xscale("log")
own["fit"].plot(axes[0]), own["median"].plot(axes[1])
save("dose_response", axes)
own = names_of("docs/repeated_measures.md")
draw("repeated_measures", own["fit"].plot, own["gap"].plot)
save("intervention", names_of("docs/intervention.md")["fit"].plot(panels(2)))
save("survival", names_of("docs/survival.md")["fit"].plot(panels(2)))
draw("centiles", names_of("docs/centiles.md")["fit"].plot)
homes = names_of("docs/any_table.md")["fit"]
draw("any_table", lambda ax: plot_relevance(ax, homes.relevance()), lambda ax: panel(homes, 5, ax))
own = names_of("docs/experiments.md")
draw("experiments", own["best"].plot, own["assay"].plot)
own = names_of("docs/intervals.md")
draw("intervals", own["curve"].plot, own["band"].plot, own["days"].plot)
own = names_of("docs/options.md")
draw("options", own["plain"].plot, own["robust"].plot)
save("terms", names_of("docs/terms.md")["fit"].plot(panels(2)))
draw("families", names_of("docs/families.md")["fit"].plot)
draw("outcomes", names_of("docs/outcomes.md")["fit"].plot)
save("checking", names_of("docs/checking.md")["added"].plot(kind="checks"))
