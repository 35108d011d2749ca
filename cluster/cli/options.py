"""Turns the options that `cluster.options` declares into Typer's, and holds those that only commands have."""

import inspect
import re
from functools import partial
from typing import Annotated, Any

import typer

from cluster.arguments import unpacked
from cluster.options import OPTIONS, CountOptions

Option = partial(typer.Option, show_default=False)
Argument = partial(typer.Argument, show_default=False)

Paths = Annotated[list[str] | None, Argument(metavar="PATH...", help="Files, folders, globs, or - for standard input.")]


def declared(name: str) -> Any:
    """Returns Typer's form of a declared option, for a command that takes it without the rest of its group."""
    option = OPTIONS[name]
    flags = filter(None, (option.flag, option.short))
    values = stored_names if name == "name" else (lambda: option.choices) if option.choices else None
    heading = option.heading if name in CountOptions.__annotations__ else None  # or it is the command's own
    return Option(*flags, metavar=option.metavar, help=option.help, rich_help_panel=heading, autocompletion=values)


def stored_names() -> list[str]:
    """Lists the stored results for shell completion. A parameter that names one takes this as its `autocompletion`."""
    from cluster.results.listing import list_results

    # Bash inserts a suggestion as it is, so a name that would need quotes is left out.
    return [summary.name for summary in list_results() if re.fullmatch(r"[\w.,+-]+", summary.name)]


def unpack_options(command: Any) -> None:
    """Shows Typer a parameter for each option that a command takes as `**options: Unpack[Group]`."""
    if "options" not in command.__annotations__:
        return
    parameters = dict(unpacked(command).parameters)
    own = inspect.get_annotations(command, eval_str=True)  # Typer would evaluate them without their Annotated parts
    for name, parameter in parameters.items():
        if name not in own:
            option = OPTIONS[name]
            kind: Any = list[str] if option.repeated else int if option.is_number else str
            own[name] = Annotated[option.type if option.type in (bool, float) else kind, declared(name)]
        parameters[name] = parameter.replace(annotation=own[name])
    command.__signature__ = inspect.Signature(list(parameters.values()))
    command.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}


Output = Annotated[str | None, declared("output")]
Name = Annotated[str | None, declared("name")]
Replace = Annotated[bool, declared("replace")]
Url = Annotated[str | None, declared("url")]
Queue = Annotated[str, declared("queue")]
Workers = Annotated[int | None, declared("workers")]

Verbose = Annotated[bool, Option("--verbose", "-v", help="Log each task.")]
Detach = Annotated[bool, Option("--detach", help="Print the job's id and return; `cluster wait` collects it.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Job = Annotated[str, Argument(metavar="JOB", help="The job's id, as `cluster status` shows it.")]
