"""``BagFit``: the questions that a fit to bags can answer."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kernwise._checks.residuals import Diagnosed
from kernwise._design.bag_preparation import BagSchema
from kernwise._design.linear import unidentified
from kernwise._errors import KernwiseError, listing, one_of, warn
from kernwise._families.links import Link
from kernwise._fitting import bag_errors
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers, apply, fresh_labels
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._io.bags import by_bag, codes_of, in_runs, singletons
from kernwise._io.frames import frame_table, is_table
from kernwise._io.records import Roles, records
from kernwise._io.rows import Block, group_sums
from kernwise._io.sources import is_path, open_source
from kernwise._io.table import Request, Table
from kernwise._kernels.embeddings import normalised
from kernwise._kernels.outer import Embedded
from kernwise._kernels.questions import Question
from kernwise._persist import bag_file
from kernwise._persist.archive import Archive
from kernwise._results import asking, baselines, predictions, scales
from kernwise._results.diagnosis import linear_column
from kernwise._results.result import Result
from kernwise._runtime.threads import serial_blas
from kernwise._terms.embedder import Embedder
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._present.report import Report

_REMEDY = "Fill it in, or remove the row."


@dataclass(frozen=True, eq=False)
class _NewBags:
    names: Array
    points: Block
    linear: Array
    unidentified: Array
    weight: Array
    given: tuple[str, ...]  # the columns
    size: Array
    offset: Array


def _fingerprints(points: Block, names: Array) -> Array:
    """A number for each name and content, so a bag asked about twice has one sampling error."""
    ordered, starts = in_runs(points)
    content = np.column_stack([ordered.x, ordered.precision])
    parts = zip(names, np.split(content, starts[1:-1]), strict=True)
    digests = (
        hashlib.blake2b(f"{name}".encode() + part.tobytes(), digest_size=7).digest()
        for name, part in parts
    )
    return np.array([int.from_bytes(digest) for digest in digests])


class BagFit(Result):
    """A label as a function of a bag's distribution, from ``kernwise.fit_bags`` or
    ``kernwise.load``.

    Questions take a long table with the fit's bag and feature columns, and answer with one row a
    bag, in order of first appearance. Linear columns left out are averaged over the training bags.
    """

    _schema: BagSchema

    def __init__(
        self, schema: BagSchema, embedder: Embedder, means: Embedded, model: Model
    ) -> None:
        super().__init__(model, schema.covariates, schema.kept, 1, schema.level, schema.y)
        self._schema, self._embedder, self._means = schema, embedder, means

    @serial_blas
    def value(self, bags: Any, *, scale: str = "response") -> Estimates:
        """f of the distribution that each bag was drawn from.

        The interval counts the fit's error and the bag's own sampling error.
        """
        new, link = self._read(bags), scales.link_for(self._model, scale)
        caption = Caption(
            self._subject(link, self._schema.outcome.size in new.given),
            {self._schema.reader.bag: new.names},
        )
        answers = self._values(new)[0]
        if link is not None:
            return self._means_of(answers, new, caption, link)
        if self._schema.outcome.exposure and self._model.settings["link"] == "log":
            answers = replace(answers, estimate=answers.estimate + np.log(new.size))
        return self._checked(answers, caption)

    def _left_out(self, given: tuple[str, ...]) -> Array:
        """The linear columns that are not given, about their means: (terms, training bags)."""
        terms = self._model.observed.sample.terms
        return (terms - terms.mean(axis=1)[:, None]) * self._omitted_terms(given)[:, None]

    def _means_of(self, answers: Answers, new: _NewBags, caption: Caption, link: Link) -> Estimates:
        others = self._left_out(new.given)
        if not others.any():
            return self._checked(answers, caption, scales.to_mean(link, new.size))
        predictors = answers.estimate[:, None] + self._model.posterior.mixture.slopes @ others
        rates = link.mean(predictors, 1) / others.shape[1]
        scaled = answers.take(np.arange(len(answers)), rates.sum(axis=1))
        question = replace(scaled.question, linear=scaled.question.linear + rates @ others.T)
        mean = scaled.derived(question, scaled.beside, link.mean(predictors).mean(axis=1))
        return self._checked(
            scales.on_link(mean, link, np.ones(len(mean))), caption, scales.to_mean(link, new.size)
        )

    @serial_blas
    def prediction(self, bags: Any, *, scale: str = "response") -> Estimates:
        """The same estimates, with an interval for each bag's label."""
        predictions.require_response(self._model, scale)
        new = self._read(bags)
        if new.weight.min() <= 0:
            raise KernwiseError(
                f"A new bag needs a weight above zero. Correct column {self._schema.weights!r}, or "
                "leave it out."
            )
        answers, embedded, gradients = self._values(new)
        if response := self._model.response:
            caption = Caption(f"new {self._schema.y}", {self._schema.reader.bag: new.names})
            others = self._model.posterior.mixture.slopes @ self._left_out(new.given)
            others = others if others.any() else others[:1]
            spread = answers.estimate[:, None] + others, np.full(len(others), 1 / len(others))
            means, errors = (
                self._means_of(answers, new, caption, response.scale),
                np.sqrt(answers.covariance(False)),
            )
            return predictions.under_family(response, means, errors, [spread], new.size, new.weight)
        noise = self._model.new_noise(embedded, new.linear.T, new.weight)
        # The residuals of the training bags already hold their sampling error: count it once.
        sizes = self._embedder.sizes
        if self._model.posterior.noise is None:
            counted: Array | float = self._training_sampling
        else:
            counted = self._embedder.pooled_variance(
                gradients, embedded.sizes.clip(sizes.min(), sizes.max())
            )[0]
        noise = (noise - counted).clip(0) + self._spread_left_out(new.given)
        answers = answers.with_noise(fresh_labels(len(noise)), noise)
        return self._checked(
            answers, Caption(f"new {self._schema.y}", {self._schema.reader.bag: new.names})
        )

    @serial_blas
    def influence(self, points: Any, bag: Any, *, scale: str = "response") -> Estimates:
        """The rate at which the prediction for ``bag`` changes as mass moves to each point.

        Parameters
        ----------
        points
            A table or a dict of features. With one feature, bare values will do.
        bag
            A long table of one bag.
        """
        reader, new = self._schema.reader, self._read(bag, unnamed=True)
        if len(new.names) != 1:
            raise KernwiseError(
                f"influence takes one bag, and got {len(new.names)}: {listing(new.names)}. Give "
                "the rows of one."
            )
        names = tuple(feature.name for feature in reader.features)
        points = (
            points if is_table(points) or is_path(points) or len(names) > 1 else {names[0]: points}
        )
        found = replace(reader, remedy=_REMEDY).records(
            self._table(points, Request(names, (), self._labels))
        )
        answers = self._influence(reader.matrix(found), self._embedder.embed(new.points))
        if (link := scales.link_for(self._model, scale)) is not None:
            own = self._values(new)[0]
            rate, bend = (new.size * link.mean(own.estimate, order) for order in (1, 2))
            answers = apply("*", answers, replace(own.take(np.arange(1), bend), estimate=rate))
        return Estimates(
            answers,
            Caption(f"influence on {self._subject(link)}", asking.shown(found, names), signed=True),
        )

    def baselines(self) -> dict[str, Array]:
        """Leave-one-out errors of this fit and of simple models, with each one's settings held
        fixed.

        Returns
        -------
        dict of columns
            ``model``, ``rmse`` and its ``std_error``.
        """
        return baselines.compare(self._model, self._means)

    def outliers(self) -> dict[str, Array]:
        """Suspect labels. As for ``Fit``; ``row`` counts bags, and ``bag`` names them."""
        found = super().outliers()
        names = dict(
            zip(np.asarray(self._model.positions).tolist(), self._schema.reader.bags, strict=True)
        )
        return found | {
            "bag": np.array([names[row] for row in found["row"].tolist()], dtype=object)
        }

    def _diagnosed(self) -> Diagnosed:
        terms = dict(zip(self._kept, self._model.observed.sample.terms, strict=True))
        ends = 1 + np.cumsum([0, *(len(covariate.means) for covariate in self._covariates)])
        columns = [
            linear_column(covariate, np.array([terms[k] for k in range(start, end)]))
            for covariate, start, end in zip(self._covariates, ends, ends[1:], strict=False)
            if start < end and set(range(start, end)) <= set(terms)
        ]
        return Diagnosed(self._model, self._schema.y, self._level, tuple(columns))

    def plot(self, ax: Any = None, *, kind: str = "fit") -> Any:
        """Observed labels against their leave-one-out predictions, or else the checks."""
        from kernwise._present.plots import plot_against

        if one_of("kind", kind, ("fit", "checks")) == "checks":
            return self._plot_checks(ax)
        y, observed = self._schema.y, self._model.observed.sample.y + self._schema.level
        predicted = observed - baselines.own_errors(self._model)
        if response := self._model.response:
            from kernwise._results.point_pictures import against_fitted

            subject = f"{self._subject(response.scale)}, without the bag"
            return against_fitted(ax, self._model.observed.sample, predicted, subject)
        return plot_against(
            ax,
            predicted,
            observed,
            (f"{y} predicted without the bag", f"{y} observed"),
            diagonal=True,
        )

    @property
    def _labels(self) -> tuple[str, ...]:
        columns: tuple[Any, ...] = (*self._schema.reader.features, *self._covariates)
        return (self._schema.reader.bag, *(column.name for column in columns if not column.unit))

    def _table(self, data: Any, request: Request) -> Table:
        in_memory = is_table(data) and not hasattr(data, "to_delayed")
        table = (
            frame_table(data, request, broadcast=True)
            if in_memory
            else open_source(data, request).whole()
        )
        if not len(table):
            raise KernwiseError("There are no rows to ask about. Give at least one.")
        return table

    def _read(self, bags: Any, unnamed: bool = False) -> _NewBags:
        schema, reader = self._schema, self._schema.reader
        features = tuple(feature.name for feature in reader.features)
        shared = tuple(
            filter(
                None,
                [*(c.name for c in schema.covariates), schema.weights, *schema.outcome.columns],
            )
        )
        optional = (
            *shared,
            *filter(None, [reader.point_weights]),
            *([reader.bag] if unnamed else []),
        )
        table = self._table(
            bags, Request(features + (() if unnamed else (reader.bag,)), optional, self._labels)
        )
        if reader.point_weights and reader.point_weights not in table.columns:
            warn(
                f"There is no column {reader.point_weights!r} here, so the points were weighted "
                "equally."
            )
        table.columns.setdefault(reader.bag, np.zeros(len(table)))
        rows = by_bag(table, reader.bag, tuple(name for name in shared if name in table.columns))
        names = rows.columns[reader.bag]
        points = replace(reader, remedy=_REMEDY, bags=tuple(names))(table)
        empty = (
            names
            if points is None
            else names[np.bincount(np.asarray(points.cluster), minlength=len(names)) == 0]
        )
        if points is None or len(empty):
            raise KernwiseError(
                f"Bag {listing(empty)} has no point of any weight. Give it one, or remove it."
            )
        numbers, labels = (
            [n for n in rows.columns if (n in self._labels) == kind] for kind in (False, True)
        )
        units = {c.name: c.unit for c in schema.covariates if c.unit}
        found = records(rows, Roles(tuple(numbers), (), tuple(labels)), _REMEDY, units)
        weight = (
            found.numbers.get(schema.weights or "", np.array([schema.mean_weight]))
            / schema.mean_weight
        )
        if table.columns[reader.bag].dtype.kind in "iuf":  # the caller's own keys
            names = names.astype(str).astype(table.columns[reader.bag].dtype)
        full, given = schema.full(found), tuple(rows.columns)
        reach = unidentified(full, schema.blind, schema.covariates, schema.kept, given)
        reach = np.pad(reach, ((0, 0), (0, 1)))  # as wide as ``_no_reach``
        extras = asking.extras_of(schema.outcome, found)
        size, offset = (
            extras.get("size", np.ones(len(names))),
            extras.get("offset", np.zeros(len(names))),
        )
        return _NewBags(
            names, points, full[list(schema.kept)].T, reach, weight, given, size, offset
        )

    def _gradients(self, embedded: Embedded) -> Array:
        return bag_errors.gradients(self._model.posterior.mixture, embedded)

    @cached_property
    def _training_sampling(self) -> float:
        training = self._embedder.training[:: len(self._embedder.sizes) // 2000 + 1]
        return float(
            self._embedder.pooled_variance(self._gradients(training), training.sizes)[0].mean()
        )

    def _note_outside(self, points: Block) -> None:
        seen = self._embedder.points.x
        means = group_sums(codes_of(points), points.x * points.precision[:, None], points.clusters)
        widths = np.ptp(seen, axis=0)
        beyond = np.abs(means - seen.min(axis=0) - widths / 2) > 0.6 * widths
        if (beyond & (widths > 0)).any():
            warn(
                "The question lies outside the data: a bag's mean is beyond the range of the "
                "training points. The answer rests on the kernel more than on the labels."
            )

    def _values(self, new: _NewBags) -> tuple[Answers, Embedded, Array]:
        embedded = self._embedder.embed(new.points)
        self._note_outside(normalised(new.points))
        question, gradients = Question.at(embedded, new.linear), self._gradients(embedded)
        answers = Answers.of(
            self._model.posterior, question, new.unidentified, self._schema.level + new.offset
        )
        own = self._embedder.sampling_variance(gradients, embedded.sizes, new.points)
        if not self._embedder.within.any() and embedded.sizes.min() < 1.01:
            warn(
                "No training bag has two points, so the sampling error of a one-point bag is "
                "unknown and left out."
            )
        return answers.with_noise(_fingerprints(new.points, new.names), own), embedded, gradients

    def _influence(self, x: Array, bag: Embedded) -> Answers:
        toward = self._embedder.embed(singletons(x), float(bag.sizes[0]))
        moving = replace(bag[np.zeros(len(x), np.intp)], toward=toward)
        question = Question.at(moving, np.zeros((len(x), len(self._kept))))
        answers = Answers.of(self._model.posterior, question, self._no_reach(len(x)))
        if self._model.settings["outer"] != "laplace":
            return answers
        warn(
            "With outer='laplace' f has no derivative, so influence has no finite standard error. "
            "Use outer='gaussian'."
        )
        return replace(answers, beside=Question((), self._no_reach(len(x)) + 1))

    def _no_reach(self, count: int) -> Array:
        """The last direction is that of a derivative which f lacks."""
        return np.zeros((count, self._schema.blind.shape[1] + 1))

    def _title(self) -> str:
        reader = self._schema.reader
        features = listing((feature.name for feature in reader.features), 8)
        return f"{self._schema.y} against the distribution of {features} in each {reader.bag}"

    def _findings(self) -> list[str]:
        from kernwise._results.findings import about_bags

        return about_bags(self, self.baselines())

    def _report(self) -> "Report":
        from kernwise._results.bag_report import build

        return build(self)

    def _saved(self) -> Archive:
        return bag_file.describe(self._schema, self._embedder, self._means, self._model)
