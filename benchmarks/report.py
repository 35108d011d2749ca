"""A run's results as text, JSON, Markdown tables and a chart.

`python -m benchmarks.report RESULTS.json… [CHART.svg]` prints the tables and draws the chart.
Of a case that is in several files, the last counts.
"""

import json
import sys
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from benchmarks.outcome import OTHER_WORK, SAME, UNCHECKED, Outcome, Timing

CHARTED = ("shards/jsonl-zst", "shards/jsonl-gz", "shards/parquet", "shards/prose")


@dataclass(frozen=True)
class Result:
    name: str
    title: str
    outcome: Outcome


def to_json(setup: dict, results: list[Result]) -> str:
    cases = [asdict(result) | {"verdict": result.outcome.verdict} for result in results]
    return json.dumps({"setup": setup, "cases": cases}, indent=1)


def from_json(text: str) -> list[Result]:
    def outcome(fields: dict) -> Outcome:
        return Outcome(**fields | {"timings": [Timing(**timing) for timing in fields["timings"]]})

    return [Result(case["name"], case["title"], outcome(case["outcome"])) for case in json.loads(text)["cases"]]


def _amount(number: float, unit: str) -> str:
    return f"{number:,.{2 if number < 10 else 1}f}{'' if unit[0] in 'x%' else ' '}{unit}"


def _figure(outcome: Outcome) -> str:
    if outcome.figure is None:
        return outcome.error or ""
    rivals = [timing for timing in outcome.timings if timing.rival and not timing.error]
    lower_bound = outcome.unit == "x as fast" and all(timing.stopped for timing in rivals)
    return "over " * lower_bound + _amount(outcome.figure, outcome.unit)


def _target(outcome: Outcome) -> str:
    if outcome.at_least is not None:
        return f"at least {outcome.at_least:g}"
    return "" if outcome.at_most is None else f"at most {outcome.at_most:g}"


def _time(timing: Timing) -> str:
    amount = _amount(timing.seconds, "s") if timing.seconds >= 0.1 else _amount(1000 * timing.seconds, "ms")
    return "failed" if timing.error else "over " * timing.stopped + amount


def _memory(timing: Timing) -> str:
    return ", ".join(f"{role} {peak / 1e6:,.0f}" for role, peak in sorted(timing.memory.items()))


def _size(outcome: Outcome) -> str:
    return f"{outcome.input_bytes / 1e6:,.0f} MB" if outcome.input_bytes else ""


def _remark(timing: Timing) -> str:
    remarks = {SAME: "same answer", OTHER_WORK: "another answer", UNCHECKED: ""}
    return timing.error or remarks.get(timing.answer, f"DIFFERS: {timing.answer}")


def summary(result: Result) -> str:
    outcome = result.outcome
    target = f" (target: {_target(outcome)})" if _target(outcome) else ""
    return f"{result.name:<24} {outcome.verdict:<9} {_figure(outcome)}{target}"


def details(result: Result) -> str:
    lines = [", ".join(filter(None, [result.title, _size(result.outcome)]))]
    for timing in result.outcome.timings:
        ratio = "" if timing.error else f"{timing.seconds / result.outcome.timings[0].seconds:.2f}x"
        memory = f"peak MB: {_memory(timing)}" if timing.memory else ""
        lines.append(f"  {timing.name:<24}{_time(timing):>13}{ratio:>9}  {_remark(timing):<15} {memory}".rstrip())
    return "\n".join([*lines, summary(result), ""])


def markdown(results: list[Result]) -> str:
    """A table for each suite."""
    lines, suites = [], dict[str, list[Result]]()
    for result in results:
        suites.setdefault(result.name.partition("/")[0], []).append(result)
    for suite, cases in suites.items():
        lines += [f"### {suite}", "", "| work | input | cluster | beside | result | target | our peak memory, MB |"]
        lines.append("| --- " * 7 + "|")
        for case in cases:
            outcome, (ours, *others) = case.outcome, case.outcome.timings or [None]
            beside = "; ".join(
                f"{each.name} {_time(each)}" + f" ({_remark(each)})" * (each.answer not in (SAME, UNCHECKED))
                for each in others
                if each
            )
            verdict = "" if outcome.verdict == "measured" else outcome.verdict
            cells = [case.title, _size(outcome), _time(ours) if ours else "", beside, _figure(outcome)]
            cells += [": ".join(filter(None, [_target(outcome), verdict])), _memory(ours) if ours else ""]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


def chart(results: list[Result]) -> str:
    """Bars of seconds for the tools that gave the same answer, on one scale."""
    panels = {
        f"{result.title} ({_size(result.outcome)})": [ours, *(each for each in others if each.answer == SAME)]
        for result in results
        if result.name in CHARTED and not result.outcome.broken
        for ours, *others in [result.outcome.timings]
    }
    if not panels:
        raise SystemExit(f"The chart needs a sound result of {' or '.join(CHARTED)}.")
    per_second = 430 / max(timing.seconds for timings in panels.values() for timing in timings)
    shapes, y = [], 0
    for title, timings in panels.items():
        y += 32
        shapes.append(f'<text x="16" y="{y}" font-weight="bold">{escape(title)}</text>')
        for timing in sorted(timings, key=lambda each: each.seconds):
            y += 26
            width, colour = timing.seconds * per_second, "#1f6feb" if timing is timings[0] else "#afb8c1"
            shapes += [
                f'<text x="190" y="{y}" text-anchor="end">{escape(timing.name)}</text>',
                f'<rect x="200" y="{y - 14}" width="{width:.1f}" height="18" rx="2" fill="{colour}"/>',
                f'<text x="{206 + width:.1f}" y="{y}">{_time(timing)}</text>',
            ]
    frame = f'viewBox="0 0 700 {y + 20}" width="700" font-family="sans-serif" font-size="14" fill="#1f2328"'
    page = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', page, *shapes, "</svg>", ""])


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:]))
    runs = (from_json(path.read_text()) for path in paths if path.suffix != ".svg")
    latest = list({result.name: result for run in runs for result in run}.values())
    print(markdown(latest))
    for path in paths:
        if path.suffix == ".svg":
            path.write_text(chart(latest))
