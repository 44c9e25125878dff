"""Where a load may have subscribers, and what readers are told of an MQTT load's numbers."""

from collections.abc import Iterator

from msgspec.structs import asdict

from signallab.documents.loads import Load
from signallab.documents.nodes import Mqtt, Node
from signallab.documents.nodes.journeys import with_steps
from signallab.errors import Problem, problem
from signallab.results.loads import LoadResult
from signallab.wording import Wording

#: From here on, the subscribers' own work shows in what they measure.
_BUSY_PERCENT = 90


def publishers_of(node: Node) -> list[Mqtt]:
    """The node itself if it is an `mqtt` node, or those among a journey's steps."""
    return [each for each in with_steps([node]) if isinstance(each, Mqtt)]


def subscriber_problems(node: Node, load: Load) -> Iterator[Problem]:
    """What is wrong with a load's `subscribe`, and with its thresholds on delivery."""
    if load.subscribe and not publishers_of(node):
        yield problem("mqtt_input.nothing_published", field=("load", "subscribe"))
    for position, threshold in enumerate(load.thresholds):
        # A threshold that could not be read is None, and its own error says why.
        if not threshold or not str(threshold.metric).startswith("delivery_"):
            continue
        if not load.subscribe or threshold.step or threshold.abort_window_ms:
            place = ("load", "thresholds", position)
            yield problem("mqtt_input.delivery_threshold", field=place, metric=threshold.metric)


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
