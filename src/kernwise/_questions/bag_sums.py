"""Questions about bags that are a term of a sum: each is put to the sum, at the bags' features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernwise._bags.bag_term import BagTerm, with_features
from kernwise._design.bag_preparation import BagSchema
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.predictive import Predictions
from kernwise._io.frames import frame_table, is_table, names_in
from kernwise._io.table import Request, Table
from kernwise._kernels.outer import Embedded
from kernwise._kernels.questions import Evaluation
from kernwise._questions import new_bags
from kernwise._questions.new_bags import Bags
from kernwise._terms.bag_features import BagFeatures
from kernwise._terms.embedder import Embedder, MeasuredBags
from kernwise._types import Array

_STEP = 1e-4  # the share of a bag's mass that moves, in a central difference


@dataclass(frozen=True, eq=False)
class AskedBags:
    bags: Bags
    measured: MeasuredBags
    embedded: Embedded
    rows: Table  # the sum's columns, apart from the features
    owners: Array  # the bag of each of those rows


@dataclass(frozen=True, eq=False)
class BagAsker:
    schema: BagSchema
    embedder: Embedder
    features: BagFeatures
    term: BagTerm

    @cached_property
    def request(self) -> Request:
        """The sum's columns that a question may give."""
        own = self.term.schema
        shown = [name for name in own.shown if name not in own.embedding]
        labels = (*own.labelled, *own.asked)
        return Request((), tuple(shown), labels, literal=own.outcome.classes)

    def _asked_at(self, at: Any) -> Table:
        """Read ``at``, in which bare values are times."""
        schema, request = self.term.schema, self.request
        if not is_table(at) and schema.outcome.follow_up:
            at = {schema.y: at}
        if not (is_table(at) and (names := names_in(at))):
            raise KernwiseError(f"at takes a dict of columns. Give {listing(request.optional)}.")
        named = tuple(one_of("The column in at", name, request.optional) for name in names)
        return frame_table(at, replace(request, required=named, optional=()), broadcast=True)

    def read(
        self, bags: Any, at: Any = None, also: tuple[str | None, ...] = (), unnamed: bool = False
    ) -> AskedBags:
        """Read bags, with the numeric columns in ``also``. Each is asked at each row of ``at``."""
        names = dict.fromkeys([*self.request.optional, *filter(None, also)])
        request = replace(self.request, optional=tuple(names))
        new, rows = new_bags.with_columns(self.schema, bags, request, unnamed)
        del rows.columns[self.schema.reader.bag]
        owners = np.arange(len(new.names))
        if at is not None:
            given = self._asked_at(at)
            owners, each = np.divmod(np.arange(len(owners) * len(given)), len(given))
            columns = rows.take(owners).columns | given.take(each).columns
            rows = Table(columns, rows.zones | given.zones)
        measured = self.embedder.measure(new.points)
        return AskedBags(new, measured, self.embedder.embed(measured), rows, owners)

    def _table(self, rows: Table, features: Array) -> Table:
        return with_features(rows, self.term.schema.embedding, features)

    def _error_roots(self, asked: AskedBags) -> Array:
        """Return roots of the covariance of the parts' own errors: (bags, parts, parts).

        Those are a bag's sampling error, and what its features miss of the kernel.
        """
        embedder, parts, sizes = self.embedder, self.term.parts, asked.measured.sizes
        gradients = [self.features.expansion(p.slopes).gradients(asked.embedded) for p in parts]
        spreads = np.sqrt([embedder.sampling_variance(g, asked.measured) for g in gradients]).T
        directions = np.stack([embedder.pooled_variance(g, sizes)[1] for g in gradients], axis=1)
        pooled = directions @ embedder.within @ directions.mT + 1e-150 * np.eye(len(parts))
        scales = spreads / np.sqrt(pooled.diagonal(0, 1, 2).clip(1e-150))
        missed = self.features.missed(asked.embedded)[:, None, None]
        covariance = pooled * scales[:, :, None] * scales[:, None]
        values, vectors = np.linalg.eigh(covariance + missed * np.diag([p.variance for p in parts]))
        return vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT

    def _with_own_errors(
        self, asked: AskedBags, roots: Array, answers: Answers, rows: Array
    ) -> Answers:
        """Add the bags' own errors to answers at some of the asked ``rows``.

        An answer's weight on a part's constant is its rate of change in that predictor.
        """
        owners = asked.owners[rows]
        solver: Any = self.term.model.posterior.mixture.solver
        constants = [part.constant for part in self.term.parts]
        rates = solver.basis.rows_of(answers.question)[:, constants].toarray()
        weights = np.einsum("ak,akj->ja", rates, roots[owners])
        labels = asked.bags.fingerprints[owners]
        own = (Evaluation(labels + k, (), each) for k, each in enumerate(weights))
        beside = replace(answers.beside, evaluations=(*answers.beside.evaluations, *own))
        return replace(answers, beside=beside)

    def _captioned(self, found: Estimates, first: dict[str, Array], **changes: Any) -> Estimates:
        hidden = self.term.schema.embedding
        inputs = first | {k: own for k, own in found._caption.inputs.items() if k not in hidden}
        caption = replace(found._caption, inputs=inputs, among_data=None, **changes)
        return found._changed(caption=caption)

    def _put(
        self, question: Callable[[Table], Estimates], asked: AskedBags, repeats: int, roots: Array
    ) -> Estimates:
        found = question(self._table(asked.rows, self.features(asked.embedded)[asked.owners]))
        count = len(asked.owners)
        rows = np.tile(np.arange(count).repeat(len(found) // (count * repeats)), repeats)
        found = found._changed(answers=self._with_own_errors(asked, roots, found._answers, rows))
        names = asked.bags.names[asked.owners[rows]]
        return self._captioned(found, {self.schema.reader.bag: names})

    def ask(
        self, question: Callable[[Table], Estimates], asked: AskedBags, repeats: int = 1
    ) -> Estimates:
        """Put a question to the sum, which may answer for each level, or ``repeats`` times over."""
        return self._put(question, asked, repeats, self._error_roots(asked))

    def predict(self, prediction: Callable[[Table], Estimates], asked: AskedBags) -> Estimates:
        """Ask for new labels. A fitted dispersion already holds a usual bag's sampling error."""
        model, roots = self.term.model, self._error_roots(asked)
        if model.has_dispersion:
            counted = asked.measured.sizes * np.mean(1 / self.embedder.sizes)
            roots = roots * np.sqrt((1 - counted).clip(0))[:, None, None]
        found = self._put(prediction, asked, 1, roots)
        if not isinstance(found, Predictions):
            return found
        further = partial(self._with_own_errors, asked, roots)
        return found.with_errors(further, np.linalg.norm(roots[asked.owners, 0], axis=1))

    def influence(
        self, value: Callable[[Table], Estimates], bag: AskedBags, x: Array, shown: dict[str, Array]
    ) -> Estimates:
        """Return the rate at which ``value`` changes as the bag's mass moves to each point of x."""
        steps = _STEP * self.features(self.embedder.moving(bag.measured, x))
        rows, centre = bag.rows.take(np.zeros(len(x), np.intp)), self.features(bag.embedded)
        above, below = (value(self._table(rows, centre + side * steps)) for side in (1, -1))
        rates = Estimates(((above - below) / (2 * _STEP))._tangent, above._caption)
        shown = {name: own.repeat(len(rates) // len(x)) for name, own in shown.items()}
        title = f"influence on {above._caption.title}"
        return self._captioned(rates, shown, title=title, signed=True)
