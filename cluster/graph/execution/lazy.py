"""Runs a graph in the caller's thread, only as far as its results are read."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping

from cluster.errors import JobFailed
from cluster.graph.columnar.batches import Batch
from cluster.graph.execution.flow import Flow, StepBatches
from cluster.graph.execution.schemas import naming_step
from cluster.graph.operators.base import Gatherer
from cluster.graph.planner.steps import Program, Step
from cluster.graph.sources.data import InputData, records_tally
from cluster.graph.sources.files import InputSummary


class LazyRun:
    """Reads the inputs once for all the outputs. The batches of one output wait while another is read."""

    def __init__(self, program: Program, inputs: Mapping[str, InputData], summary: InputSummary) -> None:
        self._program, self._inputs, self._summary = program, inputs, summary
        self._waiting: dict[str, deque[Batch]] = {name: deque() for name in program.outputs}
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
            for name, end in self._program.outputs.items():
                if end == step:
                    self._waiting[name].append(batch)
        return self._waiting[output].popleft()

    def _run(self, promptly: bool) -> StepBatches:
        program = self._program
        flow = Flow(list(program.steps.values()), set(program.outputs.values()), {}, whole=True)
        wanted, streaming = program.wanted(), _streaming(program)

        def read(step: Step, name: str) -> Iterator[Batch]:
            given, tally = self._inputs[name], records_tally(name)
            if given.fixed_schema:
                flow.declare_fixed_schema(step.id)
            with naming_step(step.label):
                for batch in given.read(wanted[step.id], promptly=promptly and step.id in streaming):
                    self._summary.tallies[tally] += len(batch)
                    yield batch

        readers = {step: read(step, name) for name, step in program.inputs().items()}
        # First the inputs that something waits for the end of; then the others in turn, as any of them may never end.
        for last in (False, True):
            turns = deque(step for step in readers if (step.id in streaming) == last)
            while turns:
                step = turns.popleft()
                if (batch := next(readers[step], None)) is None:
                    yield from flow.end(step.id)
                else:
                    yield from flow.push(step.id, batch)
                    turns.append(step)


def _streaming(program: Program) -> set[int]:
    """Returns the steps whose records can reach an output before their input ends."""
    streaming = set(program.outputs.values())
    for step in reversed(program.steps.values()):
        if step.id in streaming:
            waits = isinstance(step.action, Gatherer)
            streaming.update(each for each in step.inputs if not waits or program.steps[each].window is not None)
    return streaming
