import json

import pytest

from signallab.commands.snapshots import Published
from signallab.protocols.mqtt.packets import V5, V311, Publish
from workers.protocols.mqtt.arrivals import DeliveryTally
from workers.protocols.mqtt.stamps import MessageStamp, NumberSet, stamp_of, stamped

TOKEN = "0123456789ab"


@pytest.mark.parametrize("version", [V311, V5])
@pytest.mark.parametrize("payload", [b"", b"\xff\x00", b"{ }", b' {"a": {}}\n', b"[1]"])
def test_a_stamp_is_read_back_but_only_with_its_token(version, payload):
    message = stamped(
        Publish("t", payload), version, TOKEN.encode(), (3, 2**33, 1_800_000_000_000_000)
    )
    assert stamp_of(message, TOKEN.encode()) == MessageStamp(3, 2**33, 1_800_000_000_000_000)
    assert stamp_of(message, b"another token") is None
    if version == V5:
        assert message.payload == payload
    elif b"{" in payload:
        members = json.loads(message.payload)
        del members["signallab"]
        assert members == json.loads(payload)


def test_counts_tell_the_lost_from_the_duplicated_and_the_unconfirmed():
    arrivals = DeliveryTally(TOKEN, receivers=2, clock=lambda: 10.020)

    def arrive(receiver, shard, number, sent_us=10_000_000):
        stamp = shard, number, sent_us
        arrivals.take(receiver, stamped(Publish("t"), V311, TOKEN.encode(), stamp))

    for number in range(3000):
        arrive(0, 0, number)
        if number != 1500:
            arrive(1, 0, number)
    arrive(0, 0, 7)
    arrive(0, 1, 0, sent_us=0)
    arrivals.take(0, Publish("t", b"somebody else's"))
    # The second shard heard no acknowledgement, though its first message reached a subscriber.
    unconfirmed = NumberSet()
    for number in (0, 1):
        unconfirmed.add(number)
    found = arrivals.compared_with([Published(0, 3000, []), Published(1, 2, unconfirmed.packed())])
    assert (found.expected, found.delivered, found.lost) == (6002, 6000, 2)
    assert (found.duplicated, found.unconfirmed) == (1, 1)
    assert found.min_ms == found.max_ms == 20
