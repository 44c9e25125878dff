"""A method's message types, which turn JSON into protobuf and back."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError, EncodeError

from signallab.documents.files import parse_json
from signallab.errors import LabError, located
from signallab.protocols.grpc.nodes import parse_method
from signallab.text import cut, nearest
from workers.protocols.grpc.plain import PlainReader, has_own_json

Descriptor: TypeAlias = descriptor_pb2.FileDescriptorProto

_parse_object = msgspec.json.Decoder(dict[str, Any]).decode


class Method:
    """One method of a service, as these files describe it."""

    def __init__(self, files: Iterable[Descriptor], written: str) -> None:
        by_name = {each.name: each for each in files}
        self._pool = _pool_of(by_name)
        service, name = parse_method(written)
        known = [
            f"{each.package}.{offered.name}/{method.name}".removeprefix(".")
            for each in by_name.values()
            for offered in each.service
            for method in offered.method
        ]
        if f"{service}/{name}" not in known:
            raise unknown_method(f"{service}/{name}", known)
        found = self._pool.FindServiceByName(service).methods_by_name[name]
        if found.client_streaming:
            raise LabError("grpc.client_streaming", field="method", name=f"{service}/{name}")
        self.target = f"/{service}/{name}".encode()
        self.is_streaming: bool = found.server_streaming
        self._request = message_factory.GetMessageClass(found.input_type)
        self._input, self._plain = found.input_type, PlainReader()
        self._is_plain = not has_own_json(found.input_type)
        self._response = message_factory.GetMessageClass(found.output_type)

    def encode(self, text: str) -> bytes:
        """A request's message from its JSON, whose keys may have either of protobuf's spellings."""
        message = self._request()
        with located(field="message"):
            value = parse_json(text.strip() or "{}", "message")
        try:
            json_format.ParseDict(value, message, descriptor_pool=self._pool)
            encoded: bytes = message.SerializeToString()
        except (json_format.Error, EncodeError, TypeError, ValueError) as error:
            name, detail = message.DESCRIPTOR.full_name, cut(" ".join(str(error).split()), 600)
            raise LabError(
                "grpc.message_invalid", field="message", type=name, detail=detail
            ) from None
        return encoded

    def encode_quickly(self, text: str) -> bytes:
        """As `encode`, for the many messages of a load. A hot path."""
        try:
            arguments = self._plain.arguments(_parse_object(text), self._input)
            encoded: bytes = self._request(**arguments).SerializeToString()
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError, EncodeError):
            return self.encode(text)
        return encoded if self._is_plain else self.encode(text)

    def decode(self, data: bytes) -> Any:
        """An answer's message as JSON. Fields that have their default are there too."""
        try:
            return json_format.MessageToDict(
                self._response.FromString(data),
                always_print_fields_with_no_presence=True,
                descriptor_pool=self._pool,
            )
        except (DecodeError, json_format.Error, TypeError, ValueError) as error:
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
