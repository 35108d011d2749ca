"""Runs a graph in the caller's thread, only as far as its results are read."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping

from cluster.errors import JobFailed
from cluster.graph.columnar.batches import Batch
from cluster.graph.execution.flow import Flow, StepBatches
from cluster.graph.execution.schemas import naming_step
from cluster.graph.planner.steps import Program, Step
from cluster.graph.sources.data import InputData, records_tally
from cluster.graph.sources.files import InputSummary


class LazyRun:
    """Reads the inputs once for all the outputs. The batches of one output wait while another is read."""

    def __init__(self, program: Program, inputs: Mapping[str, tuple[Step, InputData]], summary: InputSummary) -> None:
        self._program, self._inputs, self._summary = program, inputs, summary
        self._waiting: dict[str, deque[Batch]] = defaultdict(deque)
        self._tapped: StepBatches | None = None
        self._failure: BaseException | None = None

    def pull(self, output: str, promptly: bool) -> Batch | None:
        """Returns an output's next batch, or None at its end."""
        while not self._waiting[output]:
            if self._failure:
                raise JobFailed(f"this run has ended early ({self._failure!r}); run the graph again") from self._failure
            self._tapped = self._tapped or self._run(promptly)
            try:
                step, batch = next(self._tapped)
            except StopIteration:
                return None
            except BaseException as error:
                self._failure = error
                raise
            for name in self._program[step].outputs:
                self._waiting[name].append(batch)
        return self._waiting[output].popleft()

    def _run(self, promptly: bool) -> StepBatches:
        flow = Flow(self._program.values(), {}, [step.id for step, data in self._inputs.values() if data.fixed_schema])

        def read(name: str, step: Step, data: InputData) -> Iterator[StepBatches]:
            with naming_step(step.label):
                for batch in data.read(step.wanted, promptly=promptly and step.streams):
                    self._summary.tallies[records_tally(name)] += len(batch)
                    yield flow.push(step.id, batch)
            yield flow.end(step.id)

        # First the inputs that something waits for the end of; then the others in turn, as any of them may never end.
        for streams in (False, True):
            turns = deque(
                read(name, step, data) for name, (step, data) in self._inputs.items() if step.streams == streams
            )
            while turns:
                if work := next(reader := turns.popleft(), None):
                    yield from work
                    turns.append(reader)
