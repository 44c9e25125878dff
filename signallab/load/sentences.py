"""A load's result in words, for the terminal and for a model alike."""

from collections.abc import Collection, Iterator
from typing import Any

from msgspec.structs import asdict

from signallab.results.loads import LoadResult, SweepResult
from signallab.results.runs import RunRecord, RunSummary
from signallab.results.samples import Failure, Sample
from signallab.results.series import Latencies
from signallab.text import cut, printable
from signallab.wording import Wording
from signallab.wording.numbers import number

#: Text shows this many kinds of failure. The result has the rest.
SHOWN_FAILURES = 6
_SESSION_KEYS = ("opened", "closed", "expired", "p50_ms", "p95_ms")


def remarks(loads: Collection[LoadResult], words: Wording, *, has_ended: bool = True) -> str:
    """For a run's first line: what its outcome alone would hide. It may be empty."""
    found = []
    if any(load.latencies_ours for load in loads):
        found.append(words.text("report.latencies_ours"))
    if loads and not any(load.thresholds or load.capacity for load in loads):
        found.append(words.text("load.no_thresholds", share=_failed_share(loads, words)))
    elif any(load.notable_failures for load in loads):
        found.append(_failed_share(loads, words))
    if has_ended and (unanswered := sum(load.unanswered for load in loads)):
        found.append(words.text("report.unanswered", unanswered=unanswered))
    return "; ".join(found)


def _failed_share(loads: Collection[LoadResult], words: Wording) -> str:
    """A share of passes says that it is one, since it stands beside the counts of requests."""
    notable = max(load.notable_failures or 0 for load in loads)
    levels = [level for load in loads if load.sweep for level in load.sweep.levels]
    is_of_passes = notable > max(each.error_rate for each in (*loads, *levels))
    tries, failed = sum(load.tries for load in loads), sum(load.failed for load in loads)
    percent = number(notable or 100 * failed / (tries or 1), words.language)
    key = "load.some_passes_failed" if is_of_passes else "report.some_failed"
    return words.text(key, percent=percent)


def outcome_of(run: RunRecord | RunSummary, words: Wording) -> str:
    """Such as "passed", or "passed, 3 % failed"."""
    outcome = words.text(f"outcome.{run.outcome}")
    if not run.failed_percent:
        return outcome
    percent = number(run.failed_percent, words.language)
    return f"{outcome}, {words.text('report.some_failed', percent=percent)}"


def fact_lines(load: LoadResult, words: Wording, *, with_metrics: bool = True) -> Iterator[str]:
    """What the counts of requests leave out, under the keys that the result gives it."""
    ages, silence = load.unanswered_ages or Latencies(), load.silence
    facts: dict[str, dict[str, float | None]] = {
        "users": asdict(load.users) if load.users else {},
        "unanswered": {"count": load.unanswered, "p50_ms": ages.p50_ms, "max_ms": ages.max_ms},
        "silence": asdict(silence) if silence else {},
        "redirects": {each.step: each.redirects for each in load.steps if each.redirects},
        "unsent": {each.step: each.unsent for each in load.steps if each.unsent},
        "refused_streams": {"count": load.refused_streams},
        "sessions": {key: getattr(load.sessions, key, None) for key in _SESSION_KEYS},
    }
    for key, values in facts.items():
        if any(values.values()):
            yield _fact_line(key, values, words)
    yield from (_fact_line(key, values, words) for key, values in _measures(load))
    for name, metric in load.metrics.items() if with_metrics else ():  # A page has a table.
        figures = _picked(metric, "count", "min", "mean", "p50", "p95", "p99", "max")
        yield _fact_line(f"metrics.{name}", figures, words)


def _fact_line(key: str, values: dict[str, Any], words: Wording) -> str:
    shown = (
        f"{name}={value if isinstance(value, str) else number(value, words.language)}"
        for name, value in values.items()
        if value is not None
    )
    return printable(f"{key}: {' '.join(shown)}")


def _measures(load: LoadResult) -> Iterator[tuple[str, dict[str, Any]]]:
    """Tokens and goodput. Unlike other facts, they matter at 0 too."""
    if tokens := load.stream and load.stream.tokens:
        yield "tokens", _picked(tokens, "input", "output", "output_per_s", "counted")
        if tokens.request_per_s:
            yield "tokens.request_per_s", _picked(tokens.request_per_s, "min", "p5", "p50", "max")
    if load.goodput:
        yield "goodput", asdict(load.goodput)


def _picked(of: object, *names: str) -> dict[str, Any]:
    return {name: getattr(of, name) for name in names}


def passes_line(load: LoadResult, words: Wording) -> Iterator[str]:
    """A line on a journey's passes, if the load is a journey."""
    if load.journeys:
        names = ("started", "completed", "failed", "unfinished", "p50_ms", "p95_ms")
        facts = {name: number(getattr(load.journeys, name), words.language) for name in names}
        yield words.text("load.passes", facts)
        if load.journeys.all_rows_used:
            yield printable(words.text("load.all_rows_used", table=load.journeys.all_rows_used))


def levels_title(sweep: SweepResult, words: Wording) -> str:
    """What stands above the table of a sweep's levels."""
    return words.text("report.sweep", of=sweep.of, level=sweep.shown_level)


def levels_table(sweep: SweepResult, words: Wording) -> list[list[str]]:
    """The headings, and a row for each level. The last column has remarks."""
    names = list(dict.fromkeys(name for each in sweep.levels for name in each.headline))
    rows = [[sweep.of, *names, ""]]
    for each in sweep.levels:
        figures = (each.level, *map(each.headline.get, names))
        notes = (
            words.text("label.knee") if each.level == sweep.knee else None,
            None if each.held else words.text("outcome.failed"),
            each.limited_by and words.text(f"report.limited_by_{each.limited_by}"),
        )
        shown = (number(figure, words.language) for figure in figures)
        rows.append([*shown, ", ".join(filter(None, notes))])
    return rows


def usage_line(load: LoadResult, words: Wording) -> Iterator[str]:
    """A line on the watched process, if there is one."""
    if load.watched:
        yield words.text(
            "load.watched",
            name=printable(load.watched.name),
            pid=load.watched.pid,
            cpu_s=load.watched.cpu_s,
            cpu_us=load.cpu_us_per_request or None,
            memory_mb=load.watched.peak_memory_mb,
        )


def failure_lines(load: LoadResult, words: Wording, *, body_length: int) -> Iterator[str]:
    """For each kind of failure: when it began and ended, and then each of its messages."""
    for failure in load.failures[:SHOWN_FAILURES]:
        name = f"{failure.step}: {failure.status}" if failure.step else failure.status
        yield printable(_span(name, failure, words))
        for sample in failure.samples:
            said = words.problem(sample.error) if sample.error else ""
            body = cut(" ".join(sample.body.split()), body_length)
            if body and not (sample.error and sample.error.detail):
                said = f"{said} {body}".strip()
            told = " → ".join(filter(None, (sample.request, said)))
            if sample.trace_id:
                told = f"{told} trace_id: {sample.trace_id}"
            if sample.user:
                told = f"[{sent_by(sample, words)}] {told}"
            if told:
                alone = len(failure.samples) == 1
                yield "  " + printable(told if alone else f"{_span('', sample, words)}: {told}")


def sent_by(sample: Sample, words: Wording) -> str:
    """The user and its rows, by which a failure can be traced without showing a credential."""
    if not sample.user:
        return ""
    rows = (
        words.text("load.sample_row", table=name, row=f"{row}") for name, row in sample.rows.items()
    )
    return ", ".join((words.text("load.sample_user", user=f"{sample.user}"), *rows))


def slowest_lines(load: LoadResult, words: Wording, count: int) -> Iterator[str]:
    """A line for each slow request, with the headers that identify it in the target's logs."""
    for slow in load.slowest[:count]:
        ids = [f"{name}: {value}" for name, value in slow.headers if _is_id(name.lower())]
        ids += [f"trace_id: {slow.trace_id}"] if slow.trace_id else []
        line = words.text("load.slow", ms=slow.ms, at_s=slow.at_s, status=slow.status)
        yield printable(f"{line} {' '.join((slow.request, *ids))}")


def _span(name: str, failure: Failure | Sample, words: Wording) -> str:
    times = number(failure.count, words.language)
    span = words.text("load.span", first_s=failure.first_s, last_s=failure.last_s)
    return " ".join(filter(None, (f"{times} ×", name, span)))


def _is_id(header: str) -> bool:
    return header.endswith(("-id", "requestid")) or "trace" in header or header == "cf-ray"


def mqtt_line(result: LoadResult, words: Wording) -> Iterator[str]:
    """For an MQTT load, a sentence on what arrived, or else on what its numbers do not show."""
    if result.delivery:
        yield words.text("mqtt.delivery", asdict(result.delivery))
    elif (result.target or "").startswith("mqtt") and result.ok:
        yield words.text("mqtt.only_written" if result.p50_ms is None else "mqtt.only_acknowledged")
