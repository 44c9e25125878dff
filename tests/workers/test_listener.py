import socket
import subprocess

import pytest

from bench.peers import program
from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.sends import Listen
from tests.engines import Events
from tests.workers.protocols.calls import refusal
from tests.workers.protocols.servers import bundle, send_datagrams, udp_server


def listen(engine, **more):
    """Gives the future, the job's id and its port, once that is open."""
    events = Events()
    future = engine.submit(Listen("127.0.0.1:0", seconds=60, **more), events.put)
    job_id = events.wait_for().job_id
    (job,) = (each for each in engine.call(JobsList()) if each.id == job_id)
    return future, job_id, int(job.params["local"].rpartition(":")[2])


def test_it_reads_oscsend_and_shows_what_is_not_osc_as_text_and_hex(engine):
    heard, _, port = listen(engine, max=2)
    command = [program("oscsend"), "127.0.0.1", str(port), "/dim", "Sfi", "a", "0.1", "7"]
    subprocess.run(command, check=True)
    send_datagrams(port, b"hi\xff", b"one too many")
    first, second = heard.result().received
    typed = [("str", "a"), ("float", 0.1), ("int", 7)]
    args = [{"type": kind, "value": value} for kind, value in typed]
    assert first["osc"] == [{"address": "/dim", "args": args}]
    assert second.pop("from").startswith("127.0.0.1:") and second.pop("ms") >= first["ms"]
    assert second == {"text": "hi\ufffd", "hex": "68 69 ff", "bytes": 3}


def test_a_bundle_dated_far_ahead_holds_nothing_up(engine):
    heard, _, port = listen(engine, max=2)
    send_datagrams(port, bundle(bundle(b"/cue\0\0\0\0", time_tag=2**64 - 1)), b"/ping\0\0\0")
    assert [each["osc"][0]["address"] for each in heard.result().received] == ["/cue", "/ping"]


def test_stopped_it_replies_with_what_it_has(engine):
    heard, job_id, port = listen(engine, protocol="udp")
    send_datagrams(port, b"/a\0\0", b"")
    engine.call(JobStop(job_id))
    assert [each["text"] for each in heard.result().received] == ["/a\0\0", ""]


def test_it_ends_by_itself_when_the_time_is_up(engine):
    assert engine.call(Listen("127.0.0.1:0", seconds=0.1)).received == []


def test_it_joins_a_group_on_the_interface_of_its_bind(engine):
    group = "239.255.77.1"
    heard, _, port = listen(engine, protocol="udp", max=2, groups=[group, group])
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        sender.sendto(b"to all", (group, port))
    send_datagrams(port, b"to one")
    assert {each["text"] for each in heard.result().received} == {"to all", "to one"}


@pytest.mark.parametrize("group", ["127.0.0.1", "ff02::1", "lamps"])
def test_what_is_no_group_for_its_bind_is_refused(engine, group):
    error = refusal(engine, Listen("127.0.0.1:0", groups=[group]))
    assert (error.code, error.field.key) == ("listen.group_invalid", "groups")


def test_a_taken_or_misspelt_bind_is_refused(engine):
    with udp_server() as holder:
        assert refusal(engine, Listen(holder.target)).code == "transport.address_in_use"
    assert refusal(engine, Listen("9000")).code == "node.bind_invalid"
