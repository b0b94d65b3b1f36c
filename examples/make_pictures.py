"""Draw the pictures of the README and the tutorials, from the demo's tables."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import kernwise as kw
from kernwise._results.bag_report import _influence

ROOT = Path(__file__).parent.parent
TABLES, PICTURES = ROOT / "src/kernwise/_cli/tables", ROOT / "docs/pictures"


def draw(name, *panels):
    figure = Figure(figsize=(4.6 * len(panels), 3.5), layout="constrained")
    for panel, ax in zip(panels, figure.subplots(1, len(panels)), strict=True):
        panel(ax)
    figure.savefig(PICTURES / f"{name}.png", dpi=85)


fit = kw.fit(TABLES / "noon_temperature.csv", "celsius", "date")
slopes = fit.slope(fit.grid()).interval(simultaneous=True)
draw("report", fit.plot, slopes.plot)
draw("points", fit.plot, slopes.plot, fit.argmax().plot)

hours = pd.read_csv(TABLES / "hourly_weather.csv")
days = kw.fit_bags(hours[hours.day < "2013-12-28"], "log_delay", list(hours.columns[1:-1]), "day")
draw("bags", days.plot, _influence(days, "visibility_miles").plot)
