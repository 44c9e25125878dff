"""The guide to documents that a model reads, derived from the types themselves."""

from typing import Any, get_args

import msgspec
from msgspec import inspect

from signallab.documents import nodes
from signallab.documents.emulators import Emulator
from signallab.documents.experiment import MAX_NODES, Experiment
from signallab.documents.fields import fields_of, unwrap
from signallab.documents.loads import Load
from signallab.documents.messages import OscArg
from signallab.documents.relays import Impairments
from signallab.errors import LabError
from signallab.text import compact_json, cut, nearest

NODE_TYPES: dict[str, type[nodes.Node]] = {
    kind.__struct_config__.tag: kind for kind in get_args(nodes.AnyNode)
}
TOPICS = ("templates", "load", "emulators")

# Parts that several nodes have are described once, under `document`.
_SHARED: dict[str, Any] = {
    "retry": nodes.Retry,
    "repeat": nodes.Repeat,
    "osc_arg": OscArg,
    "relay_profile": Impairments,
}
_DESCRIBED_ELSEWHERE = {kind: f"see document.{name}" for name, kind in _SHARED.items()}
_DESCRIBED_ELSEWHERE |= {Load: "see load"} | dict.fromkeys(get_args(Emulator), "see emulators")
_TEMPLATED = {
    "run": "templated",
    "request": "templated",
    "params": "templated with parameters only",
    "setup": "templated with parameters and secrets only",
}
_FLOW = (
    "Every node has an id and a type. Times are in ms. "
    "The output is `next` unless stated. Several edges from one output run in parallel. "
    "The first failure ends the run. A response check or extract needs an http node without "
    "load before it. A wait sees what arrived since its branch's latest send began; a time-out "
    "fails it unless the `timeout` output is wired. Regexes are RE2."
)
_TEMPLATES = {
    "syntax": "{{ expression }} in any templated field; \\{{ is literal. Values go in unquoted, "
    "objects as JSON. An unknown name is an error.",
    "expressions": {
        "name, vars.name, params.name": 'a variable, else a parameter; parts: .field, [0], ["a b"]',
        "secret.NAME": "SIGNALLAB_SECRET_NAME or a file of the secrets folder; masked in results",
        "run.id, run.seed, node.id": "",
        "now, now.iso": "Unix ms; UTC",
        "counter": "this node's executions so far, from 1",
        'uuid, random_int(1, 6), random_float(0, 1, digits=3), pick(a, "b c")': "from the seed",
        "json(x), urlencode(x)": "x as a JSON literal; percent-encoded",
        "request.…": "in an emulator's reply: what it received",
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


def describe(topic: str | None = None) -> dict[str, Any]:
    """The whole guide, or the part about a node type, `templates`, `load` or `emulators`."""
    guide = {
        "document": _document(),
        "nodes": [_node(name) for name in NODE_TYPES],
        "templates": _TEMPLATES,
        "load": {
            "description": "`load` on a sending node replaces retry and repeat. The first "
            "threshold that does not hold fails the step.",
            "fields": _fields(Load),
            "example": _LOAD_EXAMPLE,
        },
        "emulators": _emulators(),
    }
    word = (topic or "").strip().lower()
    if not word:
        return guide
    if word in TOPICS:
        return {word: guide[word]}
    if word not in NODE_TYPES:
        known = [*NODE_TYPES, *TOPICS]
        raise LabError(
            "node.choice", field="topic", value=cut(word, 40), choices=known, **nearest(word, known)
        )
    node = _node(word)
    mentioned = [name for name in TOPICS if f"see {name}" in compact_json(node["fields"])]
    return {
        "document": guide["document"],
        "nodes": [node],
        **{key: guide[key] for key in mentioned},
    }


def _document() -> dict[str, Any]:
    return {
        "description": f"{_doc(Experiment)} {_FLOW}",
        "fields": _fields(Experiment, but=("name", "nodes"))
        | {"name": "text, required", "nodes": f"up to {MAX_NODES} nodes, required"},
        **{name: {"description": _doc(kind), **_fields(kind)} for name, kind in _SHARED.items()},
        "example": _DOCUMENT_EXAMPLE,
    }


def _node(name: str) -> dict[str, Any]:
    kind = NODE_TYPES[name]
    return {
        "type": name,
        "label": label(name),
        "description": _doc(kind),
        "fields": _fields(kind, but=("id", "x", "y")),
        "outputs": list(kind.outputs),
        "optional_outputs": list(kind.optional_outputs),
        "example": {"id": name, "type": name, **kind.example},
    }


def label(node_type: str) -> str:
    acronyms = {"ws": "WebSocket"} | {
        each: each.upper() for each in ("http", "osc", "udp", "tcp", "mqtt")
    }
    words = " ".join(acronyms.get(word, word) for word in node_type.split("_"))
    return words[:1].upper() + words[1:]


def _emulators() -> dict[str, Any]:
    kinds = get_args(Emulator)
    shared = ("name", "bind", "outage")
    return {
        "description": "The first rule that matches answers. Replies are templates over request, "
        "parameters, generators and counter; patterns take parameters only.",
        "fields": {"protocol": "|".join(kind.__struct_config__.tag for kind in kinds)}
        | {key: text for key, text in _fields(kinds[0]).items() if key in shared},
        **{
            kind.__struct_config__.tag: {"description": _doc(kind), **_fields(kind, but=shared)}
            for kind in kinds
        },
        "example": nodes.EmulatorNode.example["emulator"],
    }


def _doc(kind: type) -> str:
    return " ".join((kind.__doc__ or "").split())


def _fields(kind: Any, but: tuple[str, ...] = ()) -> dict[str, Any]:
    return {
        field.encode_name: _required(_shape(field.type))
        if field.required
        else _shape(field.type, field.default)
        for field in fields_of(kind)
        if field.encode_name not in but
    }


def _required(shape: Any) -> Any:
    if isinstance(shape, str):
        return f"{shape}, required"
    return [*shape, "required"] if isinstance(shape, list) else {"required": True, **shape}


def _shape(annotated: inspect.Type, default: Any = None) -> Any:
    """A scalar is a line of text, an object its fields, and a list holds its item's shape."""
    kind, marks = unwrap(annotated)
    note = marks.get("description")
    if "shown" in marks:  # Such as a journey's steps, whose shape would never end.
        return marks["shown"]
    if isinstance(kind, inspect.DictType) and isinstance(kind.value_type, inspect.StructType):
        return {"<name>": _shape(kind.value_type)}
    if isinstance(kind, inspect.StructType) and hasattr(kind.cls, "accept"):  # An attached file.
        return note or _doc(kind.cls)
    match kind:
        case inspect.StructType():
            return _DESCRIBED_ELSEWHERE.get(kind.cls) or _object(kind, note)
        case inspect.UnionType():
            options = [_shape(each) for each in kind.types]
            return options[0] if isinstance(options[0], str) else {"one of": options}
        case inspect.ListType():
            return [_shape(kind.item_type)]
        case inspect.TupleType():
            return "[name, value], templated"
    facts = [_scalar(kind), _TEMPLATED.get(marks.get("sees", "")), note]
    if default not in (None, "", msgspec.NODEFAULT):
        facts.append(f"default {compact_json(default)}".replace('"', ""))
    return ", ".join(filter(None, facts))


def _object(kind: inspect.StructType, note: str | None) -> dict[str, Any]:
    tag = {kind.tag_field: kind.tag} if kind.tag_field else {}
    description = note or _doc(kind.cls)
    return tag | ({"description": description} if description else {}) | _fields(kind.cls)


def _scalar(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType():
            return "|".join(map(str, kind.values))
        case inspect.IntType() | inspect.FloatType():
            name = "int" if isinstance(kind, inspect.IntType) else "number"
            if kind.ge is None:
                return name
            return f"{name} {kind.ge}..{'' if kind.le is None else kind.le}"
        case inspect.BoolType():
            return "bool"
        case inspect.DictType():
            return "object"
        case inspect.AnyType():
            return "any"
    return "text"
