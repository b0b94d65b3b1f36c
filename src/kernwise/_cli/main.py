"""The ``kernwise`` command. Results go to standard output, and all else to standard error."""

import os
import re
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import kernwise
from kernwise._cli.ask import ask
from kernwise._cli.compare import compare
from kernwise._cli.demo import demo
from kernwise._cli.fit import fit
from kernwise._errors import KernwiseError, KernwiseWarning
from kernwise._present.tables import printable

_ADVICE = re.compile(
    r"\b(?:[Uu]se|[Tt]ry|with|consider|or) "
    r"(skip_rows|na_values|decimal|loss|noise|warp|solver|nu|quantile|tune|family)"
    r"='?([\w-]+(?:\.\d+)?|\.)"
)

app = App(
    name="kernwise",
    version=kernwise.__version__,
    help_format="markdown",
    default_parameter=Parameter(negative=()),
    help="""Kernel regression that answers questions, with intervals that hold.

Examples:

    kernwise demo
    kernwise fit crash.csv --y accel --x times --save crash.kw --report crash.html
    kernwise ask crash.kw slope --at times=17,30
""",
)
for command in (demo, fit, ask, compare):
    app.command(command)


def _say(kind: str, message: object) -> None:
    """Messages name the library's options, so add how they are typed here."""
    text = printable(str(message))
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in _ADVICE.findall(text)]
    typed = f" (As flags: {', '.join(dict.fromkeys(flags))}.)" if flags else ""
    print(f"{kind}: {text}{typed}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", KernwiseWarning)
        warnings.showwarning = lambda message, *_: _say("warning", message)
        try:
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
        except CycloptsError as error:
            error.verbose = False
            _say("error", f"{' '.join(str(error).split())} See --help.")
            return 2
        except KernwiseError as error:
            _say("error", error)
            return 2
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:  # the reader, such as head, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
