"""The `cluster` command: which module has each subcommand, and how every error ends."""

from __future__ import annotations

import os
import signal
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from cluster import config
from cluster.arguments import naming_flags
from cluster.cli.messages import say, silence
from cluster.cli.options import unpack_options
from cluster.errors import ClusterError

# The commands' functions or Typers, by their module in this package. Only the one that is run is imported.
MODULES = {
    "submit": ["submit"],
    "status": ["status"],
    "jobs": ["wait", "resume", "cancel"],
    "results": ["results", "show", "tree", "sum_", "rm"],
    "watch": ["watch"],
    "pipeline": ["pipeline"],
    "graph": ["run", "draw"],
    "servers": ["up", "down", "scale", "worker", "master", "dashboard"],
}
COMMANDS = {name.rstrip("_"): f"{module}:{name}" for module, names in MODULES.items() for name in names}


class _Command(TyperCommand):
    """A command that lists its options under headings, and refuses a second value where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in self.params:
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1:
                ctx.fail(f"{' / '.join(option.opts)} takes one value, so give it only once")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = parameter.rich_help_panel or "Options" if isinstance(parameter, TyperOption) else "Arguments"
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cluster {config.VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Exact word, phrase and character counts over any amount of text, on this machine or on many.

    Start with: cluster submit FOLDER
    """


def build(only: str | None = None) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, context_settings=settings)
    app.callback()(_root)
    for name in [only] if only in COMMANDS else COMMANDS:
        command = resolve_name(f"cluster.cli.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = _Command
                unpack_options(subcommand.callback)
            app.add_typer(command, name=name)
        else:
            unpack_options(command)
            app.command(name, cls=_Command)(command)
    return app


def _terminate(number: int, frame: object) -> None:
    # Unlike Ctrl-C this leaves a job running on a server that lasts; like it, it removes what is half written.
    sys.exit(128 + number)


def run(arguments: list[str]) -> int:
    try:
        command = typer.main.get_command(build(arguments[0]))
        with naming_flags(), command.make_context("cluster", list(arguments)) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as leaving:
        return leaving.exit_code
    except ClusterError as error:
        say(str(error), error=True)
        return error.exit_status
    except BrokenPipeError:  # `| head`
        silence(sys.stdout)
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error), error=True)
        return 1
    except typer.TyperException as error:
        where = f"cluster {arguments[0]}" if arguments[0] in COMMANDS else "cluster"
        message = error.format_message().rstrip(".")
        say(f"{message}{' See' if message.endswith('?') else '; see'} `{where} --help`", error=True)
        return error.exit_code
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    sys.exit(run(sys.argv[1:] or ["--help"]))
