"""The questions that a fit to bags answers."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._bags import bag_errors
from kernwise._bags.folds import Validation
from kernwise._bags.novelty import Novelty
from kernwise._bags.relevance import relevance
from kernwise._checks.residuals import Diagnosed
from kernwise._design.bag_preparation import BagSchema
from kernwise._errors import KernwiseError, listing, warn
from kernwise._families.links import Link
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers, apply
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._io.bags import codes_of
from kernwise._io.frames import is_table
from kernwise._io.rows import group_sums
from kernwise._io.sources import is_path
from kernwise._kernels.embeddings import normalised
from kernwise._kernels.outer import Embedded
from kernwise._kernels.questions import Question
from kernwise._present.columns import Columns
from kernwise._present.tables import in_words
from kernwise._questions import asking, estimates, new_bags, predictions, scales
from kernwise._questions.bag_labels import Labels, Predictors
from kernwise._questions.diagnosis import linear_column
from kernwise._questions.new_bags import Bags, NewBags
from kernwise._questions.quantile_function import asked_chances, cdf_of, noise_precision
from kernwise._questions.shared import Questions
from kernwise._runtime.threads import serial_blas
from kernwise._terms.embedder import Embedder, MeasuredBags
from kernwise._types import Array

_NO_AT = (
    "at and part go with survival, levels, zeros, limits and spread. Leave them out, and give any "
    "linear columns in the bags' table."
)


class BagQuestions(Questions):
    _schema: BagSchema

    def __init__(
        self, schema: BagSchema, embedder: Embedder, validation: Validation, model: Model
    ) -> None:
        super().__init__(model, schema.covariates, schema.kept, 1, schema.level, schema.y)
        self._schema, self._embedder, self._validation = schema, embedder, validation

    @serial_blas
    def value(
        self, bags: Any, at: Any = None, *, scale: str = "response", part: str | None = None
    ) -> Estimates:
        """Estimate f at the distribution that each bag was drawn from.

        The interval counts the fit's error and the bag's own sampling error. As for a ``Fit``, a
        survival time or a level of y may be a column of the question. With ``at``, a dict such as
        ``{"years": [1, 2, 5]}``, each bag is asked at each of its rows.
        """
        if at is not None or part not in (None, "mean"):
            raise KernwiseError(_NO_AT)
        new, link = new_bags.read(self._schema, bags), scales.link_for(self._model, scale)
        caption = Caption(
            self._subject(link, self._schema.outcome.size in new.given),
            {self._schema.reader.bag: new.names},
        )
        answers = self._values(new)[0]
        if link is not None:
            return self._means_of(answers, new, caption, link)
        if self._schema.outcome.exposure and self._model.settings["link"] == "log":
            answers = replace(answers, estimate=answers.estimate + np.log(new.size))
        return estimates.checked(self._model, answers, caption)

    def _askable(self) -> tuple[list[str], set[str]]:
        """Return the columns that ``at`` may name, and those among them that hold labels."""
        raise KernwiseError(_NO_AT)

    def _predictors(self, answers: Answers, new: NewBags) -> Predictors:
        terms = self._model.observed.sample.terms
        usual = self._schema.full_means[list(self._kept), None]
        others = (terms - usual) * self._omitted_terms(new.given)[:, None]
        return Predictors.of(self._model, answers, others)

    def _means_of(self, answers: Answers, new: NewBags, caption: Caption, link: Link) -> Estimates:
        if (own := self._predictors(answers, new)).others.any():
            mean = own.mean_of(link.mean(own.values), link.mean(own.values, 1))
            answers = scales.on_link(mean, link, np.ones(len(mean)))
        return estimates.checked(self._model, answers, caption, scales.to_mean(link, new.size))

    @serial_blas
    def prediction(self, bags: Any, *, scale: str = "response") -> Estimates:
        """Return the estimates of ``value``, with a prediction interval for each bag's label."""
        predictions.require_response(self._model, scale)
        new = new_bags.read(self._schema, bags, weighted=True)
        answers, embedded, gradients = self._values(new)
        model, at = self._model, (embedded, new.linear.T)
        caption = Caption(f"new {self._schema.y}", {self._schema.reader.bag: new.names})
        if response := model.response:
            each = self._predictors(answers, new)
            means, errors = (
                self._means_of(answers, new, caption, response.scale),
                np.sqrt(answers.covariance(False)),
            )
            return predictions.under_family(
                model, means, errors, [(each.values, each.shares)], new.size, new.weight, at
            )
        # The residuals of the training bags already hold their sampling error: count it once.
        sizes = self._embedder.sizes
        if self._model.posterior.noise is None:
            counted: Array | float = self._training_sampling
        else:
            counted = self._embedder.pooled_variance(
                gradients, embedded.sizes.clip(sizes.min(), sizes.max())
            )[0]
        own, noise = model.own_noise(*at, new.weight), model.new_noise(*at, new.weight)
        others = self._spread_left_out(new.given) - np.minimum(counted, noise)
        return predictions.by_loss(model, answers, caption, own, noise, others)

    def _labels(self, new: NewBags) -> Labels:
        if self._schema.outcome.levels:
            raise KernwiseError("A label with two values has only one chance. Ask for value().")
        answers, embedded, _ = self._values(new)
        response = self._model.response
        weight = np.ones(1) if response and response.distribution.whole else new.weight
        precision = noise_precision(self._model, (embedded, new.linear.T), weight)
        return Labels(self._predictors(answers, new), new.size, precision + 0 * new.size)

    @serial_blas
    def quantile(self, p: Any, bags: Any) -> Estimates:
        """Estimate the ``p`` quantile of each bag's label. Bags vary fastest if ``p`` is a list."""
        new = new_bags.read(self._schema, bags, weighted=True)
        asked = asked_chances(p, self._y, len(new.names), {self._schema.reader.bag: new.names})
        return self._labels(new).quantiles(self._level, *asked)

    @serial_blas
    def cdf(self, bags: Any) -> Estimates:
        """Estimate the chance of a label no higher than each bag's own."""
        new = new_bags.read(self._schema, bags, weighted=True, labelled=True)
        labels, reading = self._labels(new), cdf_of(self._model)
        if new.y is None:
            raise KernwiseError(f"cdf needs each bag's own {self._y!r}. Add that column.")
        shown, ones = {self._schema.reader.bag: new.names, self._y: new.y}, np.ones(len(new.y))
        answers = scales.on_link(labels.chances(new.y, np.arange(len(ones))), reading.link, ones)
        caption = Caption(reading.title.format(y=self._y), shown)
        return estimates.checked(self._model, answers, caption, scales.to_mean(reading.link, ones))

    def _moved_to(self, points: Any, bag: Bags) -> tuple[Array, dict[str, Array]]:
        """Read the points of ``influence``, as a matrix and as the user's columns."""
        if len(bag.names) != 1:
            raise KernwiseError(
                f"influence takes one bag, and got {len(bag.names)}: {listing(bag.names)}. Give "
                "the rows of one."
            )
        reader = self._schema.reader
        names = tuple(feature.name for feature in reader.features)
        named = is_table(points) or is_path(points) or len(names) > 1
        found = new_bags.single_points(self._schema, points if named else {names[0]: points})
        return reader.matrix(found), asking.shown(found, names)

    @serial_blas
    def influence(self, points: Any, bag: Any, *, scale: str = "response") -> Estimates:
        """The rate at which the prediction for ``bag`` changes as mass moves to each point.

        Beyond the bag's own range the first few points move its extremes a long way, so the rate
        there is large and uncertain, and holds for about a hundredth of the mass.

        Parameters
        ----------
        points
            A table or a dict of features. With one feature, bare values will do.
        bag
            A long table of one bag.
        """
        new = new_bags.read(self._schema, bag, unnamed=True)
        x, shown = self._moved_to(points, new)
        answers = self._influence(x, self._embedder.measure(new.points))
        if (link := scales.link_for(self._model, scale)) is not None:
            own = self._values(new)[0]
            rate, bend = (new.size * link.mean(own.estimate, order) for order in (1, 2))
            answers = apply("*", answers, replace(own.take(np.arange(1), bend), estimate=rate))
        return Estimates(
            answers,
            Caption(f"influence on {self._subject(link)}", shown, signed=True),
        )

    @serial_blas
    def subgroups(self, points: Any, by: str, *, scale: str = "response") -> Estimates:
        """The mean outcome among the points of each level of a column.

        It assumes that a label is the average, over its bag, of one function of each point. That
        fails if a point's outcome depends on its bag, and no check of the labels can tell. Fit
        with ``outer="linear"``; and with ``shrink=False`` if a label averages the very points
        listed, and not a larger bag from which they were drawn.

        Parameters
        ----------
        points
            A table with the features and ``by``. Point weights and linear columns count where it
            has them.
        by
            The column whose levels are the subgroups. It may be a feature.

        Returns
        -------
        Estimates
            One row a level, in a categorical's own order or else sorted.
        """
        settings, link = self._model.settings, scales.link_for(self._model, scale)
        if settings["outer"] != "linear":
            raise KernwiseError(
                "subgroups needs a label to be an average over its bag's points, and this fit is "
                "not linear in them. Fit again with outer='linear'."
            )
        if settings["link"] != "identity":
            warn(
                f"This fit averages over points on the {settings['link']} scale. If a label is "
                "the plain average of its points' outcomes, as a share of votes is, subgroups far "
                "from the usual bag are biased. Then fit with link='identity'."
            )
        new = new_bags.subgroups(self._schema, points, by)
        measured = self._embedder.measure(new.points)
        whole = measured._replace(sizes=np.full(len(new.names), np.inf))  # so nothing is shrunk
        question = Question.at(self._embedder.embed(whole), new.linear)
        answers = Answers.of(self._model.posterior, question, new.unidentified, self._schema.level)
        caption = Caption(f"mean {self._subject(link)}", {by: new.names})
        if link is None:
            return estimates.checked(self._model, answers, caption)
        return self._means_of(answers, new, caption, link)

    @cached_property
    @serial_blas
    def _shares(self) -> Array:
        parts = bag_errors.expansions(self._model.posterior.mixture)
        return relevance(parts, self._embedder, self._schema.reader.owners)

    def relevance(self) -> Columns:
        """Which features the fit rests on. Features that go together share their credit.

        Returns
        -------
        dict of columns
            ``feature``, most relevant first, and its ``share`` of the variation that the features
            explain. Shares sum to one however little that is, so read ``baselines()`` too.
        """
        names = np.array([feature.name for feature in self._schema.reader.features], dtype=object)
        order = np.argsort(-self._shares, kind="stable")
        return Columns(feature=names[order], share=self._shares[order])

    def held_out(self) -> Array:
        """Each bag's prediction from a model fitted, tuning included, without its fold.

        Bags are dealt into five folds in order of first appearance. The entries are in that order
        too, on the scale of y, with NaN for bags that were dropped. For levels it is the chance of
        the bag's own level, and for survival the chance of surviving to its own time.
        """
        return self._model.in_table_order(self._validation.held_out() + self._schema.level)

    def baselines(self) -> Columns:
        """Errors of this model and of simple ones, each scored as in ``held_out``.

        Returns
        -------
        dict of columns
            ``model``, ``rmse`` and its ``std_error``, for one trial or unit of exposure. With a
            family, also ``log_loss``: minus the mean log probability of a bag's label. Levels
            and survival times have ``log_loss`` and its ``std_error`` alone.
        """
        return Columns(self._validation.baselines(self._model.response))

    def outliers(self) -> Columns:
        """List suspect labels, as ``Fit.outliers`` does.

        ``row`` numbers the bags, and ``bag`` names them.
        """
        found = super().outliers()
        return Columns(found, bag=self._names_at(found["row"]))

    def _names_at(self, rows: Array) -> Array:
        return np.array(self._schema.reader.bags, dtype=object)[self._model.table_rows[rows]]

    def _diagnosed(self) -> Diagnosed:
        terms = dict(zip(self._kept, self._model.observed.sample.terms, strict=True))
        ends = 1 + np.cumsum([0, *(len(covariate.means) for covariate in self._covariates)])
        columns = [
            linear_column(covariate, np.array([terms[k] for k in range(start, end)]))
            for covariate, start, end in zip(self._covariates, ends, ends[1:], strict=False)
            if start < end and set(range(start, end)) <= set(terms)
        ]
        return Diagnosed(self._model, self._schema.y, self._level, tuple(columns))

    def _gradients(self, embedded: Embedded) -> Array:
        return bag_errors.gradients(self._model.posterior.mixture, embedded)

    @cached_property
    def _training_sampling(self) -> float:
        training = self._embedder.training[:: len(self._embedder.sizes) // 2000 + 1]
        return float(
            self._embedder.pooled_variance(self._gradients(training), training.sizes)[0].mean()
        )

    @cached_property
    def _novelty(self) -> Novelty:
        return Novelty(self._embedder)

    def _note_unusual(self, new: Bags, measured: MeasuredBags) -> None:
        seen, points = self._embedder.points.x, normalised(new.points)
        means = group_sums(codes_of(points), points.x * points.precision[:, None], points.clusters)
        widths = np.ptp(seen, axis=0)
        beyond = np.abs(means - seen.min(axis=0) - widths / 2) > 0.6 * widths
        if (beyond & (widths > 0)).any():
            warn(
                "The question lies outside the data: a bag's mean is beyond the range of the "
                "training points. The answer rests on the kernel more than on the labels."
            )
        if not self._embedder.within.any() and measured.sizes.min() < 1.01:
            warn(
                "No training bag has two points, so the sampling error of a one-point bag is "
                "unknown and left out."
            )
        unlike, columns = self._novelty.unlike(measured)
        if unlike.any():
            reader = self._schema.reader
            names = [reader.features[k].name for k in np.unique(reader.owners[columns])]
            warn(
                f"Bag {listing(new.names[unlike], 6)} is unlike any in training"
                f"{f', in {listing(names, 6)}' if names else ''}. Its answer may fall back toward "
                "the overall mean, and its interval may be too narrow. For the mean label of a "
                "kind of point, see subgroups()."
            )

    def _values(self, new: NewBags) -> tuple[Answers, Embedded, Array]:
        measured = self._embedder.measure(new.points)
        embedded = self._embedder.embed(measured)
        self._note_unusual(new, measured)
        question, gradients = Question.at(embedded, new.linear), self._gradients(embedded)
        answers = Answers.of(
            self._model.posterior, question, new.unidentified, self._schema.level + new.offset
        )
        own = self._embedder.sampling_variance(gradients, measured)
        return answers.with_noise(new.fingerprints, own), embedded, gradients

    def _influence(self, x: Array, bag: MeasuredBags) -> Answers:
        question = Question.at(self._embedder.moving(bag, x), np.zeros((len(x), len(self._kept))))
        answers = Answers.of(self._model.posterior, question, self._no_reach(len(x)))
        if self._model.settings["outer"] != "laplace":
            return answers
        warn(
            "With outer='laplace' f has no derivative, so influence has no finite standard error. "
            "Use outer='gaussian'."
        )
        return replace(answers, beside=Question((), self._no_reach(len(x)) + 1))

    def _no_reach(self, count: int) -> Array:
        """Return zeros for the unidentified components of ``count`` answers.

        One extra column marks answers that need a derivative which f does not have.
        """
        return np.zeros((count, self._schema.null_space.shape[1] + 1))

    def _title(self) -> str:
        reader = self._schema.reader
        names = [feature.name for feature in reader.features]
        features = in_words(names) if len(names) <= 8 else f"{len(names)} features"
        return (
            f"{self._schema.y} as a function of the distribution of {features} in each {reader.bag}"
        )
