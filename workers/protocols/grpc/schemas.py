"""A method's message types, which turn JSON into protobuf and back."""

from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from typing import Any, TypeAlias

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError, EncodeError

from signallab.documents.files import parse_json
from signallab.errors import LabError, located
from signallab.problems import Path
from signallab.protocols.grpc.nodes import parse_method
from signallab.text import cut, nearest
from workers.protocols.grpc.plain import PlainWriter, has_own_json
from workers.protocols.grpc.wire import framed

Descriptor: TypeAlias = descriptor_pb2.FileDescriptorProto

#: The most types of an `Any` that a server is asked about, for one method.
MAX_LOOKUPS = 1000

#: protobuf raises SystemError for a name that holds half of a surrogate pair.
_REFUSALS = json_format.Error, EncodeError, TypeError, ValueError, OverflowError, SystemError
_parse = msgspec.json.Decoder().decode
# An `Any` may hold a well-known type that no file imports. This puts them into the default pool.
for _name in ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"):
    import_module(f"google.protobuf.{_name}_pb2")


class AnyTypes:
    """The types that an `Any` may hold. json_format takes this in place of a descriptor pool."""

    def __init__(self, pool: Any) -> None:
        #: A type that the latest encoding or decoding lacked.
        self.missing = ""
        self._pools = pool, descriptor_pool.Default()
        #: For each type that the server was asked about, a pool of the files that it gave.
        self._looked_up: dict[str, Any] = {}

    def FindMessageTypeByName(self, name: str) -> Any:
        for pool in filter(None, (*self._pools, self._looked_up.get(name))):
            with suppress(KeyError):
                return pool.FindMessageTypeByName(name)
        self.missing = name
        raise KeyError(name)

    def may_look_up(self, error: LabError) -> bool:
        """Whether this error is for the `missing` type, and the server may still be asked."""
        is_new = self.missing not in self._looked_up and len(self._looked_up) < MAX_LOOKUPS
        return is_new and error.code == "grpc.type_unknown"

    def add(self, name: str, files: list[Descriptor]) -> None:
        self._looked_up[name] = _pool_of({each.name: each for each in files})


class Method:
    """One method of a service, as these files describe it."""

    def __init__(self, files: Iterable[Descriptor], written: str) -> None:
        by_name = {each.name: each for each in files}
        pool = _pool_of(by_name)
        service, name = parse_method(written)
        self.name = f"{service}/{name}"
        known = [
            f"{each.package}.{offered.name}/{method.name}".removeprefix(".")
            for each in by_name.values()
            for offered in each.service
            for method in offered.method
        ]
        if self.name not in known:
            raise unknown_method(self.name, known)
        found = pool.FindServiceByName(service).methods_by_name[name]
        self.target = f"/{self.name}".encode()
        #: Whether the client sends a stream of messages, and whether the server does.
        self.takes_stream: bool = found.client_streaming
        self.is_streaming: bool = found.server_streaming
        self.may_hold_any = "google/protobuf/any.proto" in by_name
        self.any_types = AnyTypes(pool)
        self._request = message_factory.GetMessageClass(found.input_type)
        self._plain = PlainWriter(found.input_type)
        self._is_object = not has_own_json(found.input_type)
        self._response = message_factory.GetMessageClass(found.output_type)

    def encode(self, text: str) -> bytes:
        """A request's body from its JSON, which is a message or a list of them. A hot path."""
        try:
            value = _parse(text)
        except (ValueError, RecursionError):
            with located(field="message"):
                value = parse_json(text.strip() or "{}", "message")
        if type(value) is list and self.takes_stream:
            messages = [self.encode_one(each, ("message", at)) for at, each in enumerate(value)]
            return b"".join(map(framed, messages))
        if type(value) is list and self._is_object:
            raise LabError("grpc.one_message", field="message", name=self.name)
        return framed(self.encode_one(value, ("message",)))

    def encode_one(self, value: Any, field: Path) -> bytes:
        """One message from its parsed JSON. A hot path."""
        try:
            return self._plain.write(value)
        except (KeyError, TypeError, ValueError):
            return self.encode_any_spelling(value, field)

    def encode_any_spelling(self, value: Any, field: Path) -> bytes:
        """The same by protobuf's library, which also says what is wrong with a message."""
        message, self.any_types.missing = self._request(), ""
        try:
            if self._is_object and type(value) is not dict:
                raise TypeError("A message is a JSON object.")
            json_format.ParseDict(value, message, descriptor_pool=self.any_types)
            encoded: bytes = message.SerializeToString()
        except _REFUSALS as error:
            if self.any_types.missing:
                raise _unknown_type(self.any_types.missing, field) from None
            name, detail = message.DESCRIPTOR.full_name, cut(" ".join(str(error).split()), 600)
            raise LabError("grpc.message_invalid", field=field, type=name, detail=detail) from None
        return encoded

    def decode(self, data: bytes) -> Any:
        """An answer's message as JSON. Fields that have their default are there too."""
        self.any_types.missing = ""
        try:
            return json_format.MessageToDict(
                self._response.FromString(data),
                always_print_fields_with_no_presence=True,
                descriptor_pool=self.any_types,
            )
        except (DecodeError, json_format.Error, TypeError, ValueError) as error:
            if self.any_types.missing:
                raise _unknown_type(self.any_types.missing, ("proto",)) from None
            raise LabError("grpc.answer_invalid", detail=cut(str(error))) from None


def files_in(name: str, content: bytes) -> list[Descriptor]:
    """The files of a descriptor set."""
    try:
        files = list(descriptor_pb2.FileDescriptorSet.FromString(content).file)
    except DecodeError:
        files = []
    if not files:
        raise LabError("grpc.proto_invalid", field="proto", path=name)
    return files


def unknown_method(name: str, known: list[str]) -> LabError:
    """The error lists what there is instead, so that a caller can find its way from it."""
    offered = sorted(known)[:50]
    hint = nearest(name, offered)
    return LabError("grpc.method_unknown", field="method", name=cut(name), offered=offered, **hint)


def _unknown_type(name: str, field: Path) -> LabError:
    return LabError("grpc.type_unknown", field=field, name=cut(name))


def _pool_of(files: dict[str, Descriptor]) -> Any:
    pool = descriptor_pool.DescriptorPool()
    imports = {name: each.dependency for name, each in files.items()}
    try:
        for name in TopologicalSorter(imports).static_order():
            if name not in files:
                raise LabError("grpc.types_invalid", detail=f"{name} is missing")
            pool.Add(files[name])
    except (TypeError, CycleError) as error:
        raise LabError("grpc.types_invalid", detail=cut(str(error))) from None
    return pool
