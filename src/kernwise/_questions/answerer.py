"""The state that all questions to a ``Fit`` share: its scales, its warnings and its captions."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, one_of
from kernwise._families.laws.law import Reading
from kernwise._families.links import LINKS
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._questions import asking, estimates, scales
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._questions.cautions import Cautions
from kernwise._questions.measured import Measured
from kernwise._questions.support import DataRegion
from kernwise._types import Array, Order


class Answerer:
    def __init__(self, schema: Schema, model: Model) -> None:
        self.schema, self.model, self.cautions = schema, model, Cautions(schema, model)
        self.asker = Asker(schema, model)  # asks about the linear predictor
        self._merged: dict[Any, Any] = {}
        self.support = DataRegion(schema, model.observed.sample)

    @cached_property
    def _spread(self) -> Asker:
        """The asker for the log standard deviation of y, in a fit with ``spread``."""
        if self.schema.spread is None:
            raise KernwiseError(
                "This fit has no spread of its own. Fit with spread=True, or leave part out."
            )
        own = replace(self.schema, terms=self.schema.spread.terms)
        usual = self.model.posterior.variance**0.5
        return Asker(own, self.model, spread=usual, loadings=np.array([0.0, 1 / usual]))

    @cached_property
    def parts(self) -> tuple[Asker, ...]:
        """One asker for each linear predictor of the model."""
        if self.schema.spread:
            return self.asker, replace(self._spread, schema=self.schema)
        later = np.eye(self.model.law.predictors)[1:] if self.model.law else ()
        return self.asker, *(Asker(self.schema, self.model, loadings=own) for own in later)

    @cached_property
    def contrasts(self) -> dict[str, Asker]:
        """A link-scale asker for each class or event, if several predictors share the terms."""
        each = self.model.law.contrasts if self.model.law else {}
        return {level: Asker(self.schema, self.model, loadings=own) for level, own in each.items()}

    def measuring(self, reading: Reading, on_link: bool = False) -> Measured:
        units = self.model.law.units if self.model.law else np.ones(len(self.parts))
        link = None if on_link else reading.link
        return Measured(
            self.schema,
            self.model,
            link,
            reading=reading,
            parts=self.parts,
            units=units,
            _merged=self._merged,
        )

    def on(self, scale: str, part: str | None = None) -> Asker:
        if law := self.model.law:
            reading = law.reading(part, on_link := one_of("scale", scale, scales.SCALES) == "link")
            return self.asker if reading is None else self.measuring(reading, on_link)
        if part is not None and one_of("part", part, ("mean", "spread")) == "spread":
            on_link = one_of("scale", scale, scales.SCALES) == "link"
            return self._spread if on_link else replace(self._spread, link=LINKS["log"])
        link = scales.link_for(self.model, scale)
        return self.asker if link is None else replace(self.asker, link=link)

    def first_order(self, wrt: str | None) -> Order:
        name = self.schema.names[asking.axis_of(self.schema, wrt)]
        return asking.order_of(self.schema, {name: 1}, self.model.roughest)

    def answers(self, asker: Asker, places: Places, order: Order = ()) -> Answers:
        self.cautions.at(self.schema.points(places.full))
        self.cautions.along(order)
        return asker.answers(asker.ask(places, order))

    def quantity(self, asker: Asker, order: Order, places: Places | None = None) -> str:
        if isinstance(asker, Measured):
            title = asker.reading.title.format(y=self.schema.y)
            if (
                places
                and (places.extras.get("level", np.array(-1)) >= 0).any()
                and asker.reading.over_time
            ):
                title = f"chance of this event by {self.schema.y}"
            return asking.quantity(self.schema, title, order)
        if asker.spread:
            subject = f"{'' if asker.link else 'log of '}standard deviation of {self.schema.y}"
            return asking.quantity(self.schema, subject, order)
        if (window := self.schema.window) and window.total:
            unit = self.schema.units[window.start].kind
            each = f"unit of {window.start}" if unit == "number" else "day"
            return asking.quantity(self.schema, f"{self.schema.y} per {each}", order)
        sized = places is not None and "size" in places.extras
        return asking.quantity(
            self.schema, estimates.subject(self.model, self.schema.y, asker.link, sized), order
        )

    def ratio(self, asker: Asker, of_what: str) -> str | None:
        """Return the title for exp of a difference of answers, such as "odds ratio", or None."""
        plain = asker.link is None and not asker.spread
        if isinstance(asker, Measured):
            plain = plain and asker.reading.title.startswith(("log hazard", "log odds"))
        name = estimates.ratio_name(self.model) if plain else None
        return name and name + of_what

    def values(self, asker: Asker, places: Places, caption: Caption) -> Estimates:
        typical = {group.name for group in self.schema.groups if group.random}
        averaged = ({*self.schema.every_column} - places.given | {*places.lacking}) - typical
        if asker.link is None or averaged or asker.of_predictor is None:
            return estimates.as_mean(
                self.model, self.answers(asker, places), caption, asker.link, places.size
            )
        # Nothing is averaged, so the predictor keeps its digits where the mean is near a limit.
        answers = self.answers(
            replace(asker, link=None), replace(places, extras={"offset": places.offset})
        )
        return estimates.checked(
            self.model, answers, caption, scales.to_mean(asker.link, places.size)
        )

    def box(self, over: Any) -> tuple[dict[int, Array], Places]:
        box, held = asking.box_of(self.schema, over)
        self.cautions.beyond(box)
        return box, held
