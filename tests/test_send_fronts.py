"""Each field of a sending node reaches the engine, and the same way from all three fronts.

No engine runs here: each front's client only records the command that it is given.
"""

import asyncio
import shlex
from contextlib import asynccontextmanager
from types import SimpleNamespace

import msgspec
import pytest

from cli_front.commands.send import send
from cli_front.declaring import declare
from cli_front.options import EngineFlags
from cli_front.output import Output
from cli_front.send_flags import send_flags
from mcp_front.results import read_arguments
from mcp_front.schemas import input_schema
from mcp_front.tools import LAB
from mcp_front.tools.sends import tool_for
from signallab import Lab
from signallab.documents.nodes import Send
from signallab.protocols.grpc.nodes import Grpc
from signallab.protocols.http.request import Request
from signallab.protocols.mcp.nodes import Mcp
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.sending import SendOptions
from signallab.protocols.udp.nodes import Udp
from signallab.protocols.ws.nodes import WsConnect, WsSend
from signallab.wording import wording

NODES = {
    "http": [Request],
    "grpc": [Grpc],
    "mcp": [Mcp],
    "ws": [WsConnect, WsSend],
    "mqtt": [Mqtt],
    "osc": [Osc],
    "udp": [Udp],
}
#: What needs a run: a single datagram waits for no answer, and a single exchange has one socket.
ONLY_IN_A_RUN = {"osc": {"reply"}, "udp": {"reply"}, "ws": {"connection", "auto_reply", "ping_ms"}}
ONLY_IN_A_RUN["http"] = {"redirect_method", "omit_headers"}  # Imported journeys have these.
#: The plainest send: the arguments of the tool and the command's words.
PLAIN = {
    "http": ({"url": "127.0.0.1:9"}, "GET 127.0.0.1:9"),
    "grpc": ({"target": "127.0.0.1:9", "method": "a.B/C"}, "127.0.0.1:9 a.B/C"),
    "mcp": ({"url": "127.0.0.1:9"}, "127.0.0.1:9"),
    "ws": ({"url": "ws://127.0.0.1:9"}, "ws://127.0.0.1:9"),
    "mqtt": ({"broker": "127.0.0.1:9", "topic": "t"}, "127.0.0.1:9 t"),
    "osc": ({"target": "127.0.0.1:9", "address": "/a"}, "127.0.0.1:9 /a"),
    "udp": ({"target": "127.0.0.1:9", "text": "a"}, "127.0.0.1:9 --text a"),
}
#: For each node's field: the tool's arguments and the command's words that set it. Words that
#: begin with a flag follow the plain ones, and any others replace them.
TLS = {"tls": {"verify": False}}, "-k"
CONNECT_TO = {"connect_to": "127.0.0.2"}, "--resolve 127.0.0.1:9:127.0.0.2"
MULTICAST = {"multicast": {"ttl": 0}}, "--ttl 0"
SAMPLES = {
    "http": {
        "method": ({"method": "put"}, "PUT 127.0.0.1:9"),
        "url": ({"url": "https://127.0.0.1:8"}, "GET https://127.0.0.1:8"),
        "headers": ({"headers": {"A": "b"}}, "-H 'A: b'"),
        "body": ({"body": ""}, "--body ''"),
        "timeout_ms": ({"timeout_ms": 5}, "--timeout 5"),
        "auth": ({"auth": {"scheme": "bearer", "token": "t"}}, "--bearer t"),
        "body_file": ({"body_file": "binary"}, "--body @binary"),
        "form": ({"form": {"a": "b"}}, "--field a=b"),
        "multipart": ({"multipart": {"a": {"file": "binary"}}}, "-F a=@binary"),
        "version": ({"version": "2"}, "--http2"),
        "tls": TLS,
        "connect_to": CONNECT_TO,
        "proxy": ({"proxy": "127.0.0.1:3128"}, "--proxy 127.0.0.1:3128"),
        "reuse": ({"reuse": False}, "--no-reuse"),
        "follow_redirects": ({"follow_redirects": False}, "--no-follow"),
        "stream": ({"stream": "sse"}, "--stream sse"),
        "stream_max_ms": ({"stream": "sse", "stream_max_ms": 5}, "--stream sse --stream-max-ms 5"),
        "stream_max_events": (
            {"stream": "sse", "stream_max_events": 5},
            "--stream sse --stream-max-events 5",
        ),
    },
    "grpc": {
        "target": ({"target": "grpcs://127.0.0.1"}, "grpcs://127.0.0.1/a.B/C"),
        "method": ({"method": "a.B/D"}, "127.0.0.1:9 a.B/D"),
        "message": ({"message": {"a": 1}}, """--body '{"a":1}'"""),
        "keep_open": ({"keep_open": True}, "--keep-open"),
        "metadata": ({"metadata": {"a": "b"}}, "-H 'a: b'"),
        "proto": ({"proto_file": "binary"}, "--proto binary"),
        "tls": TLS,
        "connect_to": CONNECT_TO,
        "timeout_ms": ({"timeout_ms": 5}, "--timeout 5"),
        "expect_status": None,  # It judges the reply, which tests/mcp_front/test_sends.py tries.
        "stream_max_ms": ({"stream_max_ms": 5}, "--stream-max-ms 5"),
        "stream_max_events": ({"stream_max_events": 5}, "--stream-max-events 5"),
    },
    "mcp": {
        "url": ({"url": "https://127.0.0.1:8/mcp"}, "https://127.0.0.1:8/mcp"),
        "tool": ({"tool": "add"}, "127.0.0.1:9 add"),
        "arguments": ({"arguments": {"a": 1}}, """--body '{"a":1}'"""),
        "headers": ({"headers": {"A": "b"}}, "-H 'A: b'"),
        "auth": ({"auth": {"scheme": "bearer", "token": "t"}}, "--bearer t"),
        "protocol_version": ({"protocol_version": "2026-07-28"}, "--protocol-version 2026-07-28"),
        "tls": TLS,
        "connect_to": CONNECT_TO,
        "proxy": ({"proxy": "http://127.0.0.1:8"}, "--proxy http://127.0.0.1:8"),
        "timeout_ms": ({"timeout_ms": 5}, "--timeout 5"),
    },
    "ws": {
        "url": ({"url": "wss://127.0.0.1:8"}, "wss://127.0.0.1:8"),
        "headers": ({"headers": {"A": "b"}}, "-H 'A: b'"),
        "auth": ({"auth": {"scheme": "bearer", "token": "t"}}, "--bearer t"),
        "protocols": ({"protocols": ["a", "b"]}, "--protocol a --protocol b"),
        "timeout_ms": ({"connect_timeout_ms": 5}, "--connect-timeout 5"),
        "tls": TLS,
        "connect_to": CONNECT_TO,
        "text": ({"text": ""}, "--text ''"),
        "binary": ({"hex": "ff"}, "--hex ff"),
        "reply": ({"expect_regex": "a+"}, "--expect-regex a+"),
    },
    "mqtt": {
        "host": ({"broker": "127.0.0.2:9"}, "127.0.0.2:9 t"),
        "port": ({"broker": "127.0.0.1"}, "127.0.0.1 t"),
        "url": ({"broker": "ws://127.0.0.1:9/m"}, "ws://127.0.0.1:9/m t"),
        "topic": ({"topic": "u"}, "127.0.0.1:9 u"),
        "payload": ({"payload": {}}, "127.0.0.1:9 t {}"),
        "qos": ({"qos": 2}, "--qos 2"),
        "retain": ({"retain": True}, "--retain"),
        "username": ({"username": "a"}, "-u a"),
        "password": ({"password": "b:c"}, "-u :b:c"),
        "hex": ({"hex": "ff"}, "--hex ff"),
        "version": ({"version": 5}, "--mqtt-version 5.0"),
        "properties": (
            {"version": 5, "properties": {"expiry_s": 1, "user": {"a": "b"}}},
            "--mqtt-version 5 --property expiry_s=1 --property user.a=b",
        ),
        "client_id": ({"client_id": "a"}, "--client-id a"),
        "keep_alive_s": ({"keep_alive_s": 0}, "--keep-alive 0"),
        "will": (
            {"will": {"topic": "w", "payload": "p", "qos": 1, "retain": True, "trigger": True}},
            "--will w=p --will-qos 1 --will-retain --trigger-will",
        ),
        "tls": TLS,
    },
    "osc": {
        "target": ({"target": "127.0.0.1:8"}, "127.0.0.1:8 /a"),
        "address": ({"address": "/b"}, "127.0.0.1:9 /b"),
        "args": ({"args": [-1, "a"]}, "127.0.0.1:9 /a -1 a"),
        "bundle": ({"address": "", "bundle": [{"address": "/a"}]}, "--bundle"),
        "time_tag": ({"time_tag": "+1s"}, "--time-tag +1s"),
        "transport": ({"transport": "tcp-slip"}, "--transport tcp-slip"),
        "multicast": MULTICAST,
    },
    "udp": {
        "target": ({"target": "127.0.0.1:8"}, "127.0.0.1:8 --text a"),
        "text": ({"text": ""}, "127.0.0.1:9 --text ''"),
        "hex": ({"text": None, "hex": "ff"}, "127.0.0.1:9 --hex ff"),
        "multicast": MULTICAST,
    },
}


class Asked(Exception):
    """Carries the command out of the front, in place of a reply."""


def record(command):
    raise Asked(command)


def asked_by(front, *arguments):
    with pytest.raises(Asked) as asked:
        front(*arguments)
    return asked.value.args[0]


def tool(name, arguments):
    found = next(each for each in LAB.tools if each.name == f"send_{name}")

    async def call():
        options = await read_arguments(found, arguments, wording("en"))
        await found.perform(options, SimpleNamespace(client=SimpleNamespace(call=record)))

    asyncio.run(call())


def command_line(name, words):
    command = declare(name, send[name])
    with command.make_context(name, shlex.split(words), obj=Output()) as context:
        command.invoke(context)


def python(name, arguments):
    lab = Lab.__new__(Lab)
    lab._client = SimpleNamespace(call=record)
    keywords = dict(arguments)
    if name in ("udp", "mqtt") and "hex" in keywords:  # `payload` takes bytes as they are.
        keywords["payload"] = bytes.fromhex(keywords.pop("hex"))
    elif name == "udp":
        keywords["payload"] = keywords.pop("text")
    getattr(lab, f"send_{name}")(**keywords)


@pytest.fixture(autouse=True)
def _no_engine(monkeypatch, tmp_path):
    @asynccontextmanager
    async def connected(_):
        yield SimpleNamespace(call=record)

    monkeypatch.setattr(EngineFlags, "connected", connected)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "binary").write_bytes(b"\xff\0")


@pytest.mark.parametrize("name", NODES)
def test_every_field_of_the_node_is_tried_below(name):
    fields = {field for node in NODES[name] for field in node.__struct_fields__}
    sending_fields = fields - set(Send.__struct_fields__) - ONLY_IN_A_RUN.get(name, set())
    assert sending_fields == set(SAMPLES[name])


@pytest.mark.parametrize(
    ("name", "field"),
    [(name, field) for name, fields in SAMPLES.items() for field in fields if fields[field]],
)
def test_a_field_changes_the_command_in_the_same_way_from_every_front(name, field):
    plain, plain_words = PLAIN[name]
    arguments, words = SAMPLES[name][field]
    command = asked_by(tool, name, plain | arguments)
    assert command != asked_by(tool, name, plain)
    assert command == asked_by(python, name, plain | arguments)
    assert command == asked_by(
        command_line, name, f"{plain_words} {words}" if words[0] == "-" else words
    )


@pytest.mark.parametrize("name", PLAIN)
def test_a_tool_takes_the_empty_arguments_that_a_model_fills_in_as_absent(name):
    found = next(each for each in LAB.tools if each.name == f"send_{name}")
    empty = {"string": "", "object": {}, "array": [], "integer": 0, "number": 0, "boolean": False}
    filled = {
        key: schema.get("default", empty[schema["type"]])
        for key, schema in input_schema(found)["properties"].items()
        if key not in found.arguments.may_be_empty
    }
    plain = PLAIN[name][0]
    assert asked_by(tool, name, filled | plain) == asked_by(tool, name, plain)


def test_a_new_field_of_a_node_is_offered_without_being_declared():
    class Ping(Send):
        hop_limit: int = 64
        fragment: bool = True

    class PingOptions(SendOptions):
        node = Ping

    def ping(flags: send_flags(PingOptions)):
        return flags.read()

    command = declare("ping", ping)
    with command.make_context("ping", ["--hop-limit", "3", "--no-fragment"], obj=Output()) as line:
        assert msgspec.structs.asdict(command.invoke(line)) == {"hop_limit": 3, "fragment": False}
    assert list(input_schema(tool_for(PingOptions))["properties"]) == ["hop_limit", "fragment"]
