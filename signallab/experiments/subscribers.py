"""Where a load may have MQTT subscribers."""

from collections.abc import Iterator

from signallab.documents.loads import Load
from signallab.documents.nodes import Node
from signallab.experiments.nodes.journeys import with_steps
from signallab.problems import Problem, problem
from signallab.protocols.mqtt.nodes import Mqtt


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
