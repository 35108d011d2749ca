"""What a waiting user sees on standard error: notes always, tasks with -v, and a bar on a terminal."""

from cluster.cli.messages import say
from cluster.output.progress import ProgressBar


class Progress(ProgressBar):
    """Reports a job on standard error. Use it in a `with` block, which wipes the bar at its end."""

    def __init__(self, verbose: bool = False) -> None:
        super().__init__()
        self._verbose = verbose

    def note(self, message: str) -> None:
        self.clear()
        say(message)

    def log(self, message: str) -> None:
        if self._verbose:
            self.note(message)
