"""`cluster completion`: each shell's script, and the suggestions that the script asks this command for."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperOption

from cluster.cli import options as o
from cluster.options.values import require_choice

# Each sends the line up to the cursor, and completes file names if nothing comes back.
SCRIPTS = {
    "bash": """\
_cluster() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <(cluster completion bash --line "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}
complete -o default -F _cluster cluster""",
    "zsh": """\
_cluster() {
    local -a found=(${(f)"$(cluster completion zsh --line "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else compset -P '*='; _files; fi
}
compdef _cluster cluster""",
    "fish": """\
function __cluster_complete
    set -l found (cluster completion fish --line (commandline -cp | string collect) 2>/dev/null)
    if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path (commandline -ct); end
end
complete --command cluster --no-files --arguments '(__cluster_complete)'""",
}


def completion(
    context: typer.Context,
    shell: Annotated[str, o.Argument(metavar="SHELL", help="bash, zsh or fish.", autocompletion=lambda: list(SCRIPTS))],
    line: Annotated[str | None, o.Option("--line", hidden=True)] = None,
) -> None:
    """Print a script that completes commands, options and results' names.

    \b
    cluster completion bash >> ~/.bashrc
    cluster completion zsh >> ~/.zshrc    # after compinit
    cluster completion fish > ~/.config/fish/completions/cluster.fish
    """
    require_choice("SHELL", shell, tuple(SCRIPTS))
    if line is None:
        print(SCRIPTS[shell])
        return
    words, quote = _split(line)
    root = context.find_root().obj(words[1] if len(words) > 2 else None, with_aliases=True)
    for word in _suggestions(root, words[1:-1], words[-1], context):
        print(_for_bash(word, words[-1], quote) if shell == "bash" else word)


def _split(line: str) -> tuple[list[str], str]:
    """Returns a line's words, of which the last is being typed and may be empty, and the quote that is still open."""
    for quote in ("", "'", '"'):
        with suppress(ValueError):
            *words, last = shlex.split(f"{line}.{quote}")
            return [*words, last[:-1]], quote
    return [""], ""


def _suggestions(command: Any, before: Sequence[str], typed: str, context: typer.Context) -> list[str]:
    position, awaited = 0, None  # the next argument's place, and the option whose value comes next
    for word in before:
        if awaited:
            awaited = None
        elif word.startswith("-") and word != "-":
            awaited = _taking_value(command, word)
        elif word in getattr(command, "commands", ()):
            command = command.commands[word]
        else:
            position += 1
    prefix = ""
    if not awaited and typed.startswith("-"):
        flag, equals, typed = typed.partition("=")
        if not equals:
            options = [each for each in command.get_params(context) if isinstance(each, TyperOption)]
            return sorted(name for each in options if not each.hidden for name in each.opts if name.startswith(flag))
        if not (awaited := _taking_value(command, flag)):
            return []
        prefix = flag + equals
    if not awaited and hasattr(command, "commands"):
        return [name for name in command.commands if name.startswith(typed)]
    arguments = [each for each in command.params if not isinstance(each, TyperOption)]
    parameter = awaited or next((each for at, each in enumerate(arguments) if at == position or each.nargs < 0), None)
    return [prefix + item.value for item in parameter.shell_complete(context, typed)] if parameter else []


def _taking_value(command: Any, flag: str) -> Any:
    return next((each for each in command.params if flag in each.opts and not each.is_flag), None)


def _for_bash(word: str, typed: str, quote: str) -> str:
    """Bash inserts a suggestion unquoted, and takes what follows an equals sign for a word of its own."""
    if quote == "'":
        return word.replace("'", "'\\''")
    if quote:
        return re.sub(r'[$`"\\]', r"\\\g<0>", word).replace("!", '"\\!"')
    return re.sub(r"[^\w.,+-]", r"\\\g<0>", word[typed.rfind("=") + 1 :])
