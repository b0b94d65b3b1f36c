"""From bags and their labels to a ``BagFit``, with its settings and warnings."""

from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np

from kernwise._bags import bag_errors
from kernwise._bags.bag_choice import Regression
from kernwise._bags.folds import Folds
from kernwise._design.bag_design import BagDesign
from kernwise._design.bag_preparation import BagSchema, PreparedBags, ReadBags
from kernwise._design.linear import LinearTerm, linear_terms
from kernwise._design.outcome import Outcome, suggested_family
from kernwise._design.preparation import prepare
from kernwise._fitting.confounding import confounding_notes
from kernwise._fitting.model import Model, shared_settings
from kernwise._fitting.pipeline import Fitted
from kernwise._io.bags import PointReader
from kernwise._io.rows import Block, Rows
from kernwise._kernels.embeddings import INNER, LandmarkMap, MeanMap
from kernwise._kernels.outer import Embedded, Outer
from kernwise._kernels.outer_sum import OuterSum
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.posterior import Posterior
from kernwise._results.bag_fit import BagFit
from kernwise._results.bag_sum import SumLearner
from kernwise._results.bag_sum_fit import BagSumFit
from kernwise._results.bag_sum_folds import SumFolds, dealt
from kernwise._results.specification import Specification
from kernwise._runtime.limits import require_memory
from kernwise._terms.embedder import Embedder
from kernwise._terms.embedding_sum import summands_of
from kernwise._terms.views import Views


def _kernel_settings(
    embedder: Embedder, kernel: Any, design: BagDesign, reader: PointReader, of_bags: int | None
) -> dict[str, Any]:
    """Return the settings of the joint embedding. For a sum, use its last view and last term.

    ``of_bags`` is the number of landmark bags, if the fit has any.
    """
    features, widths = embedder.views[-1].features, [own.width for own in reader.features]
    outer = kernel.summands[-1].outer if isinstance(kernel, OuterSum) else cast(Outer, kernel)
    if isinstance(features, MeanMap):
        inner, scale = "linear", features.scale
    else:
        inner, scale = design.inner or "gaussian", cast(LandmarkMap, features).kernel.length_scale
    scales = [float(part.mean()) for part in np.split(scale, np.cumsum(widths)[:-1])]
    maps = [view.features for view in embedder.views]
    ranks = [len(each.landmarks) for each in maps if isinstance(each, LandmarkMap)]
    return {
        "inner": inner,
        "inner_scale": scales,
        "outer": outer.name,
        "outer_scale": None if outer.name == "linear" else outer.scale,
        "shrink": embedder.shrinks,
        "terms": len(kernel.summands) if isinstance(kernel, OuterSum) else 1,
        "solver": "nystrom" if ranks or of_bags else "exact",
        "rank": max(ranks, default=None),
        "landmark_bags": of_bags,
        "nu": INNER.get(inner),
        "length_scale": scales,
    }


def _allowing_for_attenuation(
    posterior: Posterior, on_bags: Mixture, embedder: Embedder, terms: list[LinearTerm]
) -> tuple[Posterior, list[str]]:
    """Add the linear terms' squared attenuation bias to their variance, with a note.

    That is done where the bias is over half a standard error. ``on_bags`` is a fit on a kernel.
    """
    bias = bag_errors.attenuation(on_bags, embedder)
    variances = posterior.variance * posterior.mixture.average(lambda part: part.slope_forms)
    if not (biased := [term for term in terms if bias[term.place] > variances[term.place] / 4]):
        return posterior, []
    bias *= np.isin(np.arange(len(bias)), [term.place for term in biased])
    bias += 0 if posterior.linear_variance is None else posterior.linear_variance
    return replace(posterior, linear_variance=bias), [bag_errors.attenuation_note(biased)]


def _candidates(
    points: Rows, reader: PointReader, regression: Regression
) -> tuple[Views, list[Embedder], Regression, list[str]]:
    """Return the views, the embedders among them, the regression with its terms, and warnings."""
    design, count = regression.design, len(reader.bags)
    if design.solver == "exact":
        require_memory(6 * count**2, f"solver='exact' on {count:,} bags", "Use solver='nystrom'.")
    views = Views(points, design, [feature.width for feature in reader.features])
    if not design.summed:
        return views, views.candidates(), regression, []
    candidates, notes = views.of_sum()
    summands = summands_of(candidates[0], reader.owners, design.outer == "linear")
    return views, candidates, replace(regression, summands=summands), notes


def _regress(
    views: Views, candidates: list[Embedder], regression: Regression, labelled: Block
) -> tuple[Embedder, Fitted, list[Embedded], list[str]]:
    """Fit on the best candidate embedder.

    Return it, the fit, the embeddings among which a fold may choose, and any warnings.
    """
    embedded = [candidate.training for candidate in candidates]
    best, outer, _ = chosen = regression.choose(labelled, embedded)
    embedder, notes = views.refined(candidates[best])
    if embedder is not candidates[best]:
        outer = regression.refit_outer(chosen, embedder.training)
    fitted = regression.fit(labelled, embedder.training, outer)
    return embedder, fitted, embedded if len(embedded) > 1 else [embedder.training], notes


def fit_kernel(prepared: PreparedBags, design: BagDesign) -> BagFit:
    """Fit the mean of the labels by a kernel on the bags' embeddings."""
    schema, labelled, count = prepared.schema, prepared.labelled, len(prepared.labelled)
    design = design.for_rows(count)
    regression = Regression(design, schema.outcome, sum(place > 0 for place in schema.kept))
    views, candidates, regression, notes = _candidates(prepared.points, schema.reader, regression)
    embedder, fitted, embedded, more = _regress(views, candidates, regression, labelled)
    rows = replace(labelled, x=embedder.training)
    terms = linear_terms(schema.covariates, schema.kept, 1)
    cautions = confounding_notes(terms, fitted.confounded)
    posterior = fitted.posterior
    if terms and design.penalty is None:
        posterior, said = _allowing_for_attenuation(posterior, posterior.mixture, embedder, terms)
        cautions += said
    settings: dict[str, Any] = {"n": count, "points": int(prepared.points.n)}
    kernel, rank = posterior.smoother.system.kernel, posterior.mixture.solver.rank
    of_kernels = _kernel_settings(embedder, kernel, design, schema.reader, rank)
    settings |= of_kernels | shared_settings(fitted, design.penalty is not None)
    settings |= of_kernels | schema.outcome.settings
    if fitted.family.response is None and design.family == "auto" and not design.robust:
        notes = notes + suggested_family((rows.y + schema.level).round(9), schema.y)
    model = Model(
        posterior,
        rows,
        settings,
        (*prepared.notes, *notes, *more, *fitted.notes, *cautions),
        prepared.positions,
        prepared.length,
        fitted.family,
        about_coefficients=tuple(cautions),
        response=fitted.family.response,
        level=schema.level,
        copies=prepared.copies,
        separated=fitted.family.is_separated,
    )
    folds = Folds(rows, prepared.positions, regression, embedded, views.plain, views.summaries)
    return BagFit(schema, embedder, folds, model)


def _of_bags(model: Model, bags: ReadBags, of_kernels: dict[str, Any]) -> Model:
    """Restate a sum's model, whose rows were the usable bags, in terms of the user's table."""
    counts = {"n": len(bags.labels), "points": int(bags.points.n)}
    others = {key: value for key, value in model.settings.items() if key not in ("n", "kernel")}
    copies = model.copies
    return replace(
        model,
        settings=counts | others | of_kernels,
        positions=bags.positions[model.positions],
        length=bags.length,
        copies=None if copies is None else np.array([bags.positions[copies[0]], copies[1]]),
        tested_terms=None,  # the labels chose the features, so no test of them would hold
    )


def fit_in_sum(bags: ReadBags, design: BagDesign, asked: Specification) -> BagFit:
    """Fit any outcome by a sum in which the bags are a term."""
    without_bags, source = asked.for_x([], bags.labels, None, None)
    prepare(source, without_bags)  # which refuses bad labels before the points are embedded
    working = Regression(replace(design, noise="constant", noise_sd=None), Outcome(), 0)
    views, candidates, working, notes = _candidates(bags.points, bags.reader, working)
    embedded = tuple(own.training for own in candidates)
    learner = SumLearner(asked, bags.labels, working, views.plain)
    refined = cache(lambda best: views.refined(candidates[best]))
    learnt = learner.learnt(embedded, np.arange(len(bags.labels)), lambda k: refined(k)[0].training)
    assert learnt.features and learnt.mixture
    embedder, more = refined(learnt.candidate)
    rows, model = learnt.term.schema, learnt.term.model
    posterior, said = model.posterior, list[str]()
    if terms := linear_terms(rows.covariates, rows.kept, rows.first):
        posterior, said = _allowing_for_attenuation(posterior, learnt.mixture, embedder, terms)
    of_kernels = _kernel_settings(embedder, learnt.features.kernel, design, bags.reader, None)
    model = replace(
        _of_bags(model, bags, of_kernels),
        posterior=posterior,
        notes=(*bags.notes, *notes, *more, *model.notes, *said),
        about_coefficients=(*model.about_coefficients, *said),
    )
    schema = BagSchema(
        design.y, rows.level, bags.reader, outcome=rows.outcome, cluster=rows.cluster
    )
    folds = SumFolds(bags.positions, dealt(bags.positions, learnt), {}, learner, embedded)
    return BagSumFit(schema, embedder, folds, model, learnt.features, rows)
