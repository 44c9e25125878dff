"""Rules that match and answer plain bytes, which UDP, TCP and WebSocket emulators share."""

from typing import Annotated, Any

from signallab.documents.emulators.base import (
    MAX_FOLLOW_UPS,
    DeviceRule,
    FollowUp,
    Periodic,
    RulePattern,
)
from signallab.documents.fields import about
from signallab.documents.messages import HexPayload, TextPayload
from signallab.templating.matching import Mode


def _with_kind(value: Any) -> Any:
    """Plain text is a text payload, and `text` or `hex` alone says which kind is meant."""
    if isinstance(value, str):
        return {"kind": "text", "text": value}
    if isinstance(value, dict) and "kind" not in value and value.keys() & {"text", "hex"}:
        return {"kind": "hex" if "hex" in value else "text", **value}
    return value


Sent = Annotated[TextPayload | HexPayload, about("or plain text", accept=_with_kind)]


# What a rule does some time after its reply, such as sending more text or bytes.
class PayloadFollowUp(FollowUp):
    send: Sent | None = None


# Text or bytes that an emulator sends unasked, at a fixed interval.
class PayloadPeriodic(Periodic, kw_only=True):
    send: Sent


class PayloadRule(DeviceRule):
    """Matches a message by its bytes, and says what to reply and what to do afterwards."""

    mode: Mode = "any"
    pattern: RulePattern = ""
    reply: Sent | None = None
    then: Annotated[list[PayloadFollowUp], about(max_length=MAX_FOLLOW_UPS)] = []
