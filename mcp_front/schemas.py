"""Input schemas, derived from the argument structs in the plain form that every client loads.

msgspec's own schemas use `$ref` and unions with null, which several clients refuse.
"""

from typing import Any

from msgspec import NODEFAULT, inspect

from mcp_front.tool import Tool
from signallab.documents.attachments import File
from signallab.documents.fields import type_of, unwrap

Schema = dict[str, Any]

_SPELLINGS = {word: word.upper() for word in ("api", "http", "mcp", "mqtt", "osc", "tcp", "udp")}
_SPELLINGS |= {"grpc": "gRPC", "ws": "WebSocket"}
#: A model may well ask for more than a limit up to this, such as 60 seconds.
_LIKELY_MAXIMUM = 1000


def listing(tool: Tool) -> dict[str, Any]:
    """A tool's entry in `tools/list`."""
    return {
        "name": tool.name,
        "title": _title(tool.name),
        "description": tool.description + (f" See {tool.like.name} too." if tool.like else ""),
        "inputSchema": _listed_schema(tool),
        "annotations": {
            "readOnlyHint": tool.read_only,
            "destructiveHint": tool.destructive,
            "openWorldHint": not tool.read_only,
        },
    }


def _listed_schema(tool: Tool) -> Schema:
    """The schema without what a model hardly needs, since it reads the list in every conversation.

    A value that is out of range gets an error that names the range.
    """
    schema = input_schema(tool)
    described = input_schema(tool.like)["properties"] if tool.like else {}
    for name, argument in schema["properties"].items():
        if argument == described.get(name):
            argument.pop("description", None)
        argument.pop("minimum", None)
        argument.pop("additionalProperties", None)
        if argument.get("maximum", 0) > _LIKELY_MAXIMUM:
            del argument["maximum"]
    return schema


def _title(name: str) -> str:
    """`send_http` is shown to people as "Send HTTP"."""
    words = name.replace("-", "_").split("_")
    title = " ".join(_SPELLINGS.get(word, word) for word in words)
    return title[0].upper() + title[1:]


def input_schema(tool: Tool) -> Schema:
    """The JSON Schema of a tool's arguments."""
    return _schema(type_of(tool.arguments))


def _schema(annotated: inspect.Type, default: Any = NODEFAULT) -> Schema:
    kind, marks = unwrap(annotated)
    schema = dict(marks.get("schema") or _shape(kind))
    if "description" in marks:
        schema.setdefault("description", marks["description"])
    if default and isinstance(default, str | int | float) and schema.get("type") != "object":
        schema["default"] = default
    return schema


def _shape(kind: inspect.Type) -> Schema:
    match kind:
        case inspect.StrType():
            return {"type": "string"}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType() | inspect.FloatType():
            name = "integer" if isinstance(kind, inspect.IntType) else "number"
            limits = {"minimum": kind.ge, "maximum": kind.le}
            return {"type": name} | {key: at for key, at in limits.items() if at is not None}
        case inspect.LiteralType():
            name = "string" if isinstance(kind.values[0], str) else "integer"
            return {"type": name, "enum": list(kind.values)}
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type)}
        case inspect.DictType():
            return {"type": "object"}
        case inspect.StructType() if issubclass(kind.cls, File):
            return {"type": "string"}
        case inspect.StructType():
            required = [field.encode_name for field in kind.fields if field.required]
            schema = {"type": "object", "properties": _properties(kind)}
            return schema | ({"required": required} if required else {})
        case inspect.UnionType():
            return _merged([each for each in kind.types if isinstance(each, inspect.StructType)])
        case inspect.AnyType():
            return {}
    raise TypeError(f"give {kind} a schema with shown_as")


def _properties(kind: inspect.StructType) -> dict[str, Schema]:
    return {field.encode_name: _schema(field.type, field.default) for field in kind.fields}


def _merged(structs: list[inspect.StructType]) -> Schema:
    """A tagged union as one object, which has the fields of all its members."""
    key = str(structs[0].tag_field)
    properties = {key: {"type": "string", "enum": [struct.tag for struct in structs]}}
    for struct in structs:
        properties |= _properties(struct)
    return {"type": "object", "properties": properties, "required": [key]}
