"""One self-contained HTML page."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kernwise._present.tables import TextTable


@dataclass(frozen=True)
class Picture:
    caption: str
    draw: Callable[[Axes], object]

    def png(self) -> bytes:
        figure = Figure(figsize=(5.0, 3.6), layout="constrained")
        self.draw(figure.subplots())
        stream = io.BytesIO()
        figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
        return stream.getvalue()

    def encoded(self) -> str:
        return base64.b64encode(self.png()).decode()


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    title: str
    question: str
    findings: list[str]
    sections: list[Section]
    warnings: list[str]
    methods: str
    settings: TextTable

    def html(self) -> str:
        from jinja2 import Environment

        template = files("kernwise._present").joinpath("report.html").read_text("utf-8")
        return (
            Environment(autoescape=True, trim_blocks=True).from_string(template).render(report=self)
        )
