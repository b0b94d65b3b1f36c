"""From the user's options to a family."""

from dataclasses import replace
from typing import Any, TypeVar

from kernwise._design import options
from kernwise._design.design import Design
from kernwise._design.outcome import Outcome
from kernwise._errors import KernwiseError, listing, one_of
from kernwise._families.beta import Beta
from kernwise._families.binomial import Binomial
from kernwise._families.changing_spread import ChangingSpread
from kernwise._families.distribution import Distribution
from kernwise._families.family import Family
from kernwise._families.gamma import Gamma
from kernwise._families.least_squares import LeastSquares
from kernwise._families.likelihood import Likelihood
from kernwise._families.links import LINKS
from kernwise._families.loss import Loss
from kernwise._families.negative_binomial import NegativeBinomial
from kernwise._families.noise_model import NoiseModel
from kernwise._families.normal import Normal
from kernwise._families.pinball import Pinball
from kernwise._families.poisson import Poisson
from kernwise._families.response import Response
from kernwise._families.robust import Robust
from kernwise._families.windowed import LOSSES, custom
from kernwise._io.frames import label

_EACH: tuple[Any, ...] = Normal, Binomial, Poisson, NegativeBinomial, Gamma, Beta
DISTRIBUTIONS: dict[str, type[Distribution]] = {kind.name: kind for kind in _EACH}

AnyDesign = TypeVar("AnyDesign", bound=Design)


def loss_of(design: Design) -> Loss | None:
    """None for the squared loss."""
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
    """The last ``covariates`` linear terms are the user's. Bags may be noisier ``by_size``."""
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
    """With the options that describe y. A y of labels is found to be binomial when it is read."""
    columns = {"trials": trials, "exposure": exposure, "offset": offset}
    outcome = Outcome(
        **{role: options.name(role, column) for role, column in columns.items()},
        event=None if event is None else label(event),
        levels=(),
    )
    family = one_of("family", family, ("auto", *DISTRIBUTIONS))
    link = None if link is None or options.is_auto(link) else one_of("link", link, LINKS)
    if family == "auto" and (outcome.size or outcome.event or link not in (None, *Normal.links)):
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
    design = replace(
        design, family=family, link=link, outcome=outcome, support=None if plain else kind()
    )
    loss_of(design)
    if family != "auto":
        response_of(design, outcome)  # which refuses what does not go together, before any reading
    return design


def response_of(design: Design, outcome: Outcome) -> Response | None:
    """None for least squares, a robust loss or a quantile."""
    family: Any = Binomial() if outcome.levels else design.support
    if family is None:
        return None
    if design.spread:
        raise KernwiseError(
            "spread goes with the Gaussian family and the identity link, and this fit is "
            f"{family.name} with the {design.link or family.links[0]} link. Leave spread out."
        )
    if design.link and design.link not in family.links:
        raise KernwiseError(
            f"link={design.link!r} does not suit the {family.name} family. Use one of "
            f"{listing(family.links)}, or another family."
        )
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
    return Response(family, LINKS[design.link or family.links[0]])
