"""The list of commands, and how a failure becomes a message and an exit code."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from gpurules.cli import options, terminal
from gpurules.cli.commands.bench import backends, bench
from gpurules.cli.commands.changes import diff, drift
from gpurules.cli.commands.demo import demo
from gpurules.cli.commands.explain import explain
from gpurules.cli.commands.fit import fit, recount
from gpurules.cli.commands.mine import mine
from gpurules.cli.commands.predict import predict
from gpurules.cli.commands.scores import evaluate, report
from gpurules.cli.commands.show import export, show
from gpurules.cli.commands.validation import compare, cv
from gpurules.errors import BackendError, InputError

COMMANDS: list[Callable[..., None]] = [fit, predict, evaluate, cv, compare, mine]
COMMANDS += [show, explain, report, export, recount, diff, drift, backends, bench, demo]
BAD_INPUT = 2


def run(arguments: Sequence[str]) -> int:
    try:
        with terminal.warnings_as_notes():
            code = _app()(arguments or ["--help"], prog_name="gpurules", standalone_mode=False)
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (--help lists what is accepted)")
    except (InputError, BackendError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return code or 0


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        """Typer would show ``<bool>`` after each flag, as if it took a value."""
        parameters: list[Any] = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Group(TyperGroup, _Command):
    pass


def _app() -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_gpurules)
    for command in COMMANDS:
        app.command(cls=_Command)(options.with_groups(command))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.result(f"gpurules {version('gpurules')}")
        raise typer.Exit


def _gpurules(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn readable if-then rules, with negation, from text and tables."""


def _fail(message: str) -> int:
    terminal.note(f"Error: {message}")
    return BAD_INPUT
