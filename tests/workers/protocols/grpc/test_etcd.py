"""A real etcd, whose Watch is a stream in both directions."""

import re
import subprocess
from base64 import b64decode

import pytest

from bench.peers import program
from signallab.protocols.grpc.protos import ProtoFile
from tests.engines import PATIENCE_S, eventually, last_step
from tests.workers.load.targets import flat_out
from tests.workers.protocols.calls import LONG, request

#: Debian's etcd has no reflection. These are the few fields of its API that the test needs.
PROTO = """
syntax = "proto3";
package etcdserverpb;
message Pair { bytes key = 1; bytes value = 5; }
message Event { Pair kv = 2; }
message PutRequest { bytes key = 1; bytes value = 2; }
message PutResponse {}
message Create { bytes key = 1; }
message WatchRequest { Create create_request = 1; }
message WatchResponse { bool created = 3; repeated Event events = 11; }
service KV { rpc Put(PutRequest) returns (PutResponse); }
service Watch { rpc Watch(stream WatchRequest) returns (stream WatchResponse); }
"""


@pytest.fixture
def etcd(tmp_path):
    """Gives its `host:port`."""
    anywhere = "http://127.0.0.1:0"
    command = [program("etcd"), "--data-dir", tmp_path / "data", "--listen-peer-urls", anywhere]
    command += ["--listen-client-urls", anywhere, "--advertise-client-urls", anywhere]
    command += ["--heartbeat-interval", "10", "--election-timeout", "100"]
    command += ["--enable-grpc-gateway=false"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            serving = (line for line in process.stderr if re.search("serving.* client", line))
            yield re.search(r"127\.0\.0\.1:\d+", next(serving))[0]
        finally:
            process.kill()


def test_a_watch_sees_the_puts_of_a_load(engine, etcd, tmp_path):
    (tmp_path / "etcd.proto").write_text(PROTO)
    proto = {"name": "etcd", **ProtoFile.read(tmp_path / "etcd.proto")}
    call, key = {"type": "grpc", "target": etcd, "proto": proto, **LONG}, "{{base64('lamp')}}"
    puts = {
        "method": "etcdserverpb.KV/Put",
        "message": {"key": key, "value": "{{base64(counter)}}"},
        "load": flat_out(30_000, count=20, vary=True),
    }
    watch = {
        "method": "etcdserverpb.Watch/Watch",
        "message": [{"create_request": {"key": key}}],
        "keep_open": True,
        "stream_max_events": 21,  # The first says that the watch exists.
    }
    seen = {"id": "seen", "type": "extract", "variable": "seen", "from": "json", "expr": "$"}
    watching, _ = engine.begin(call | watch, seen)
    metrics = request(f"http://{etcd}/metrics")
    eventually(lambda: "mvcc_watcher_total 1" in engine.call(metrics).body)
    assert engine.run(call | puts).passed
    result = watching.result(PATIENCE_S)
    assert result.passed, result.error
    created, *changes = last_step(result, "seen").vars["seen"]
    values = [b64decode(event["kv"]["value"]) for each in changes for event in each["events"]]
    assert created["created"] and values == [b"%d" % number for number in range(1, 21)]
