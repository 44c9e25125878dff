"""A run as a model reads it."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from mcp_front.folding import page
from mcp_front.results import PAGE, plain
from mcp_front.tool import ToolResult
from signallab.comparison import gate_sentences
from signallab.load import sentences
from signallab.load.events.sentences import event_lines
from signallab.problems import Problem, problem
from signallab.results.gates import GateResult
from signallab.results.loads import LoadResult
from signallab.results.runs import RunResult, StepEvent
from signallab.results.traces import traced_lines
from signallab.text import compact_json, printable
from signallab.wording import Wording

#: Of a load's numbers, those that the text leaves to structuredContent.
_TABLES = {"seconds", "seconds_per_row", "histogram", "started_ms"}
#: The numbers that the text gives as sentences instead.
_EVIDENCE = {"failures", "slowest", "watched", "sweep", "events", "scraped"}
#: The numbers that the text shows only beside a threshold on them.
_JUDGED = {"recovery_ms", "latency_drift", "memory_drift"}
#: Latencies that differ by less than this share, or this many ms, say the same.
_SAME_SHARE, _SAME_MS = 0.1, 0.5
#: The numbers that the text leaves out while they are 0 or false.
_UNUSUAL = ("unsent", "redirects", "unanswered", "refused_streams", "latencies_ours")
#: What the text gives of each of a journey's steps.
_OF_A_STEP = ("step", "sent", "failed", "rps", "statuses", "p50_ms", "p95_ms", "p99_ms", "max_ms")


def progress_line(event: StepEvent, words: Wording) -> str:
    """A step as a progress notification: its node, its state and, once known, its result."""
    line = f"{event.node_id}: {words.text(f'state.{event.state}')}"
    return line if event.state == "running" else f"{line} – {printable(event.text(words))}"


def gate_outcome(result: GateResult, words: Wording) -> ToolResult:
    """A gate's verdict, whether it has just been reached or was stored."""
    lines = list(gate_sentences.details(result, words))
    if result.name:
        lines.append(words.text("gate.stored", name=result.name))
    return ToolResult(
        {"outcome": result.outcome, **asdict(result)},
        gate_sentences.headline(result, words),
        lines,
        result.warnings,
        essential=lambda item: isinstance(item, dict) and item.get("verdict") == "regression",
    )


def outcome_of(run: RunResult, words: Wording, from_step: int | None = None) -> ToolResult:
    """With `from_step`, one page of its steps instead of all of them folded."""
    if run.gate:
        return gate_outcome(run.gate, words)
    events = _telling(run.steps)
    steps = [_step(event, run, words) for event in events]
    warnings = list(_warnings(run))
    trace = [] if from_step else run.trace or []
    paging = {}
    if from_step:
        end = from_step - 1 + page(steps[from_step - 1 :], PAGE - 4000)
        if end < len(steps):
            paging = {"next_step": end + 1}
            warnings.append(problem("mcp.more_steps", total=len(steps), next=end + 1))
        events, steps = events[from_step - 1 : end], steps[from_step - 1 : end]
    data = {
        "outcome": run.outcome,
        "experiment": run.experiment,
        "seed": run.seed,
        "duration_ms": run.ended_ms - run.started_ms,
        "error": run.error,
        **_capacity(run),
        **_knee(run),
        **({"events": run.events} if run.loads else {}),
        "steps": steps,
        **paging,
        **({"trace": trace} if trace else {}),
        "emulators": run.emulators,
        "impairments": run.impairments,
        "report_path": run.report_path,
        "job_id": run.job_id,
        "name": run.name,
        "warnings": [],
    }
    if run.outcome == "running":
        data["next"] = words.text("mcp.run_running", job_id=run.job_id)
    lines = [_line(event, words) for event in events]
    notable = {line for line, step in zip(lines, steps, strict=True) if _is_notable(step)}
    for event in events:
        evidence = list(_evidence(event.node_id, event.load, words)) if event.load else []
        lines += evidence
        notable.update(evidence)
    lines += ("\n".join(traced_lines(each, words)) for each in trace)
    for key in ("emulators", "impairments"):
        records = getattr(run, key)
        if records:
            lines.append(compact_json({key: _by_the_runs_clock(plain(records, words))}))
    return ToolResult(
        data,
        "\n".join(_verdict(run, words)),
        lines,
        warnings,
        words.text("mcp.rest_steps"),
        lambda item: item in notable if isinstance(item, str) else _is_notable(item),
    )


def _by_the_runs_clock(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out the times of phases and outages that cannot be set beside a load's."""
    for record in records:
        for stretch in (*record.get("phases", ()), *record.get("outages", ())):
            if "from_s" in stretch:
                del stretch["from_ms"], stretch["to_ms"]
                record.pop("opened_ms", None)
    return records


def _telling(events: list[StepEvent]) -> list[StepEvent]:
    """The events without each `running` that a later event of its step has outdated."""
    last = {event.node_id: event for event in events}
    return [each for each in events if each.state != "running" or each is last[each.node_id]]


def _step(event: StepEvent, run: RunResult, words: Wording) -> dict[str, Any]:
    step = {
        "node_id": event.node_id,
        "node": run.nodes.get(event.node_id, event.node_id),
        "state": event.state,
        "text": event.text(words),
        "ms": event.ms,
    }
    return step | ({"load": msgspec.to_builtins(event.load)} if event.load else {})


def _line(event: StepEvent, words: Wording) -> str:
    line = progress_line(event, words)
    if not event.load:
        return line
    numbers = msgspec.to_builtins(event.load)
    for parts in ("steps", "groups"):
        numbers[parts] = [
            {key: part[key] for key in (*_OF_A_STEP, *filter(part.get, _UNUSUAL))}
            for part in numbers[parts]
        ]
    for series in (numbers.get("stream", {}), *numbers["metrics"].values()):
        series.pop("seconds", None)
    numbers["same_latencies"] = list(_drop_repeated_latencies(numbers))
    left_out = _TABLES | _EVIDENCE | _JUDGED | {key for key in _UNUSUAL if not numbers[key]}
    shown = {
        key: value
        for key, value in numbers.items()
        if key not in left_out and value not in ([], {})
    }
    return f"{line} {compact_json(shown)}"


def _drop_repeated_latencies(numbers: dict[str, Any]) -> Iterator[str]:
    """Take out the blocks of percentiles that only repeat the load's own, and give their names."""

    def is_same(ours: float | None, theirs: float | None) -> bool:
        if ours is None or theirs is None:
            return ours == theirs
        return math.isclose(ours, theirs, rel_tol=_SAME_SHARE, abs_tol=_SAME_MS)

    phases = numbers["phases"] or {}
    for holder, name in ((numbers, "successful"), (numbers, "corrected"), (phases, "first_byte")):
        if holder.get(name) and all(is_same(numbers[key], ms) for key, ms in holder[name].items()):
            del holder[name]
            yield name


def _evidence(node_id: str, load: LoadResult, words: Wording) -> Iterator[str]:
    """Why requests failed and which were slow, in lines of their own."""
    if load.sweep:
        rows = (" | ".join(row) for row in sentences.levels_table(load.sweep, words))
        yield "\n".join((f"{node_id}: {sentences.levels_title(load.sweep, words)}", *rows))
    sections = {
        "report.failures": list(sentences.failure_lines(load, words, body_length=300)),
        "report.slowest": list(sentences.slowest_lines(load, words, 3)),
        "report.watched": list(sentences.usage_line(load, words)),
    }
    for title, lines in sections.items():
        if lines:
            yield "\n".join((f"{node_id}: {words.text(title)}", *lines))


def _is_notable(step: Any) -> bool:
    return isinstance(step, dict) and ("load" in step or step.get("state") == "failed")


def _capacity(run: RunResult) -> dict[str, Any]:
    found = next((load.capacity for load in run.loads.values() if load.capacity), None)
    return msgspec.structs.asdict(found) if found else {}


def _knee(run: RunResult) -> dict[str, Any]:
    found = next((load.sweep for load in run.loads.values() if load.sweep), None)
    return {"knee": found.knee} if found else {}


def _warnings(run: RunResult) -> Iterator[Problem]:
    yield from run.warnings
    if run.report_error:
        yield run.report_error
    if run.steps_omitted:
        yield problem("mcp.steps_omitted", omitted=run.steps_omitted)


def _verdict(run: RunResult, words: Wording) -> Iterator[str]:
    first = words.text(
        "mcp.run",
        experiment=run.experiment,
        outcome=words.text(f"outcome.{run.outcome}"),
        ms=run.ended_ms - run.started_ms,
        job_id=run.job_id,
        seed=run.seed,
    )
    remarks = sentences.remarks(run.loads.values(), words, has_ended=run.outcome != "running")
    yield f"{first} {remarks}".rstrip()
    if run.error:
        yield f"{words.problem(run.error)} [{run.error.code}]"
    if run.outcome == "running":
        yield words.text("mcp.run_running", job_id=run.job_id)
    for load in run.loads.values() if run.outcome != "running" else ():
        yield from sentences.mqtt_line(load, words)
    if run.name:
        yield words.text("mcp.run_stored", name=run.name, path=run.report_path)
    for node_id, load in run.loads.items():
        if lines := event_lines(load, words):
            yield f"{node_id}: {words.text('report.events')}"
            yield from (f"- {line}" for line in lines)
