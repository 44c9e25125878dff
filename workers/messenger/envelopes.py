"""What an envelope from signal-cli is."""

from typing import Any

#: A data message without any of these is a reaction, a timer change or other housekeeping.
_CONTENT = ("message", "attachments", "sticker", "contacts", "pollCreate", "payment")


def rings(envelope: dict[str, Any]) -> bool:
    """Whether someone wrote to the account or edited a message. Its owner counts, on the phone."""
    match envelope:
        case {"editMessage": dict()}:
            return True
        case {"dataMessage": dict(message)}:
            return _has_content(message)
        case {"syncMessage": {"sentMessage": dict(sent)}} if _is_to_self(sent, envelope):
            return _has_content(sent) or bool(sent.get("editMessage"))
    return False


def _has_content(message: dict[str, Any]) -> bool:
    return any(map(message.get, _CONTENT)) and not message.get("reaction")


def _is_to_self(sent: dict[str, Any], envelope: dict[str, Any]) -> bool:
    """A sync message always comes from one of the account's own devices."""
    return any(
        envelope.get(f"source{kind}")
        and sent.get(f"destination{kind}") == envelope[f"source{kind}"]
        for kind in ("Number", "Uuid")
    )
