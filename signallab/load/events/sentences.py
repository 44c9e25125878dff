"""A load's events as a few plain sentences, for a person and for a model alike."""

from collections.abc import Iterator

from signallab.results.load_events import EventSample, LoadEvent, most_telling
from signallab.results.loads import LoadResult
from signallab.text import cut, printable
from signallab.wording import Wording
from signallab.wording.numbers import number

#: Text shows this many events. The result has the rest.
SHOWN_EVENTS = 10
_SHOWN_STEPS = 5


def event_lines(load: LoadResult, words: Wording) -> list[str]:
    """A line for each of the most telling events."""
    events = load.all_events
    until = "event.until_now" if load.recent else "event.until_end"
    shown = most_telling(events, SHOWN_EVENTS)
    lines = [printable(" ".join(_sentences(each, until, words))) for each in shown]
    if len(events) > len(shown):
        lines.append(words.text("event.more", events=len(events) - len(shown)))
    return lines


def _sentences(event: LoadEvent, until: str, words: Wording) -> Iterator[str]:
    def shown(value: float | None) -> str:
        return number(value, words.language)

    facts = {
        "from_s": round(event.from_s, 1),
        "to_s": round(event.to_s, 1),
        "before": shown(event.before),
        "value": shown(event.value),
        "metric": event.metric,
        "requests": shown(event.requests),
        "node": cut(event.node or "", 60),
        "profile": cut(event.profile or "", 80),
        "seconds": round((event.recovery_ms or 0) / 1000, 1),
    }
    facts["when"] = words.text(until if event.ongoing else "event.when", facts)
    yield words.text(_key(event), facts)
    if event.eased_s is not None and event.kind != "recovered":
        yield words.text("event.eased", at_s=round(event.eased_s, 1))
    elif event.eased_s is not None:
        yield words.text("event.since_worst", seconds=round(event.to_s - event.eased_s, 1))
    if event.steps:
        steps = [cut(each, 60) for each in event.steps[:_SHOWN_STEPS]]
        steps += ["…"] * (len(event.steps) > _SHOWN_STEPS)
        yield words.text("event.steps" if steps[1:] else "event.step", steps=steps)
    if event.sample:
        yield words.text("event.sample", sample=_sample(event.sample, words))
    if event.moved:
        leads = (
            f"{each.series} {shown(each.before)} → {shown(each.value)}" for each in event.moved
        )
        yield words.text("event.moved", series="; ".join(leads))


def _key(event: LoadEvent) -> str:
    if event.kind != "recovered":
        return f"event.{event.kind}"
    if event.node or event.metric:
        return "event.recovered" if event.node else "event.caught_up"
    return "event.recovered_alone"


def _sample(sample: EventSample, words: Wording) -> str:
    parts = [f"{cut(sample.request, 120)} → {sample.status}".lstrip(" →")]
    if sample.ms is not None:
        parts.append(f"{number(sample.ms, words.language)} ms")
    if sample.trace_id:
        parts.append(f"trace_id {sample.trace_id}")
    return ", ".join(parts)
