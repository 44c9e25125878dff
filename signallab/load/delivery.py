"""What readers are told of an MQTT load's numbers."""

from collections.abc import Iterator

from msgspec.structs import asdict

from signallab.problems import Problem, problem
from signallab.results.loads import LoadResult
from signallab.wording import Wording

#: From here on, the subscribers' own work shows in what they measure.
_BUSY_PERCENT = 90


def caveats(result: LoadResult) -> Iterator[Problem]:
    """What a reader must know about an MQTT load's clients and subscribers."""
    if result.phases and result.phases.dropped:
        yield problem("mqtt.clients_dropped", dropped=result.phases.dropped)
    delivery = result.delivery
    if not delivery:
        return
    if not delivery.expected:
        yield problem("mqtt.nothing_expected", field=("load", "subscribe", "topic"))
    if delivery.reconnects:
        yield problem("mqtt.subscribers_dropped", reconnects=delivery.reconnects)
    if delivery.cpu_percent >= _BUSY_PERCENT:
        yield problem("mqtt.subscribers_busy", percent=round(delivery.cpu_percent))


def meaning(result: LoadResult, words: Wording) -> Iterator[str]:
    """For an MQTT load, a sentence on what arrived, or else on what its numbers do not show."""
    if result.delivery:
        yield words.text("mqtt.delivery", asdict(result.delivery))
    elif (result.target or "").startswith("mqtt") and result.ok:
        yield words.text("mqtt.only_written" if result.p50_ms is None else "mqtt.only_acknowledged")
