"""``kernwise compare``."""

import kernwise
from kernwise._cli.answers import show
from kernwise._errors import KernwiseError


def compare(*models: str, json: bool = False, csv: bool = False) -> None:
    """Score saved models of the same rows by leave-one-out, best first.

    Examples:

        kernwise compare poisson.kw negative-binomial.kw

    Parameters
    ----------
    models
        Files written by kernwise fit --save.
    json
        Print JSON.
    csv
        Print CSV.
    """
    if len(set(models)) < 2:
        raise KernwiseError("compare needs two or more model files. Name them all.")
    if json and csv:
        raise KernwiseError("--json and --csv exclude each other. Choose one.")
    show(kernwise.compare({path: kernwise.load(path) for path in models}), [], json, csv)
