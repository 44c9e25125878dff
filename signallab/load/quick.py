"""A load or a capacity search from a URL or a script, as an experiment with one load node."""

import math
import re
from typing import Any, NamedTuple

import msgspec

from signallab.credentials import masked_text
from signallab.documents.attaching import attach
from signallab.documents.fields import fields_of, unwrap
from signallab.documents.load_shapes import MAX_DURATION_MS
from signallab.documents.nodes import Send
from signallab.documents.reading import read
from signallab.documents.tables.layout import Layout
from signallab.errors import LabError, located
from signallab.experiments.experiment import Experiment
from signallab.experiments.nodes.registry import node_types
from signallab.load.options import CapacitySearch, FixedLoad, LoadOptions
from signallab.load.scripted import script_journey, title_of
from signallab.network.addresses import with_scheme
from signallab.problems import Problem, problem
from signallab.protocols.mcp.nodes import Mcp
from signallab.scripts.files import names_a_script
from signallab.text import cut

Document = dict[str, Any]

DEFAULT_SECONDS = 10
#: A load that only a count ends, and that has no rate to say when, is given this long.
COUNT_SECONDS = 3600
#: With `data` a load is a journey. These fields keep its step what it is in a load of one node.
_AS_A_STEP: dict[str, Document] = {
    "tcp": {"connection": "load", "reply": {"delimiter": "lf"}},
    "ws_send": {"reply": {"mode": "any"}},
}


class QuickExperiment(NamedTuple):
    """The experiment that some options describe, and the warnings about those options."""

    document: Document
    warnings: list[Problem]


def load_document(url: str, **options: Any) -> Document:
    """For the keywords of `FixedLoad`."""
    return experiment_for(read({"url": url, **options}, FixedLoad)[0]).document


def capacity_document(url: str, **options: Any) -> Document:
    """For the keywords of `CapacitySearch`."""
    return experiment_for(read({"url": url, **options}, CapacitySearch)[0]).document


def experiment_for(options: FixedLoad | CapacitySearch) -> QuickExperiment:
    """This reads the files that the options name."""
    given = options.request | _marked(options, "node")
    if names_a_script(options.url):
        request = given | ({} if options.body is None else {"body": options.body})
        journey = script_journey(options.url, request, table_of(options))
        return _experiment(options, title_of(options.url), [journey | {"load": _load(options)}], [])
    url = options.url
    warnings: list[Problem] = []
    if options.curl.strip():
        from signallab.importing.curl import curl_request

        with located(field="curl"):
            request, warnings = curl_request(options.curl)
        headers = [*request.get("headers", ()), *given.get("headers", ())]
        given = request | given | ({"headers": headers} if headers else {})
        url = given.pop("url")
    url = with_scheme(url)
    with located(field="url"):
        *before, sender = _nodes(url, options, given)
    if sender["type"] == "http" and "method" not in given and _has_body(sender["request"]):
        warnings.append(problem("load.body_with_get", field="method"))
    load = _load(options)
    if options.data:
        nodes = [_journey(before, sender, options) | {"load": load}]
    else:
        nodes = [*before, {"id": "load", **sender, "load": load}]
    return _experiment(options, masked_text(without_login(url)), nodes, warnings)


def _experiment(
    options: LoadOptions, target: str, nodes: list[Document], warnings: list[Problem]
) -> QuickExperiment:
    title = "Capacity" if isinstance(options, CapacitySearch) else "Load"
    head: Document = {"name": options.name or cut(f"{title} {target}", 120)}
    head |= {} if options.seed is None else {"seed": options.seed}
    head |= {"params": options.params} if options.params else {}
    return QuickExperiment(attach(head | {"nodes": nodes}, Experiment), warnings)


def without_login(url: str) -> str:
    """The URL without `user:password@`, so that it can be shown."""
    return re.sub(r"^([^/]*//)[^/?#]*@", r"\1", url)


def _marked(options: LoadOptions, into: str) -> Document:
    """The options that were given, of those that go straight `into` a part of the document."""
    names = [
        each.name for each in fields_of(type(options)) if unwrap(each.type)[1].get("into") == into
    ]
    values = {name: getattr(options, name) for name in names}
    return {name: msgspec.to_builtins(value) for name, value in values.items() if value}


def _nodes(url: str, options: LoadOptions, given: Document) -> list[Document]:
    kinds = {s: kind for kind in node_types() if issubclass(kind, Send) for s in kind.schemes}
    kind = kinds.get(url.partition("://")[0].lower())
    if kind is None:
        schemes = [f"{scheme}://" for scheme in kinds]
        raise LabError("node.url_invalid", value=cut(url, 120), schemes=schemes)
    if given.get("proxy") and {"proxy", "request"}.isdisjoint(kind.__struct_fields__):
        # An unknown key is only a warning, and the load would then go straight to its target.
        raise LabError("load.proxy_unsupported", scheme=url.partition("://")[0])
    if "tool" in given and "http" in kind.schemes:
        kind = Mcp
    given = dict(given)
    body = given.pop("body", None) if options.body is None else options.body
    if options.reply:
        given["reply"] = {"mode": "contains", "pattern": options.reply}
    if "reply" in given and "timeout_ms" in given:
        given["reply"] = {"timeout_ms": given.pop("timeout_ms")} | given["reply"]
    return kind.from_url(url, body, given)


def _has_body(request: Document) -> bool:
    return any(request.get(key) for key in ("body", "body_file", "form", "multipart"))


def table_of(options: LoadOptions) -> Document:
    """The table that `data` and the options beside it describe."""
    layout = {key: getattr(options, f"data_{key}") for key in Layout.__struct_fields__}
    given = {key: value for key, value in layout.items() if value}
    return {"file": options.data, "order": options.data_order or "cycle"} | given


def _journey(before: list[Document], sender: Document, options: LoadOptions) -> Document:
    step = {"id": "request"} | _AS_A_STEP.get(sender["type"], {}) | sender
    return {
        "id": "load",
        "type": "journey",
        "data": {"row": table_of(options)},
        "setup": before,
        "steps": [step],
    }


def _load(options: FixedLoad | CapacitySearch) -> Document:
    load = _marked(options, "load")
    expect = {"status": options.expect_status, "contains": options.expect_body}
    of_body = {"not_contains": options.expect_body_without, "json": options.expect_json}
    expect |= {key: msgspec.to_builtins(value) for key, value in of_body.items() if value}
    if any(expect.values()):
        load["expect"] = expect
    if isinstance(options, FixedLoad):
        return {"profile": _profile(options), **load}
    profile = {"shape": "capacity", "max_rate": options.max_rate}
    if options.trial_seconds:
        profile["trial_ms"] = round(options.trial_seconds * 1000)
    return {"profile": profile, **load}


def _profile(options: FixedLoad) -> Document:
    if options.stages:
        stages = [{"to": each.to, "duration_ms": each.duration_ms} for each in options.stages]
        if options.rate is not None or any(each.per_second for each in options.stages):
            return {"shape": "stages", "from": options.rate or 0, "stages": stages}
        first = {"users": options.users} if options.users else {}
        return {"shape": "users", **first, "stages": stages}
    lasting = {"duration_ms": planned_ms(options)}
    if options.sweep and options.sweep.rate:
        return {"shape": "constant", "rate": options.sweep.rate[0], **lasting}
    if options.sweep:
        return {"shape": "users", "users": options.sweep.users[0], **lasting}
    if options.rate is not None:
        return {"shape": "constant", "rate": options.rate, **lasting}
    if options.users:
        return {"shape": "users", "users": options.users, **lasting}
    return {"shape": "max", **lasting}


def planned_ms(options: FixedLoad) -> int:
    """How long the load, or each level of a sweep, may last."""
    if options.stages:
        return sum(stage.duration_ms for stage in options.stages)
    if options.seconds or not options.count:
        return round((options.seconds or DEFAULT_SECONDS) * 1000)
    rate = min(options.sweep.rate, default=None) if options.sweep else options.rate
    seconds = options.count / rate if rate else COUNT_SECONDS
    return min(max(math.ceil(seconds * 1000), 100), MAX_DURATION_MS)
