"""The public interface changes only on purpose. Then run this file for a new snapshot."""

import contextlib
import doctest
import inspect
import io
import json
import tempfile
from pathlib import Path

import pytest
from samples import bags, long, sine

import kernwise as kw
from kernwise._cli.main import app, main

ROOT, SNAPSHOT = Path(__file__).parent.parent, Path(__file__).with_name("interface.json")
ESTIMATORS = "KernelRegressor", "BagRegressor", "KernelClassifier", "BagClassifier"


def signature(function):
    found = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()
    ]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main([*map(str, arguments), "--json"])
    return json.loads(out.getvalue())


def interface():
    fit, found = kw.fit(sine(), "y", "x"), {"exported": kw.__all__}
    bag_fit = kw.fit_bags(long(*bags()), "y", ["a", "b"], "bag")
    for name in ("fit", "fit_bags", "load", "smooth", *ESTIMATORS):
        found[name] = signature(getattr(kw, name))
    for result in (fit, bag_fit, fit.value(0.5), fit.argmax()):
        members = {name: getattr(result, name) for name in dir(result) if name[0] != "_"}
        found[type(result).__name__] = {
            name: signature(m) if callable(m) else "" for name, m in members.items()
        }
    found["settings"] = {"points": sorted(fit.settings), "bags": sorted(bag_fit.settings)}
    for command in ("demo", "fit", "ask"):
        arguments = app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        )
        names = (name for argument in arguments for name in argument.names)
        found[f"kernwise {command}"] = sorted({name for name in names if name.startswith("--")})
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        fitted = printed(
            "fit",
            ROOT / "src/kernwise/_cli/tables/noon_temperature.csv",
            "--y",
            "celsius",
            "--x",
            "date",
            "--save",
            model,
        )
        value, top = printed("ask", model, "value"), printed("ask", model, "argmax")
    found["json"] = {
        "fit": [*fitted],
        "ask": [*value],
        "row": [*value["rows"][0]],
        "optimum": [*top],
        "its value": [*top["value"]],
    }
    return found


def test_the_interface_is_the_snapshot():
    assert interface() == json.loads(SNAPSHOT.read_text())


@pytest.mark.parametrize(
    "name", ["fit", "fit_bags", "load", "Fit", "Estimates", "smooth", *ESTIMATORS]
)
def test_docstring_examples(name):
    examples = doctest.DocTestParser().get_doctest(getattr(kw, name).__doc__, {}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert (failed, tried > 0) == (0, True)


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(interface(), indent=1) + "\n")
