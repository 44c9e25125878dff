"""Which received packet a wait for an OSC message takes."""

from collections.abc import Sequence

from signallab.protocols.osc.parts import ArgTest
from workers.engine.inbox import Match, Received, Test
from workers.protocols.osc import packets as osc


def osc_test(pattern: str, args: Sequence[ArgTest]) -> Test:
    """Make a test that takes the first matching OSC message out of a received packet."""
    matches = osc.matcher(pattern, args)

    def test(received: Received) -> Match | None:
        for index, message in enumerate(received.unread):
            if matches(message):
                del received.unread[index]
                value = message.plain() | {"from": received.peer}
                return Match(value, partial=bool(received.unread))
        return None

    return test
