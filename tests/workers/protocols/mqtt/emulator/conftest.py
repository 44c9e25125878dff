from contextlib import ExitStack

import pytest

from tests.workers.protocols.mqtt.emulator.plain_client import Client


@pytest.fixture
def dial():
    """Gives a function that connects a plain client to a port."""
    with ExitStack() as stack:

        def dial(port, **connect):
            client = Client(port)
            stack.callback(client.close)
            if connect.pop("log_in", True):
                assert client.connect(**connect) == 0
            return client

        yield dial
