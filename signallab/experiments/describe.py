"""The guide to documents that a model reads, derived from the types themselves."""

import re
from functools import cache
from pathlib import Path
from typing import Any, get_args

from signallab.documents.fields import fields_of
from signallab.documents.files import read_json
from signallab.documents.loads import Load
from signallab.documents.relays import Impairments
from signallab.documents.shapes import Shapes, doc
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import MAX_NODES, Experiment
from signallab.experiments.nodes.registry import node_types
from signallab.protocols.osc.parts import OscArg
from signallab.templating import fakes
from signallab.text import compact_json, cut, nearest

NODE_TYPES: dict[str, type[nodes.Node]] = {
    str(kind.__struct_config__.tag): kind for kind in node_types()
}
_PROTOCOLS = {kind.__struct_config__.tag: kind for kind in get_args(Emulator)}
#: Short answers to common needs. Each file has a `description` and a document's `nodes`.
_RECIPES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.json"))}
TOPICS = (
    *("index", "document", "templates", "load", "emulators"),
    *(f"emulators.{protocol}" for protocol in _PROTOCOLS),
    "recipes",
    *(f"recipes.{name}" for name in _RECIPES),
)

_PART_NAMES: dict[type, str] = {
    nodes.Retry: "retry",
    nodes.Repeat: "repeat",
    OscArg: "osc_arg",
    Impairments: "relay_profile",
}
_DESCRIBED_ELSEWHERE = {Load: "see load"} | dict.fromkeys(_PROTOCOLS.values(), "see emulators")
#: These are left out of each node's fields. Only a journey's `on_failure` has a meaning of its own.
_OF_A_JOURNEY = ("id", "x", "y")
_OF_EVERY_NODE = (*_OF_A_JOURNEY, "on_failure")
_OF_EVERY_EMULATOR = ("name", "bind", "outage", "state")
_OF_THE_DOCUMENT = ("description", "fields", "example")
_FLOW = (
    "Every node has an id and a type. Times are in ms. "
    "The output is `next` unless stated. Several edges from one output run in parallel. "
    "The first failure ends the run. A response check or extract needs an http node without "
    "load before it. A wait sees what arrived since its branch's latest send began; a time-out "
    "fails it unless the `timeout` output is wired. Regexes are RE2."
)
_TEMPLATES = {
    "syntax": "{{ expression }} in any templated field; \\{{ is literal. Values go in unquoted, "
    "objects as JSON. An unknown name is an error. A body written as an object stays JSON: a "
    "string that is just {{json(x)}} keeps the type of x. Numbers take templates of parameters; "
    "port, a delay's ms and times also of variables.",
    "expressions": {
        "name, vars.name, params.name": 'a variable, else a parameter; parts: .field, [0], ["a b"]',
        "secret.NAME": "SIGNALLAB_SECRET_NAME or a file of the secrets folder; masked in results",
        "run.id, run.seed, node.id": "",
        "now, now.iso": "Unix ms; UTC",
        "counter": "this node's executions so far, from 1",
        'uuid, random_int(1, 6), random_float(0, 1, digits=3), pick(a, "b c")': "from the seed",
        "random_item(list), fake(email)": f"from the seed; fake: {', '.join(fakes.KINDS)}",
        'date("%Y-%m-%d", "+7d", zone="UTC")': 'or "iso", "http", "unix", "unix_ms"; w d h m s ms',
        "json(x), urlencode(x), urldecode(x)": "x as a JSON literal; percent-encoded; decoded",
        "+ - * / // %, x[expression]": "text that spells a number is one; [-1] is the last",
        "default(x, y)": "y if x is absent, null or empty",
        "length(x), number(x), round(x, 2), concat(a, b)": "",
        "base64(x), base64url(x), md5(x), sha256(x), hmac_sha256(key, x)": "digests are hex, "
        'unless the last argument is "base64" or "base64url"',
        'jwt(claims, key, HS256, kid="")': "or RS256, PS256, ES256…; see recipes.jwt",
        "wave(sine, hz=1, min=0, max=1, digits=6)": "or ramp, triangle, square, noise",
        "words(200, 800)": "a prompt of so many words, new from its first; with seed=1, fixed",
        "journey.user, journey.pass": "in a journey, from 1",
        "request.…, state.…": "in an emulator's reply: what it received, and what it keeps",
    },
}
_DOCUMENT_EXAMPLE = {
    "name": "API is up",
    "params": [{"name": "api", "value": "http://127.0.0.1:8080"}],
    "nodes": [
        {"id": "get", "type": "http", "request": {"url": "{{api}}/health"}},
        {"id": "check", "type": "assert_status", "status": 200},
    ],
}
_LOAD_EXAMPLE = {
    "profile": {"shape": "ramp", "from": 0, "to": 2000, "duration_ms": 5000},
    "thresholds": [{"metric": "p99_ms", "op": "lt", "value": 25}],
}
_JOURNEY_EXAMPLE = {
    "id": "journey",
    "type": "journey",
    "data": {"account": {"rows": [{"name": "ann"}, {"name": "bob"}], "order": "per_user"}},
    "setup": [
        {
            "id": "login",
            "type": "http",
            "request": {
                "method": "POST",
                "url": "http://127.0.0.1:8080/login",
                "body": {"name": "{{account.name}}"},
            },
        },
        {"type": "extract", "from": "json", "expr": "$.token", "variable": "token"},
    ],
    "steps": [
        {
            "id": "browse",
            "type": "http",
            "request": {
                "url": "http://127.0.0.1:8080/items",
                "auth": {"scheme": "bearer", "token": "{{token}}"},
            },
        },
        {"type": "delay", "ms": 500, "jitter_ms": 1000},
    ],
    "load": {
        "profile": {"shape": "users", "users": 50, "duration_ms": 10_000},
        "thresholds": [{"step": "browse", "metric": "p95_ms", "op": "lt", "value": 300}],
    },
}
_LOAD = (
    "`load` on a journey or a sending node replaces retry and repeat. The first threshold that "
    "does not hold fails the step. For MQTT, QoS 0 measures only how fast the broker takes "
    "messages, without a latency; QoS 1 and 2 time its acknowledgement, not the delivery."
)


def describe(topic: str | None = None) -> dict[str, Any]:
    """The whole guide, or what it says on some node types and `TOPICS`, with commas between."""
    words = re.findall(r"[^\s,]+", (topic or "").lower())
    known = [*NODE_TYPES, *TOPICS]
    words = [word if word in known else word.removesuffix("s") for word in words]
    for word in words:
        if word not in known:
            near = nearest(word, known)
            raise LabError("node.choice", field="topic", value=cut(word, 40), choices=known, **near)
    if not words:
        return _guide()
    return _index() if "index" in words else _excerpt(words)


def overview() -> dict[str, Any]:
    """The guide in short: each nested field and each emulator only points to its topic."""

    def shallow(described: dict[str, Any], topic: str) -> dict[str, Any]:
        fields = described["fields"].items()
        pointer = f"see topic {topic}"
        flat = {key: shape if isinstance(shape, str) else pointer for key, shape in fields}
        is_long = described["example"] is _JOURNEY_EXAMPLE
        short = {"id": topic, "type": topic, **nodes.Journey.example}
        return described | {"fields": flat} | ({"example": short} if is_long else {})

    guide = _guide()
    pointers = {name: {"description": f"see topic emulators.{name}"} for name in _PROTOCOLS}
    shortened = {
        "nodes": [shallow(node, node["type"]) for node in guide["nodes"]],
        "load": shallow(guide["load"], "load"),
        "emulators": guide["emulators"] | pointers,
    }
    found = _with_parts(guide | shortened)
    found["document"] |= dict.fromkeys(("relay_profile", "one_way"), "see topic impairment")
    return found


def _index() -> dict[str, Any]:
    return {
        "document": {
            "description": _guide()["document"]["description"],
            "example": _DOCUMENT_EXAMPLE,
        },
        "nodes": [
            {"type": name, "description": re.split(r"(?<=\.) ", doc(kind))[0]}
            for name, kind in NODE_TYPES.items()
        ],
        "topics": ["any node type", *TOPICS[1:]],
    }


def _excerpt(words: list[str]) -> dict[str, Any]:
    """The topics, and whatever is needed to use them."""
    guide = _guide()
    if "journey" in words:
        words = [*words, "choose", "group", "http", "extract", "delay", "templates"]
    found: dict[str, Any] = {}
    chosen = [node for node in guide["nodes"] if node["type"] in words]
    if "document" in words:
        found["document"] = guide["document"]
    if chosen:
        found["nodes"] = chosen
    mentioned = compact_json([node["fields"] for node in chosen])
    found |= {k: guide[k] for k in ("templates", "load") if k in words or f"see {k}" in mentioned}
    protocols = [name for name in _PROTOCOLS if f"emulators.{name}" in words]
    if protocols or "emulators" in words or "see emulators" in mentioned:
        emulators = guide["emulators"].items()
        unwanted = _PROTOCOLS.keys() - protocols if protocols else ()
        found["emulators"] = {key: value for key, value in emulators if key not in unwanted}
    recipes = [name for name in _RECIPES if "recipes" in words or f"recipes.{name}" in words]
    if recipes:
        found["recipes"] = {name: read_json(_RECIPES[name]) for name in recipes}
    return _with_parts(found)


def _with_parts(found: dict[str, Any]) -> dict[str, Any]:
    """Add to an excerpt the shared parts that it points to, under `document`."""
    parts = _guide()["document"]
    document = {key: parts[key] for key in _OF_THE_DOCUMENT if "document" in found}
    unread = [found | {"document": document}]
    while unread:
        for name in re.findall(r"see document\.(\w+)", compact_json(unread.pop())):
            if name not in document:
                document[name] = parts[name]
                unread.append(parts[name])
    return found | {"document": document} if document else found


@cache
def _guide() -> dict[str, Any]:
    roots: list[type] = [*NODE_TYPES.values(), Load, *_PROTOCOLS.values()]
    shapes = Shapes(roots, _PART_NAMES, _DESCRIBED_ELSEWHERE)
    rest = {
        "nodes": [_node(name, shapes) for name in NODE_TYPES],
        "templates": _TEMPLATES,
        "load": {"description": _LOAD, "fields": shapes.fields(Load), "example": _LOAD_EXAMPLE},
        "emulators": _emulators(shapes),
    }
    document = {
        "description": f"{doc(Experiment)} {_FLOW}",
        "fields": shapes.fields(Experiment, but=("name", "nodes"))
        | {"name": "text, required", "nodes": f"up to {MAX_NODES} nodes, required"},
        **shapes.parts,
        "example": _DOCUMENT_EXAMPLE,
    }
    return {"document": document, **rest}


def _node(name: str, shapes: Shapes) -> dict[str, Any]:
    kind = NODE_TYPES[name]
    described = {
        "type": name,
        "label": label(name),
        "description": doc(kind),
        "fields": shapes.fields(kind, but=_OF_A_JOURNEY if name == "journey" else _OF_EVERY_NODE),
        "outputs": list(kind.outputs),
        "optional_outputs": list(kind.optional_outputs),
        "example": {"id": name, "type": name, **kind.example},
    }
    if name != "journey":
        return described
    steps = ", ".join(step for step, step_kind in NODE_TYPES.items() if step_kind.in_journey)
    description = f"{doc(kind)} Steps may be: {steps}."
    return described | {"description": description, "example": _JOURNEY_EXAMPLE}


def label(node_type: str) -> str:
    """A node type as a title: `wait_ws` becomes "Wait WebSocket"."""
    acronyms = {"ws": "WebSocket"} | {
        each: each.upper() for each in ("json", "url", "http", "osc", "udp", "tcp", "mqtt")
    }
    words = " ".join(acronyms.get(word, word) for word in node_type.split("_"))
    return words[:1].upper() + words[1:]


def _emulators(shapes: Shapes) -> dict[str, Any]:
    first = next(iter(_PROTOCOLS.values()))
    own = tuple(each.name for each in fields_of(first) if each.name not in _OF_EVERY_EMULATOR)
    return {
        "description": "The first rule that matches answers. Replies are templates over request, "
        "state, parameters, generators and counter; patterns take parameters only.",
        "fields": {"protocol": "|".join(_PROTOCOLS)} | shapes.fields(first, but=own),
        **{
            name: {"description": doc(kind), **shapes.fields(kind, but=_OF_EVERY_EMULATOR)}
            for name, kind in _PROTOCOLS.items()
        },
        "example": nodes.EmulatorNode.example["emulator"],
    }
