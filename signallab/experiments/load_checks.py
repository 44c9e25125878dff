"""What is wrong with a node's load, given the node and the run that it is in."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from signallab.documents import field_rules
from signallab.documents.fields import Text, texts
from signallab.documents.load_shapes import Capacity, Replay
from signallab.documents.loads import DRIFT_S, Load
from signallab.documents.nodes import Node
from signallab.documents.varying import is_generated
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.measure_checks import measure_problems, timed_groups
from signallab.experiments.nodes.journeys import nested_steps, runs_code, with_steps
from signallab.network.addresses import parse_targets
from signallab.problems import Problem, problem
from signallab.protocols.http.request import OAuth2Auth
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.udp.nodes import Udp
from signallab.protocols.ws.nodes import WsClose
from signallab.templating import compile_template
from signallab.text import cut, nearest

#: With `vary`, these still stay the same: they belong to a connection and not to a message.
_STEADY_KEYS = frozenset(("host", "port", "target", "username", "password", "tls", "connect_to"))
_NEITHER_PATH_NOR_QUERY = re.compile(r"\s*([^/]*//[^/?#]*)?").fullmatch

_WITH_HEADERS = ("http", "grpc", "mcp")
_DRIFTS = ("latency_drift", "memory_drift")


def load_problems(node: nodes.Node, load: Load, timeout: float | None) -> Iterator[Problem]:
    """Every problem of a node's load. `timeout` is the run's, in seconds."""
    if not load.profile:
        return
    if timeout and load.length_ms > timeout * 1000:
        seconds = load.length_ms / 1000
        yield problem("load.too_long", field=("load", "profile"), seconds=seconds, timeout=timeout)
    if isinstance(load.profile, Replay) and node.type != "http":
        yield problem("replay.needs_http", field=("load", "profile"))
    if not runs_code(node):
        yield from _threshold_problems(node, load)
        yield from measure_problems(node, load)
    yield from event_problems(node, load)
    yield from subscriber_problems(node, load)
    for name, table in node.data.items() if load.sweep and isinstance(node, nodes.Journey) else ():
        if table.order == "unique":
            yield problem("sweep.unique_rows", field=("data", name, "order"))
    senders = [((), node), *nested_steps(node)]
    if load.expect and not any(_has_body_to_check(sender) for _, sender in senders):
        for key in ("json", "not_contains"):
            if getattr(load.expect, key):
                yield problem("load.expect_needs_body", field=("load", "expect", key))
    for path, sender in senders:
        if isinstance(sender, Udp) and sender.reply and _has_several_targets(sender.target):
            yield problem("load.one_target", field=(*path, "target"))
    if load.vary and not isinstance(node, nodes.Journey):
        for text in texts(node):
            if text.scope and _varies_where_it_cannot(text):
                yield problem("load.cannot_vary", field=text.path)


def _threshold_problems(node: nodes.Node, load: Load) -> Iterator[Problem]:
    """Report each threshold whose `step` names nothing that is measured."""
    measured = [node.id, *(step.id for _, step in nested_steps(node) if is_measured(step))]
    measured += (group.id for group in timed_groups(node))
    if isinstance(load.profile, Replay):
        measured = load.profile.file.routes
    measured += [token_step(node)] if asks_for_tokens(node) else []
    for position, threshold in enumerate(load.thresholds):
        step = getattr(threshold, "step", None)
        if step is not None and step not in measured:
            yield problem(
                "load.step_unknown",
                field=("load", "thresholds", position, "step"),
                name=cut(step, 60),
                choices=measured[:20],
                **nearest(step, measured),
            )


def token_step(node: nodes.Node) -> str:
    """The step under which the OAuth2 token requests of a node, or a journey, are shown."""
    return f"{node.id}.token"


def asks_for_tokens(node: nodes.Node) -> bool:
    """Whether the node, or one of its steps, logs in with OAuth2."""
    requests = (getattr(each, "request", None) for each in with_steps([node]))
    return any(each and isinstance(each.auth, OAuth2Auth) for each in requests)


def is_measured(step: nodes.Node) -> bool:
    """Whether a journey's step uses the network, and so has numbers of its own under load."""
    return isinstance(step, nodes.Retried | WsClose)


def _has_body_to_check(node: nodes.Node) -> bool:
    """Whether the node's answers have a body, which `gives_response` denies under a load."""
    return isinstance(node, nodes.Send) and replace(node, load=None).gives_response


def _has_several_targets(written: str) -> bool:
    try:
        return len(parse_targets(written)) > 1
    except LabError:  # The target is a template, or its field's rule reports the mistake.
        return False


def _varies_where_it_cannot(text: Text) -> bool:
    """Whether a generated value stands in what is fixed for a connection, such as the host."""
    try:
        template = compile_template(text.value)
    except LabError:
        return False
    if not any(map(is_generated, template.uses)):
        return False
    if text.path[-1] != "url":
        return text.rule is field_rules.header_name or not _STEADY_KEYS.isdisjoint(text.path)
    before = template.first
    for hole in template.holes:
        if any(map(is_generated, hole.uses)):
            break
        before += f"value{hole.after}"
    return bool(_NEITHER_PATH_NOR_QUERY(before))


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


def event_problems(node: nodes.Node, load: Load) -> Iterator[Problem]:
    """Report a `trace`, or a threshold on events, that the load cannot serve.

    Such a threshold would otherwise fail only at the load's end, for lack of a value.
    """
    has_headers = runs_code(node) or any(each.type in _WITH_HEADERS for each in with_steps([node]))
    if load.trace and not has_headers:
        yield problem("load.trace_unsupported", field=("load", "trace"))
    for position, threshold in enumerate(load.thresholds):
        metric, place = getattr(threshold, "metric", ""), ("load", "thresholds", position)
        if metric not in ("recovery_ms", *_DRIFTS):
            continue
        if threshold.abort_window_ms:
            yield problem("event.no_window", field=(*place, "abort_window_ms"), metric=metric)
        if threshold.step and metric != "latency_drift":
            yield problem("metric.of_whole", field=(*place, "step"), metric=metric)
        if metric == "memory_drift" and not (load.watch_pid or load.scrape):
            yield problem("event.needs_memory", field=place)
        if metric in _DRIFTS and _steady_ms(load) < DRIFT_S * 1000:
            yield problem("event.needs_steady_load", field=place, metric=metric, seconds=DRIFT_S)


def _steady_ms(load: Load) -> int:
    """The longest time after the warm-up for which the load stays as it is."""
    profile = load.profile
    stretches = profile.levels()
    if not stretches:
        length_ms = profile.trial_ms if isinstance(profile, Capacity) else profile.length_ms
        return length_ms - load.warmup_ms
    longest = now_ms = since_ms = 0
    level = None
    for first, last, ms in stretches:
        since_ms = since_ms if first == last == level else now_ms
        now_ms, level = now_ms + ms, last if first == last else None
        if first == last:
            longest = max(longest, now_ms - max(since_ms, load.warmup_ms))
    return longest
