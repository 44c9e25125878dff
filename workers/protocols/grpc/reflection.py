"""Asks a server for the files that describe one of its services or types."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from signallab.errors import LabError
from signallab.text import cut
from workers.protocols.grpc.schemas import Descriptor, unknown_method

#: The most files that are asked for one by one. Servers usually send a file's imports with it.
MAX_FILES = 1000

#: The two versions have the same messages.
_PATHS = [
    f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
    for version in ("v1", "v1alpha")
]

#: Sends one message to a path, and gives the status, its message, and the messages that came.
Ask = Callable[[str, bytes], Awaitable[tuple[str, str, list[bytes]]]]


class Reflection:
    """The reflection service of one server."""

    def __init__(self, ask: Ask, server: str) -> None:
        self._ask = ask
        self._server = server
        self._paths = list(_PATHS)

    async def files_of_service(self, service: str) -> list[Descriptor]:
        """As `files_of`. If there is no such service, the error lists those that there are."""
        files = await self.files_of(service)
        if not files:
            listed = (await self._question(list_services="*")).list_services_response.service
            raise unknown_method(service, [each.name for each in listed])
        return files

    async def files_of(self, symbol: str) -> list[Descriptor]:
        """The file that declares a service or a type, and all that it imports, or else none."""
        files = await self._files(file_containing_symbol=symbol)
        for _ in range(MAX_FILES):
            missing = {name for each in files.values() for name in each.dependency} - files.keys()
            more = await self._files(file_by_filename=min(missing)) if missing else {}
            if not more.keys() - files.keys():
                break
            files |= more
        return list(files.values())

    async def _files(self, **question: str) -> dict[str, Descriptor]:
        encoded = (await self._question(**question)).file_descriptor_response.file_descriptor_proto
        try:
            return {each.name: each for each in map(Descriptor.FromString, encoded)}
        except DecodeError as error:
            raise LabError("grpc.types_invalid", detail=cut(str(error))) from None

    async def _question(self, **question: str) -> Any:
        request = ServerReflectionRequest(**question).SerializeToString()
        status, said, messages = await self._ask(self._paths[0], request)
        if status == "UNIMPLEMENTED" and len(self._paths) > 1:
            del self._paths[0]
            return await self._question(**question)
        if not messages:
            detail = f"{status}: {said}" if said else status
            raise LabError("grpc.no_reflection", target=self._server, detail=detail)
        try:
            return ServerReflectionResponse.FromString(messages[0])
        except DecodeError as error:
            raise LabError("grpc.types_invalid", detail=cut(str(error))) from None
