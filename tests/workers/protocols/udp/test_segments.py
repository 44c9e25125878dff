import errno
import socket
import sys
from contextlib import contextmanager
from itertools import takewhile
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines import PATIENCE_S
from workers.engine import system
from workers.protocols.udp import segments
from workers.protocols.udp.segments import BatchSocket

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux segments")


@contextmanager
def counted(refusal):
    """Lists each call's segment sizes, and can refuse runs as some devices do."""
    calls = []

    def send_many(own, buffers, sizes):
        calls.append(sizes)
        taken = len(list(takewhile(lambda size: not (size and refusal), sizes)))
        if not taken:
            raise OSError(refusal, "refused")
        return system.send_many(own, buffers[:taken], sizes[:taken])

    with patch.object(segments, "send_many", send_many):
        yield calls


def through(datagrams, refusal=None, times=1):
    """What a receiver got, the errors, and the calls that were made."""
    with (
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as own,
        counted(refusal) as calls,
    ):
        receiver.bind(("127.0.0.1", 0))
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        receiver.settimeout(PATIENCE_S)
        own.connect(receiver.getsockname())
        batching = BatchSocket(own)
        for _ in range(times):
            errors = batching.send(datagrams)
            received = [receiver.recv(2**16) for _ in range(len(datagrams) - len(errors))]
        return received, errors, calls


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


@linux_only
@pytest.mark.parametrize(
    ("sizes", "runs"),
    [([16] * 129, [16, 16, 0]), ([30_000] * 4, [30_000] * 2), ([3, 5, 5, 4, 5, 2], [0, 5, 5])],
)
def test_all_share_a_call_and_neighbours_of_one_size_a_run_with_a_shorter_one(sizes, runs):
    datagrams = [bytes([number]) * size for number, size in enumerate(sizes)]
    assert through(datagrams) == (datagrams, {}, [runs])


@linux_only
def test_a_refusal_that_the_system_keeps_to_itself_is_learnt():
    datagrams = [b"a", b"bb", b"bb"]
    received, errors, calls = through(datagrams, errno.EIO, times=3)
    assert (received, errors, calls[-1]) == (datagrams, {}, [0, 0, 0])


@linux_only
def test_a_stuck_link_is_waited_for_once():
    _, errors, calls = through([b"a", b"a", b"bb", b"bb", b"c"], errno.EAGAIN)
    assert (list(errors), len(calls)) == ([0, 1, 2, 3, 4], 1)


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
