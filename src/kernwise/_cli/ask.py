"""``kernwise ask``."""

from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

import kernwise
from kernwise._cli.answers import show
from kernwise._cli.arguments import ReadFlags, Signed, assignments, limits, number_or_word
from kernwise._errors import KernwiseError, collected_warnings, listing, one_of, warn
from kernwise._io.sources import ReadAs
from kernwise._present.columns import Columns

Kind = Literal[
    "value",
    "prediction",
    "slope",
    "derivative",
    "integral",
    "average",
    "average-slope",
    "coefficients",
    "argmax",
    "argmin",
    "influence",
    "term",
    "terms",
    "difference",
    "jump",
    "crossing",
    "check",
    "relevance",
    "held-out",
    "quantile",
    "cdf",
    "suggest",
    "inverse",
]

_SEARCHES = ("argmax", "argmin", "crossing")
_DECISIONS = ("suggest", "inverse")
_TABLES = ("terms", "check", "relevance", "held-out")
_GRID = 25  # points
_PLACES = {"at", "at_file"}
_GRIDDED = _PLACES | {"along"}
_OPTIMA = {"over", "wrt", "of", "method", "along", "at", "subject_to"}
_POINT_FLAGS = {
    "value": _GRIDDED,
    "prediction": _GRIDDED,
    "slope": _GRIDDED | {"wrt"},
    "derivative": _GRIDDED | {"order"},
    "difference": _GRIDDED | {"between"},
    "jump": _PLACES,
    "term": _PLACES | {"name"},
    "quantile": _GRIDDED | {"p"},
    "cdf": _PLACES,
    "terms": set(),
    "relevance": {"over", "pairs"},
    "held-out": set(),
    "check": set(),
    "crossing": {"height", "over", "of", "along", "at", "between"},
    "integral": {"over"},
    "average": _PLACES | {"over"},
    "average-slope": _PLACES | {"over", "wrt"},
    "coefficients": set(),
    "argmax": _OPTIMA,
    "argmin": _OPTIMA,
    "suggest": {"n", "goal", "over", "at", "subject_to"},
    "inverse": {"readings", "at_file", "replicates", "along", "at"},
}
_PASSED_ON = {"wrt", "of", "method", "scale", "part", "n", "goal", "replicates"}
_BAG_FLAGS = {
    "value": {"bag_file", "at_file", "at", "part"},
    "prediction": {"bag_file", "at_file"},
    "quantile": {"bag_file", "at_file", "p"},
    "cdf": {"bag_file", "at_file"},
    "influence": _PLACES | {"bag_file"},
    "relevance": set(),
    "held-out": set(),
    "check": set(),
    "coefficients": set(),
}


def ask(
    model: str,
    question: Kind,
    /,
    *,
    at: Signed = None,
    at_file: str | None = None,
    over: Signed = None,
    wrt: str | None = None,
    order: list[str] | None = None,
    of: str | None = None,
    method: str | None = None,
    along: list[str] | None = None,
    between: Signed = None,
    name: str | None = None,
    scale: str | None = None,
    part: str | None = None,
    height: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    p: str | None = None,
    subject_to: list[str] | None = None,
    n: int | None = None,
    goal: str | None = None,
    readings: Signed = None,
    replicates: int | None = None,
    bag_file: str | None = None,
    pairs: Annotated[bool | None, Parameter(negative="")] = None,
    level: float = 0.95,
    band: bool = False,
    json: bool = False,
    csv: bool = False,
    reading: ReadFlags | None = None,
) -> None:
    """Ask a saved model a question.

    Examples:

        kernwise ask crash.kw value --at times=10,20,30
        kernwise ask crash.kw integral --over times=15:25 --json
        kernwise ask growth.kw argmax --of slope --over age=8:16
        kernwise ask trial.kw difference --between arm=new,old --along week --band
        kernwise ask yield.kw argmax --subject-to impurity.kw=:2
        kernwise ask yield.kw suggest --n 4 --csv
        kernwise ask assay.kw inverse --readings 0.41,0.87 --replicates 3
        kernwise ask days.kw prediction --bag-file new_hours.csv --csv

    Parameters
    ----------
    model
        A file written by kernwise fit --save.
    question
        What to ask.
    at
        COL=V,V,... Repeat the flag for each column. Without it, values and slopes come on a grid.
    at_file
        A table of places to ask at.
    over
        COL=LOW:HIGH: the box of an integral, average, optimum, relevance or suggestion. Repeat
        for each column.
    wrt
        The input along which a slope is taken.
    order
        COL=K: a derivative's order along one input.
    of
        value or slope: what argmax and argmin optimise, or what crosses.
    method
        set or wald, for argmax and argmin.
    along
        An input to search, or to spread a grid along. The others are averaged over the data.
    between
        COL=A,B: a difference is the value at A less that at B.
    name
        Of a term.
    scale
        response or link, under a family.
    part
        mean, spread, zeros or positive, after a fit with --spread or --zeros.
    height
        Of a crossing.
    p
        For quantile: a chance, or several with commas between.
    subject_to
        MODEL=LOW:HIGH: limits on another saved model's value, for argmax, argmin and suggest. Leave
        one side empty to leave it open. Repeat for several.
    n
        For suggest: how many runs.
    goal
        For suggest: max, min or learn.
    readings
        For inverse: values of y, with commas between. Or give --at-file a table with y's column.
    replicates
        For inverse: how many measurements each reading is the mean of.
    bag_file
        A long table of bags to ask about. For influence, one bag.
    pairs
        For relevance: a row for each pair of inputs.
    level
        The coverage, between 0 and 1.
    band
        Make the intervals hold for all rows at once.
    json
        Print JSON.
    csv
        Print CSV.
    """
    given: dict[str, Any] = {"at": at, "at_file": at_file, "over": over, "wrt": wrt, "order": order}
    given |= {
        "of": of,
        "method": method,
        "bag_file": bag_file,
        "part": part,
        "pairs": pairs,
        "p": p,
    }
    given |= {"along": along, "between": between, "name": name, "scale": scale, "height": height}
    given |= {"subject_to": subject_to, "n": n, "goal": goal}
    given |= {"readings": readings, "replicates": replicates}
    flags: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if json and csv:
        raise KernwiseError("--json and --csv exclude each other. Choose one.")
    fit = kernwise.load(model)
    bags = isinstance(fit, kernwise.BagFit)
    _check_flags(question, flags, _BAG_FLAGS if bags else _POINT_FLAGS, band)
    for note in fit._model.notes:
        warn(note)
    flags["reading"] = reading = reading or ReadFlags()
    for key in flags.keys() & {"at_file", "bag_file"}:
        flags[key] = ReadAs(flags[key], reading.options())
    with collected_warnings() as said:
        answer = (
            _ask_bags(fit, question, flags) if bags else _ask_points(fit, question, flags, level)
        )
    fresh = [note for note in said if note not in fit._model.notes]
    for note in fresh:
        warn(note)
    if isinstance(answer, kernwise.Estimates):
        answer = answer.interval(level, simultaneous=band)
    if question == "held-out":
        answer = Columns(row=np.arange(len(answer)), held_out=answer)
    show(answer, [*fit._model.notes, *fresh], json, csv)


def _check_flags(
    question: str, flags: dict[str, Any], allowed: dict[str, set[str]], band: bool
) -> None:
    if question not in allowed:
        raise KernwiseError(
            f"This kind of model cannot answer {question!r}. Ask one of {listing(allowed)}."
        )
    scaled = (
        set()
        if question in ("term", "coefficients", "quantile", "cdf", *_TABLES, *_DECISIONS)
        else {"scale"}
    )
    scaled |= {"part"} if scaled and allowed is _POINT_FLAGS and question != "prediction" else set()
    for key in sorted(flags.keys() - allowed[question] - scaled) + (
        ["band"] if band and question in (*_SEARCHES, *_TABLES, *_DECISIONS) else []
    ):
        raise KernwiseError(
            f"--{key.replace('_', '-')} does not apply to {question}. Leave it out."
        )
    if len(flags.keys() & ({"over"} | _PLACES)) > 1 and question not in _SEARCHES + _DECISIONS:
        raise KernwiseError("--at, --at-file and --over each say where to ask. Give one of them.")


def _needed(value: Any, question: str, flag: str) -> Any:
    if not value:
        raise KernwiseError(f"{question} needs to know more. Add {flag}.")
    return value


def _places(
    flags: dict[str, Any], inputs: list[str], others: list[str], labels: set[str], flag: str = "at"
) -> Any:
    given = assignments(
        f"--{flag}", flags.get(flag, ()), inputs + others, inputs[0] if len(inputs) == 1 else None
    )
    known = {name.casefold() for name in inputs + others}
    for name in given:
        if name.strip().casefold() not in known:
            one_of(f"--{flag} column", name, inputs + others)
    return flags.get(f"{flag}_file") or {
        name: text.split(",") if name in labels else flags["reading"].listed(name, text)
        for name, text in given.items()
    }


def _with_grid(fit: Any, at: Any, along: list[str] | None) -> Any:
    """``--along`` spreads some inputs, at the single values of ``--at``."""
    if along is None:
        return at
    if not isinstance(at, dict) or any(len(values) > 1 for values in at.values()):
        raise KernwiseError("--along makes the rows, so beside it give --at one value a column.")
    return at | fit.grid(_GRID, along)


def _limit(text: str, reading: ReadFlags) -> tuple[Any, Any, Any]:
    model, _, bounds = text.rpartition("=")
    if not model or bounds.count(":") != 1:
        raise KernwiseError(
            f"--subject-to needs MODEL=LOW:HIGH, and got {text!r}. Write it as impurity.kw=:2."
        )
    low, high = (
        number_or_word(str(reading.typed(model, [own])[0])) if own else None
        for own in bounds.split(":")
    )
    return kernwise.load(model), low, high


def _ask_points(fit: Any, question: str, flags: dict[str, Any], level: float) -> Any:
    schema, inputs, labels = (
        fit._schema,
        fit._schema.inputs,
        {*fit._schema.labelled, *fit._schema.combined_parts, *fit._schema.asked},
    )
    only = inputs[0] if len(inputs) == 1 else None
    beside = (
        schema.y if question == "cdf" else None,
        schema.outcome.std_error,
        schema.weights,
        schema.window and schema.window.end,
    )
    others = [name for name in (*schema.shown, *beside) if name and name not in inputs]
    at, along = _places(flags, inputs, others, labels), flags.get("along")
    along = along and [
        n for text in along for n in ([text] if text in schema.shown else text.split(","))
    ]
    box = {
        name: tuple(flags["reading"].typed(name, list(limits(text))))
        for name, text in assignments("--over", flags.get("over", ()), schema.names, only).items()
    }
    named = {key: flags[key] for key in flags.keys() & _PASSED_ON}
    if "subject_to" in flags:
        named["subject_to"] = [_limit(text, flags["reading"]) for text in flags["subject_to"]]
    if question == "suggest":  # whose --at holds an input, or lists the levels of a text column
        return fit.suggest(within=box | at or None, **named)
    if question == "inverse":
        if "readings" in flags and "at_file" in flags:
            raise KernwiseError(
                "--readings and --at-file each give the readings. Give one of them."
            )
        typed = [
            own
            for text in flags.get("readings", ())
            for own in flags["reading"].listed(schema.y, text)
        ]
        readings = _needed(typed or flags.pop("at_file", None), question, "--readings or --at-file")
        at = _places(flags, inputs, others, labels) or None
        return fit.inverse(readings, along=along, at=at, level=level, **named)
    if question == "derivative":
        orders = assignments(
            "--order", _needed(flags.get("order"), question, "--order COLUMN=K"), schema.names, only
        )
        named["order"] = {name: number_or_word(text) for name, text in orders.items()}
    if question == "slope" and along and len(along) == 1:
        named.setdefault("wrt", along[0])
    if question == "crossing":
        _needed("height" in flags, question, "--height NUMBER")
        named["height"] = flags["height"]
    if question == "difference" or "between" in flags:
        between = _places(flags, inputs, others, labels, "between")
        named["between"] = _needed(between, question, "--between COLUMN=A,B")
    if question == "quantile":
        named["p"] = _chances(flags)
    if question == "term":
        named["name"] = _needed(flags.get("name"), question, "--name TERM")
    if question in _SEARCHES:
        named |= {"within": box or None, "level": level, "along": along, "at": at or None}
    elif question == "integral":
        named["over"] = _needed(box, question, "--over COLUMN=LOW:HIGH")
    elif question.startswith("average"):
        named["over"] = box or at or None
    elif question in ("difference", "jump", "term", "quantile"):
        named["at"] = _with_grid(fit, at, along) or None
    elif question == "cdf":
        named["rows"] = _needed(at, question, "--at or --at-file")
    elif question == "relevance":
        named |= {"over": box or None, "pairs": "pairs" in flags}
    elif question not in ("coefficients", *_TABLES):
        named["at"] = _with_grid(fit, at, along) or fit.grid(_GRID)
    return getattr(fit, question.replace("-", "_"))(**named)


def _chances(flags: dict[str, Any]) -> list[Any]:
    return [*map(number_or_word, _needed(flags.get("p"), "quantile", "--p CHANCE").split(","))]


def _ask_bags(fit: Any, question: str, flags: dict[str, Any]) -> Any:
    if question in ("coefficients", *_TABLES):
        return getattr(fit, question.replace("-", "_"))()
    scale = flags.get("scale", "response")
    if question != "influence":
        bags = _needed(flags.get("bag_file") or flags.get("at_file"), question, "--bag-file FILE")
        if question == "quantile":
            return fit.quantile(_chances(flags), bags)
        named = {key: flags[key] for key in flags.keys() & _PASSED_ON}
        if "at" in flags:
            columns, labels = fit._askable()
            named["at"] = _places(flags, columns, [], labels)
        return getattr(fit, question)(bags, **named)
    points = _places(
        flags,
        [feature.name for feature in fit._schema.reader.features],
        [],
        set(fit._schema.categories),
    )
    return fit.influence(
        _needed(points, question, "--at or --at-file"),
        _needed(flags.get("bag_file"), question, "--bag-file FILE"),
        scale=scale,
    )
