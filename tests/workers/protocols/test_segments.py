import errno
import socket
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines import PATIENCE_S
from workers.protocols.udp.segments import BatchSocket


class Counting(socket.socket):
    """A real socket that counts its calls, and can refuse batches as some devices do."""

    batches = singles = 0
    refusal = None

    def sendmsg(self, *arguments):
        self.batches += 1
        if self.refusal:
            raise OSError(self.refusal, "refused")
        return super().sendmsg(*arguments)

    def send(self, data):
        self.singles += 1
        if self.refusal == errno.EAGAIN:
            raise BlockingIOError
        return super().send(data)


def through(datagrams, refusal=None):
    """What a receiver got, the errors, and the sender's socket."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver, Counting(type=socket.SOCK_DGRAM) as own:
        receiver.bind(("127.0.0.1", 0))
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        receiver.settimeout(PATIENCE_S)
        own.connect(receiver.getsockname())
        own.refusal = refusal
        errors = BatchSocket(own).send(datagrams)
        return [receiver.recv(2**16) for _ in range(len(datagrams) - len(errors))], errors, own


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 7, 8, 300]), st.sampled_from([1, 2, 3, 65])), max_size=3
    ),
    st.sampled_from([None, errno.EIO, errno.EINVAL]),
)
def test_every_datagram_arrives_whole_and_in_order(runs, refusal):
    sizes = [size for size, count in runs for _ in range(count)]
    datagrams = [bytes([number]) * size for number, size in enumerate(sizes)]
    assert through(datagrams, refusal)[:2] == (datagrams, {})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux segments")
@pytest.mark.parametrize(
    ("sizes", "calls"), [([16] * 129, (2, 1)), ([30_000] * 4, (2, 0)), ([3, 5, 5, 4, 5, 2], (2, 1))]
)
def test_neighbours_of_one_size_share_a_call_with_a_shorter_one(sizes, calls):
    datagrams = [bytes([number]) * size for number, size in enumerate(sizes)]
    received, _, own = through(datagrams)
    assert (received, (own.batches, own.singles)) == (datagrams, calls)


def test_a_stuck_link_is_waited_for_once():
    _, errors, own = through([b"a", b"a", b"bb", b"bb", b"c"], errno.EAGAIN)
    assert (list(errors), own.batches + own.singles) == ([0, 1, 2, 3, 4], 1)


def test_a_closed_port_fails_as_many_sends_as_without_batches():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as holder,
        socket.socket(type=socket.SOCK_DGRAM) as own,
    ):
        # Connected to itself, it keeps the port and takes nothing from us.
        holder.bind(("127.0.0.1", 0))
        holder.connect(holder.getsockname())
        own.connect(holder.getsockname())
        batching = BatchSocket(own)
        failed = sum(len(batching.send([b"a"] * 128)) for _ in range(20))
    assert failed == pytest.approx(20 * 128 / 2, abs=64)
