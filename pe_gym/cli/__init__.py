"""The ``pe-gym`` command: arguments in, reports out."""

import codecs
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from pe_gym.cli.failures import explained_failures

# Each verb is the function of that name in the module of that name. Help lists them in this order.
VERBS = [
    "evaluate",
    "solve",
    "forecast",
    "rollout",
    "compare",
    "estimate",
    "learn",
    "view",
    "check",
    "grade",
    "export",
    "envs",
]
_IN_ASCII = str.maketrans(
    {"←": "<", "↓": "v", "→": ">", "↑": "^", "−": "-", "±": "+/-", "≤": "<=", "≥": ">=", "∞": "inf"}
    | {"γ": "gamma", "Δ": "delta", "θ": "theta", "λ": "lambda", "ε": "epsilon", "π": "pi"}
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the command, and ends with ``SystemExit``."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # A console or pipe that is not UTF-8 must not lose a result over one character.
    codecs.register_error("pe_gym_ascii", _spelled_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="pe_gym_ascii")
    app = typer.Typer(
        callback=_overview,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    with explained_failures():
        # Only the verb being run is imported, so that it starts quickly.
        for verb in [verb for verb in arguments[:1] if verb in VERBS] or VERBS:
            app.command(verb)(getattr(import_module(f"pe_gym.cli.{verb}"), verb))
        app(arguments or ["--help"], prog_name="pe-gym")


def _spelled_in_ascii(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    spelled = error.object[error.start : error.end].translate(_IN_ASCII)
    return spelled.encode("ascii", "backslashreplace"), error.end


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pe-gym {version('pe-gym')} (Gymnasium {version('gymnasium')})")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Exact policy evaluation and planning for Gymnasium environments.

    \b
    Try:  pe-gym evaluate FrozenLake-v1 --policy uniform --gamma 0.99
    """
