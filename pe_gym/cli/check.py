"""``pe-gym check``."""

from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from pe_gym.cli import options
from pe_gym.cli.failures import CHECK_FAILED
from pe_gym.cli.reports import print_json
from pe_gym.coursework.checking import DEFAULT_TIMEOUT, check_loaded
from pe_gym.coursework.signatures import EVALUATION, KINDS
from pe_gym.files.python_files import defined_in, python_target


def check(
    function: Annotated[
        str,
        Argument(
            metavar="FILE.py:FUNCTION",
            help=f"The function to test. FILE.py alone means the one named {EVALUATION}.",
        ),
    ],
    kind: Annotated[
        str | None,
        Option("--kind", help=f"What it does, if its name does not tell: {', '.join(KINDS)}."),
    ] = None,
    timeout: Annotated[
        float, Option("--timeout", help="The seconds allowed for each call.")
    ] = DEFAULT_TIMEOUT,
    as_json: options.Json = False,
) -> None:
    """Test a student's function and name its bugs.

    Takes policy evaluation, policy improvement, policy iteration or value iteration. Exits 0 if
    it passes and 1 if not. The file runs with your rights.
    """
    target = python_target(function)
    if target is None:
        raise ValueError(f"the function is {function!r}; write FILE.py:FUNCTION")
    path, name = target[0], target[1] or kind or EVALUATION
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such Python file")
    loader = partial(defined_in, path, name, default=name)
    report = check_loaded(loader, name, kind=kind, timeout=timeout)
    if as_json:
        print_json(vars(report) | {"bugs": report.bugs})
    else:
        print(report)
    if not report.passed:
        raise Exit(CHECK_FAILED)
