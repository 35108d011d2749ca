"""What one kind of job gives the driver. Most give only `stages`, `collect` and `schema`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cluster.errors import ClusterError, UsageError
from cluster.inputs import report, splits
from cluster.jobs.destination import Destination, write_output
from cluster.jobs.run import Run
from cluster.model import Job, JobKind, Plan, Source, Stage, Task, TaskId
from cluster.options import Reading, Rule, Sizing

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.results.reserving import Reservation
    from cluster.runtime.spools import Spool


@dataclass(frozen=True)
class Kind:
    """The checked options of a job, and the code that is its own. It is pickled, and kept with the job."""

    name: ClassVar[JobKind]
    has_header: ClassVar[bool] = False  # as TSV
    is_table: ClassVar[bool] = True  # else `-o` is one file, whose name need not tell a format
    owner: ClassVar[str | None] = None  # who collects it, if `cluster wait` can't; it then ends with its submitter
    reading: Reading
    sizing: Sizing

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        """Returns the stages for these map tasks, which are in input order. The first stage must run them."""
        raise NotImplementedError

    def collect(self, job: Job) -> Any:
        """Returns the result of a finished job, as batches of `schema`. They may go on reading the job's blobs."""
        raise NotImplementedError

    def schema(self) -> pa.Schema:
        raise NotImplementedError

    # Running

    def execute(self, run: Run) -> Any:
        """Runs the job and collects it. A kind that takes several jobs releases each before it starts the next."""
        return self.collect(run.finish(self, lambda: self.planned(run)))

    def planned(self, run: Run) -> Sequence[Stage]:
        """Returns the stages of one job over all the run's files."""
        return self.stages(self.maps(run))

    def maps(self, run: Run) -> list[Task]:
        return splits.cut(run.sources, self.reading, self.sizing, run.runner.workers())

    def prepare(self) -> None:
        """Loads what `collect` needs, while the tasks run."""

    def described(self, plan: Plan) -> Plan:
        """Returns the plan with what `status` shows of this kind."""
        return plan._replace(title=f"{self.name} {plan.title}")

    # Taking up the job of an earlier command

    def why_run_again(self, destination: Destination) -> str | None:
        """Says why the job as it stands can't give the rows for this destination, if it can't."""
        return None

    def refitted(
        self, plan: Plan, sources: Sequence[Source], refused: Collection[str], workers: int
    ) -> tuple[Sequence[Stage], Sequence[TaskId]]:
        """Fits a stopped job to its files as they are now. Returns its stages, and the tasks that must run again."""
        now = set(sources)
        for source in plan.sources().values():
            if source not in now and source.path not in refused:
                raise ClusterError(f"{source.name} has changed or gone since the job began; run the command again")
        tasks = (((n, index), task) for n, stage in enumerate(plan.stages) for index, task in enumerate(stage.tasks))
        return plan.stages, [each for each, task in tasks if any(p.source.path in refused for p in task.pieces)]

    # Delivering

    def files_for(self, output: str | None) -> Mapping[str, str] | None:
        """For a kind with several tables, returns the file that `-o` gives to each."""
        return None

    def fitted(self, destination: Destination, spool: Spool, *, detached: bool) -> Self:
        """Returns the kind as it should run for this destination."""
        return self

    def results_for(self, name: str) -> Mapping[str, Rule]:
        """Returns the rule of each result that `--name` stores."""
        raise UsageError(f"this is a {self.name} job, and only counts can be stored; use \0-o\0")

    def store(self, run: Run, results: Sequence[Reservation]) -> None:
        """Writes the results that `results_for` names, which the driver then commits."""
        raise NotImplementedError

    def commit(self, run: Run) -> None:
        """Puts in place what the tasks have written, once the result may be delivered. `wait` may call it again."""

    def empty_inputs(self, run: Run) -> list[str]:
        """Returns a clause for each input that only the job has shown to be empty."""
        return [] if run.tallies[report.BYTES] else ["the input is empty"]

    def has_rows(self, run: Run) -> bool:
        return not self.empty_inputs(run)

    def rows(self, run: Run) -> Any:
        """Returns what the user gets of `run.value`."""
        return run.value

    def write(self, run: Run, table: str, output: str) -> list[str]:
        """Writes the rows to a file, a folder or a URL, and returns notes for the user."""
        schema = self.schema()
        batches = (batch.select(schema.names) for batch in run.rows)
        return write_output(batches, schema, output, header=self.has_header, whole=not run.refusals)

    def figures(self, run: Run) -> list[str]:
        """Returns its own figures for the summary, once the rows have been delivered."""
        return []

    def terms(self) -> Mapping[str, str]:
        """Returns its own marked terms for those in readers' messages that don't apply to it."""
        return {}
