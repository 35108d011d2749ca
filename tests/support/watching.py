"""What the tests of watching share."""

from pathlib import Path

from cluster.errors import ClusterError
from cluster.model import Observer
from cluster.options import Rule
from cluster.results.reading import result
from cluster.watch.pipeline import pipeline_file
from tests.support import reference
from tests.support.stored import by_file, rows_of, total


class Notes(Observer):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)

    def about(self, text):
        return [line for line in self.lines if text in line]


def configure(text):
    pipeline_file().parent.mkdir(parents=True, exist_ok=True)
    draft = pipeline_file().with_name("draft")
    draft.write_text(text)
    draft.replace(pipeline_file())


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def stored(name):
    """The total and the table of each file, from one version of a result. None if there is none yet."""
    try:
        snapshot = result(name)
    except ClusterError as error:
        assert "damaged" not in str(error)
        return None
    return rows_of(snapshot.table()), rows_of(snapshot.table(by="file"))


def expected(*folders, rule=None):
    """As `stored`, from a plain count of what the folders hold now."""
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    files = {str(path): reference.count([path.read_text()], rule or Rule()) for path in paths}
    return total(files), by_file(files)
