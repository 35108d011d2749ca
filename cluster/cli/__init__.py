"""The `cluster` command: which module has each subcommand, and how every error ends."""

from __future__ import annotations

import os
import signal
import sys
import threading
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from cluster import config
from cluster.cli.messages import say, silence
from cluster.cli.options import unpack_options
from cluster.errors import ClusterError

# Each command's function or Typer as MODULE:NAME, under its heading in the help. Only the one that is run is imported.
HEADINGS = {
    "Reading text": [
        "submit:submit",
        "stats:stats",
        "find:find",
        "clean:clean",
        "training:train_tokenizer",
    ],
    "Stored results": [
        "results:results",
        "results:show",
        "results:tree",
        "scores:compare",
        "scores:collocations",
        "results:sum_",
        "results:import_",
        "results:rm",
    ],
    "Keeping results current": ["watch:watch", "pipeline:pipeline"],
    "Processing graphs": ["graph:run", "graph:draw"],
    "Jobs": ["status:status", "jobs:wait", "jobs:resume", "jobs:cancel"],
    "Servers and workers": ["servers:up", "servers:down", "servers:scale", "servers:worker", "servers:master"],
    "Other": ["servers:dashboard", "completion:completion"],
}
COMMANDS = {
    place.partition(":")[2].rstrip("_").replace("_", "-"): place for places in HEADINGS.values() for place in places
}
ALIASES = {"count": "submit"}
COMPLETING = "_CLUSTER_COMPLETE"  # set by a shell's completion script when it asks for suggestions


class _Help:
    """Lists a command's options and subcommands under headings. Its own options come first."""

    def format_options(self: Any, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = parameter.rich_help_panel or "Options" if isinstance(parameter, TyperOption) else "Arguments"
                sections.setdefault(heading, []).append(record)
        for name, command in getattr(self, "commands", {}).items():
            if name not in ALIASES:
                heading = "Commands" if ctx.parent else next(key for key in HEADINGS if COMMANDS[name] in HEADINGS[key])
                sections.setdefault(heading, []).append((name, command.get_short_help_str(100)))
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


class _Group(_Help, TyperGroup):
    """A command that has subcommands."""


class _Command(_Help, TyperCommand):
    """A command that refuses an option's second value, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in self.params:
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and given.count(option) > 1 and not ctx.resilient_parsing:
                ctx.fail(f"{' / '.join(option.opts)} takes one value, so give it only once")
        return super().parse_args(ctx, args)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cluster {config.VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Exact word, phrase and character counts over any amount of text, on this machine or on many.

    \b
    cluster count data/    # the same as submit
    cluster count data/ --ngram 2 --name pairs
    cluster show pairs --top 100
    cluster count --help
    """


def build(only: str | None = None) -> Any:
    """Builds the root command: with the one subcommand of that name if there is one, else with all."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    app = typer.Typer(
        cls=_Group, add_completion=False, no_args_is_help=True, rich_markup_mode=None, context_settings=settings
    )
    app.callback()(_root)
    names = [only] if only in COMMANDS or only in ALIASES else [*COMMANDS, *ALIASES]
    for name in names:
        command = resolve_name(f"cluster.cli.{COMMANDS[ALIASES.get(name, name)]}")
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = _Command
                unpack_options(subcommand.callback)
            app.add_typer(command, name=name, cls=_Group)
        else:
            unpack_options(command)
            app.command(name, cls=_Command)(command)
    root: Any = typer.main.get_command(app)
    root.commands = {name: root.commands[name] for name in names}  # Typer puts groups last
    return root


def _terminate(number: int, frame: object) -> None:
    # Unlike Ctrl-C this leaves a job running on a server that lasts; like it, it removes what is half written.
    sys.exit(128 + number)


def _on_unraisable(ignored: sys.UnraisableHookArgs) -> None:
    """Sends a signal again if Python dropped its exception, as it does in a finalizer. Imports run many of those."""
    if number := {KeyboardInterrupt: signal.SIGINT, SystemExit: signal.SIGTERM}.get(ignored.exc_type):
        threading.Timer(0.05, os.kill, [os.getpid(), number]).start()
    else:
        sys.__unraisablehook__(ignored)


def run(arguments: list[str]) -> int:
    try:
        command = build(arguments[0])
        with command.make_context("cluster", list(arguments)) as context:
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
        where = f"cluster {arguments[0]}" if arguments[0] in COMMANDS | ALIASES else "cluster"
        message = error.format_message().rstrip(".")
        say(f"{message}{' See' if message.endswith('?') else '; see'} `{where} --help`", error=True)
        return error.exit_code
    return 0


def main() -> None:
    if instruction := os.environ.get(COMPLETING):
        from typer import completion

        completion.completion_init()
        sys.exit(completion.shell_complete(build(), {}, "cluster", COMPLETING, instruction))
    signal.signal(signal.SIGTERM, _terminate)
    sys.unraisablehook = _on_unraisable
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    sys.exit(run(sys.argv[1:] or ["--help"]))
