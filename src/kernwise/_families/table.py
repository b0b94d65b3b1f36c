"""From the user's options to a family."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from kernwise._design import options
from kernwise._design.design import LABELLED, LAWS, Design
from kernwise._design.outcome import Events, Outcome
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._families.beta import Beta
from kernwise._families.binomial import Binomial
from kernwise._families.changing_spread import ChangingSpread
from kernwise._families.distribution import Distribution
from kernwise._families.family import Family
from kernwise._families.gamma import Gamma
from kernwise._families.joint import Joint
from kernwise._families.laws.amounts import Amounts, Censored, Dispersed, Hurdle
from kernwise._families.laws.box_cox import BoxCox
from kernwise._families.laws.hazards import Hazards
from kernwise._families.laws.law import Law
from kernwise._families.laws.levels import Multinomial, Ordered
from kernwise._families.least_squares import LeastSquares
from kernwise._families.likelihood import Likelihood
from kernwise._families.links import LINKS, Link
from kernwise._families.loss import Loss
from kernwise._families.negative_binomial import NegativeBinomial
from kernwise._families.noise_model import NoiseModel
from kernwise._families.normal import Normal
from kernwise._families.pinball import Pinball
from kernwise._families.poisson import Poisson
from kernwise._families.response import Response
from kernwise._families.robust import Robust
from kernwise._families.tweedie import Tweedie
from kernwise._families.windowed import LOSSES, custom
from kernwise._io.frames import label

_EACH: tuple[Any, ...] = Normal, Binomial, Poisson, NegativeBinomial, Gamma, Beta, Tweedie
DISTRIBUTIONS: dict[str, type[Distribution]] = {kind.name: kind for kind in _EACH}

AnyDesign = TypeVar("AnyDesign", bound=Design)


def loss_of(design: Design) -> Loss | None:
    """Return the robust or quantile loss that the options ask for, or None for the squared loss."""
    loss = design.loss
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        chosen: Loss | None = custom(*loss)
    else:
        chosen = LOSSES.get(
            one_of("loss", loss, ("squared", *LOSSES), "a pair of functions (V, dV)")
        )
    if design.quantile is None:
        return chosen
    if chosen:
        raise KernwiseError(
            "quantile has its own loss, which already resists outliers. Leave loss out."
        )
    return Pinball(design.quantile)


def family_of(design: Design, outcome: Outcome, covariates: int, by_size: bool = False) -> Family:
    """Return the family that fits this design.

    The last ``covariates`` linear terms are the user's. With ``by_size``, small bags may be
    noisier.
    """
    if law := law_of(design):
        if law.predictors == 1 and outcome.follow_up:  # one hazard has a Poisson likelihood
            counts = replace(design, support=Poisson(), noise="known", noise_sd=1.0)
            return Likelihood(counts, Response(Poisson(), LINKS["log"]))
        return Joint(replace(design, support=design.support or Normal()), law)
    if response := response_of(design, outcome):
        free = response.distribution.name == "gaussian" and design.noise == "auto"
        errors = NoiseModel(design, covariates, estimated=True, reweighs=False) if free else None
        return Likelihood(design, response, noise_model=errors)
    if design.spread:
        return ChangingSpread(design)
    noise, loss = NoiseModel.of(design, covariates, by_size), loss_of(design)
    return Robust(design, noise, loss=loss) if loss else LeastSquares(design, noise)


def with_family(
    design: AnyDesign, family: Any, link: Any, event: Any, trials: Any, exposure: Any, offset: Any
) -> AnyDesign:
    """Return the design with the options that describe y, checked against each other.

    A y of labels is only found to be binomial later, when it is read.
    """
    outcome = replace(
        design.outcome,
        trials=options.name("trials", trials),
        exposure=options.name("exposure", exposure),
        offset=options.name("offset", offset),
        event=None if event is None else label(event),
        levels=(),
    )
    family = one_of("family", family, ("auto", *DISTRIBUTIONS, *LAWS))
    if family == "auto" and (outcome.follow_up or outcome.classes):
        family = "survival" if outcome.follow_up else "ordered"
    if (family == "survival") != bool(outcome.follow_up):
        raise KernwiseError(
            "A survival fit needs status, and status goes with no other family. Give status alone."
        )
    if outcome.classes and family not in LABELLED:
        raise KernwiseError(
            "levels goes with family='ordered' or 'multinomial'. Use one, or leave levels out."
        )
    link = None if link is None or options.is_auto(link) else one_of("link", link, LINKS)
    if (
        family == "auto"
        and not outcome.hurdle
        and (outcome.size or outcome.event or link not in (None, *Normal.links))
    ):
        family = "poisson" if outcome.exposure else "binomial"
    if outcome.trials and family != "binomial":
        raise KernwiseError(
            "trials counts the attempts behind a binomial y. Use family='binomial' and no "
            "exposure, or leave trials out."
        )
    if outcome.exposure and family in ("binomial", "beta"):
        raise KernwiseError(
            f"A {family} mean is at most one, so it cannot grow with an exposure. Give the log of "
            "the exposure as offset, with link='cloglog'."
        )
    plain = family in ("auto", "gaussian") and link in (None, "identity") and not outcome.size
    kind: Any = DISTRIBUTIONS.get(family, Normal)
    kind = BoxCox if family == "box-cox" else partial(Events, family) if family in LAWS else kind
    design = replace(
        design, family=family, link=link, outcome=outcome, support=None if plain else kind()
    )
    if outcome.std_error and not (
        plain and design.noise == "auto" and not (design.robust or design.weights or design.spread)
    ):
        raise KernwiseError(
            "std_error gives each row's noise, for least squares. Leave out family, link, noise, "
            "weights, spread, loss and quantile."
        )
    law_of(design)
    loss_of(design)
    if family != "auto":
        response_of(design, outcome)  # refuses conflicting options before any data are read
    return design


def response_of(design: Design, outcome: Outcome) -> Response | None:
    """Return y's distribution and link, or None for least squares, a loss, a quantile or a law."""
    family: Any = Binomial() if outcome.levels else design.support
    if outcome.levels and (design.spread or outcome.hurdle or outcome.censoring):
        raise KernwiseError("A y of two labels has no spread, zeros or limits. Leave those out.")
    if family is None or design.by_law:
        return None
    link = _link(design, family.name, family.links)
    if design.robust:
        option = "quantile" if design.quantile else "loss"
        raise KernwiseError(
            f"A robust loss or a quantile goes with the Gaussian family, and this fit is "
            f"{family.name}. Leave {option} out, or use family='gaussian'."
        )
    known = design.noise == "known" and family.fixed and design.noise_sd == 1
    if design.noise not in ("auto", "ar1", "constant") and not known:
        also = ", or 1 to forbid overdispersion" if family.fixed else ""
        given = design.noise if design.noise_sd is None else design.noise_sd
        raise KernwiseError(
            f"noise={given!r} is for plain least squares. The {family.name} family with the "
            f"{design.link or family.links[0]} link estimates its own dispersion. Use 'auto' or "
            f"'ar1'{also}, or give weights."
        )
    return Response(family, link)


def _link(design: Design, name: str, links: tuple[str, ...]) -> Link:
    if design.link and design.link not in links:
        raise KernwiseError(
            f"link={design.link!r} does not suit the {name} family. Use one of {listing(links)}, "
            "or another family."
        )
    return LINKS[design.link or links[0]]


def _amounts(design: Design) -> Amounts:
    family: Any = design.support or Normal()
    outcome, name = design.outcome, family.name
    if name == "box-cox":
        _link(design, name, ("log",))
        return BoxCox()
    if design.spread and family.fixed:
        other = "negative-binomial" if name == "poisson" else "beta"
        raise KernwiseError(
            f"The {name} family's mean sets its spread. Leave spread out, or use family={other!r}."
        )
    if outcome.hurdle and name not in ("poisson", "negative-binomial", "gamma", "beta"):
        raise KernwiseError(
            f"zeros goes with counts or positive amounts, and this fit is {name}. Use "
            "family='poisson', "
            "'negative-binomial', 'gamma' or 'beta'."
        )
    if outcome.censoring and name not in ("gaussian", "gamma", "beta"):
        raise KernwiseError(
            f"Values beyond a limit go with a continuous family, and this fit is {name}. Use "
            "family='gaussian', 'gamma', 'beta' or 'box-cox'. For counts with a top code, use "
            "'ordered'."
        )
    return Dispersed(Response(family, _link(design, name, family.links)))


def law_of(design: Design) -> Law | None:
    """Return the design's law, not yet initialised on rows, or None if it needs none."""
    outcome = design.outcome
    if not design.by_law:
        return None
    if outcome.follow_up:
        _link(design, "survival", ("log",))
        return Hazards(outcome.follow_up)
    if design.family == "ordered":
        return Ordered(outcome.classes, _link(design, "ordered", Binomial.links[:3]))
    if design.family == "multinomial":
        _link(design, "multinomial", ("logit",))
        return Multinomial(outcome.classes)
    law = _amounts(design)
    return Hurdle(law) if outcome.hurdle else Censored(law) if outcome.censoring else law
