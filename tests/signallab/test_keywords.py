import pytest

from docs import keywords
from signallab import Lab
from signallab.documents.nodes import Send
from signallab.lab import sends
from signallab.protocols.sending import SendOptions


def test_the_types_of_a_loads_keywords_are_current():
    assert keywords.MODULE.read_text() == keywords.module(), "run `make reference`"


def test_a_protocol_without_a_method_of_its_own_gets_one():
    class Ping(Send):
        target: str
        hop_limit: int = 64

    class PingOptions(SendOptions):
        summary = "Ping once."
        node = Ping
        positional = {"target": "HOST"}

    lab = Lab.__new__(Lab)
    lab._send = lambda sending: (sending.target, sending.hop_limit)
    send = sends._method_for(PingOptions)
    assert send.__name__ == "send_ping"
    assert send(lab, "a", hop_limit=3) == send(lab, target="a", hop_limit="3") == ("a", 3)
    with pytest.raises(TypeError, match="target"):
        send(lab, "a", 3)
