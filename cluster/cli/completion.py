"""`cluster completion`, which prints Typer's script for a shell."""

from typing import Annotated

import typer.completion

from cluster.cli import COMPLETING
from cluster.cli import options as o
from cluster.options.values import require_choice

SHELLS = ("bash", "zsh", "fish")


def completion(
    shell: Annotated[str, o.Argument(metavar="SHELL", help="bash, zsh or fish.", autocompletion=lambda: SHELLS)],
) -> None:
    """Print a script that completes commands, options and results' names.

    \b
    cluster completion bash >> ~/.bashrc
    cluster completion zsh >> ~/.zshrc    # after compinit
    cluster completion fish > ~/.config/fish/completions/cluster.fish
    """
    require_choice("SHELL", shell, SHELLS)
    print(typer.completion.get_completion_script(prog_name="cluster", complete_var=COMPLETING, shell=shell))
