"""A gRPC server on grpcio, in a process of its own, for tests and benchmarks."""

import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import Any

from bench.peers import Missing
from signallab.protocols.grpc.protos import ProtoFile

#: `Plain` has no package. `shop.Shop` imports a file from another folder, and well-known types.
#: No file imports `gift.proto`.
PROTOS = {
    "plain.proto": """
        syntax = "proto3";
        message Word { string text = 1; }
        service Plain { rpc Echo(Word) returns (Word); }
    """,
    "shop/money.proto": """
        syntax = "proto3";
        package shop;
        message Money { int64 cents = 1; }
    """,
    "shop/api/shop.proto": """
        syntax = "proto3";
        package shop;
        import "shop/money.proto";
        import "google/protobuf/any.proto";
        import "google/protobuf/timestamp.proto";
        message Ask {
            string item_name = 1; int32 count = 2; int32 fail = 3; int32 pause_ms = 4;
            bool gzip = 5;
        }
        message Item {
            string item_name = 1; int32 number = 2; Money price = 3;
            google.protobuf.Timestamp at = 4;
        }
        message Parcel { repeated google.protobuf.Any contents = 1; }
        service Shop {
            rpc Get(Ask) returns (Item);
            rpc List(Ask) returns (stream Item);
            rpc Upload(stream Ask) returns (Item);
            rpc Chat(stream Ask) returns (stream Item);
            rpc Watch(stream Ask) returns (stream Item);
            rpc Wrap(Parcel) returns (Parcel);
        }
    """,
    "gift.proto": """
        syntax = "proto3";
        package gifts;
        import "shop/money.proto";
        message Gift { string wish = 1; shop.Money worth = 2; }
        message Card { string text = 1; }
    """,
}
LOGIN = "Bearer open"


@dataclass
class GrpcPeer:
    """`target` has reflection. `secure_target` has TLS too, and `bare_target` has neither.
    `locked_target` has reflection, and wants an `authorization` that begins with `LOGIN`."""

    target: str
    secure_target: str
    bare_target: str
    locked_target: str
    folder: Path
    process: subprocess.Popen[str]

    def calls(self) -> int:
        """How often `Get` has been called, by the server's own count."""
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    @property
    def shop_proto(self) -> Path:
        return self.folder / "shop/api/shop.proto"


@contextmanager
def grpc_peer(certificate: Path | None = None, prefix: Sequence[str] = ()) -> Iterator[GrpcPeer]:
    """`certificate` is a PEM file with the key and the chain."""
    if not all(map(find_spec, ("grpc", "grpc_tools", "grpc_reflection"))):
        raise Missing("the grpc extra is not installed")
    with tempfile.TemporaryDirectory(prefix="grpc-") as name:
        folder = Path(name)
        for path, text in PROTOS.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        command = [*prefix, sys.executable, "-m", __name__, name, str(certificate or "")]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                assert process.stdout
                plain, secure, bare, locked = process.stdout.readline().split()
                yield GrpcPeer(plain, secure, bare, locked, folder, process)
            finally:
                process.kill()


class _Shop:
    """`fail` is the status to end with."""

    def __init__(self, item: Any) -> None:
        self._item = item
        self.calls: list[None] = []

    def get(self, ask: Any, context: Any) -> Any:
        self.calls.append(None)
        if ask.pause_ms:
            time.sleep(ask.pause_ms / 1000)
        who = dict(context.invocation_metadata()).get("x-who", "")
        context.set_trailing_metadata([("x-seen", who)])
        self._fail_if_asked(ask, context)
        if ask.gzip:
            context.set_compression(2)
        name = ask.item_name * (ask.count or 1)
        return self._item(item_name=name, price={"cents": 250}, at={"seconds": 86_400})

    def stream(self, ask: Any, context: Any) -> Iterator[Any]:
        for number in range(ask.count):
            if not context.is_active():
                return
            time.sleep(ask.pause_ms / 1000)
            yield self._item(item_name=ask.item_name, number=number)
        self._fail_if_asked(ask, context)

    def upload(self, asks: Iterator[Any], context: Any) -> Any:
        """The answer has the number of messages, and a checksum of their names in order."""
        number = checksum = 0
        for ask in asks:
            self._fail_if_asked(ask, context)
            number, checksum = number + 1, zlib.crc32(ask.item_name.encode(), checksum)
        return self._item(item_name=str(checksum), number=number)

    def chat(self, asks: Iterator[Any], context: Any) -> Iterator[Any]:
        for number, ask in enumerate(asks):
            self._fail_if_asked(ask, context)
            yield self._item(item_name=ask.item_name, number=number)

    def watch(self, asks: Iterator[Any], context: Any) -> Iterator[Any]:
        """It goes on for as long as the client keeps its side open."""
        reading = Thread(target=_read_all, args=[asks], daemon=True)
        reading.start()
        while reading.is_alive():
            yield self._item(item_name="change")
            reading.join(0.02)

    def wrap(self, parcel: Any, _: Any) -> Any:
        """It adds a `gifts.Card` that says "hi"."""
        parcel.contents.add(type_url="type.googleapis.com/gifts.Card", value=b"\n\x02hi")
        return parcel

    def _fail_if_asked(self, ask: Any, context: Any) -> None:
        import grpc

        if ask.fail:
            status = next(each for each in grpc.StatusCode if each.value[0] == ask.fail)
            context.abort(status, "no such thé")


def _read_all(asks: Iterator[Any]) -> None:
    import grpc

    with suppress(grpc.RpcError):
        list(asks)


class _Login:
    """An interceptor that refuses every call without `LOGIN`, those of reflection too."""

    def intercept_service(self, proceed: Any, call: Any) -> Any:
        import grpc

        def refuse(_: Any, context: Any) -> None:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "log in")

        if dict(call.invocation_metadata).get("authorization", "").startswith(LOGIN):
            return proceed(call)
        return grpc.stream_unary_rpc_method_handler(refuse)


def _serve(folder: Path, certificate: str) -> None:
    import grpc
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from grpc_reflection.v1alpha import reflection

    pool = descriptor_pool.Default()
    for path in ("plain.proto", "shop/api/shop.proto", "gift.proto"):
        compiled = ProtoFile.read(folder / path)["base64"]
        for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
            pool.Add(file)
    word, ask, item, parcel = (
        message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        for name in ("Word", "shop.Ask", "shop.Item", "shop.Parcel")
    )
    shop, codec = _Shop(item), (ask.FromString, item.SerializeToString)
    unary = grpc.unary_unary_rpc_method_handler
    services = {
        "Plain": {"Echo": unary(lambda said, _: said, word.FromString, word.SerializeToString)},
        "shop.Shop": {
            "Get": unary(shop.get, *codec),
            "List": grpc.unary_stream_rpc_method_handler(shop.stream, *codec),
            "Upload": grpc.stream_unary_rpc_method_handler(shop.upload, *codec),
            "Chat": grpc.stream_stream_rpc_method_handler(shop.chat, *codec),
            "Watch": grpc.stream_stream_rpc_method_handler(shop.watch, *codec),
            "Wrap": unary(shop.wrap, parcel.FromString, parcel.SerializeToString),
        },
    }
    handlers = [grpc.method_handlers_generic_handler(*each) for each in services.items()]
    options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
    servers = described, bare, locked = [
        grpc.server(ThreadPoolExecutor(16), handlers, interceptors, options)
        for interceptors in ([], [], [_Login()])
    ]
    for server in (described, locked):
        reflection.enable_server_reflection(list(services), server)
    ports = [described.add_insecure_port("127.0.0.1:0"), 0]
    ports += (server.add_insecure_port("127.0.0.1:0") for server in (bare, locked))
    if certificate:
        pem = Path(certificate).read_bytes()
        ports[1] = described.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)])
        )
    for server in servers:
        server.start()
    print(*(f"127.0.0.1:{port}" for port in ports), flush=True)
    for _ in sys.stdin:  # It ends when its parent does.
        print(len(shop.calls), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2])
