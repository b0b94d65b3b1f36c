"""Builds the single-kernel term, a curve or a surface, of a fit to points."""

import numpy as np

from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._kernels.stationary import Stationary
from kernwise._terms import curve, surface

DEFAULT_NU = 2.5  # the Matérn smoothness of a fit with one kernel


def term_of(design: PointDesign, schema: Schema, rows: float) -> curve.Curve | surface.Surface:
    """Build the term, with length scales on the scaled inputs. Constant inputs are dropped."""
    widths = np.array([axis.frame[1] for axis in schema.axes])
    lengths = widths if design.length_scale is None else np.array(design.length_scale)
    kernel = Stationary(design.nu or DEFAULT_NU, (lengths / widths)[schema.varied])
    free, covariates = design.length_scale is None, sum(k > len(widths) for k in schema.kept)
    given = (design.nu,) if design.nu else ()
    if kernel.on_line:
        return curve.Curve(kernel, free, given or curve.SMOOTHNESSES, covariates)
    exact = design.noise_sd == 0
    usual = surface.smoothnesses(exact, rows / len(schema.varied))
    return surface.Surface(kernel, free, given or usual, covariates, exact)
