"""Whom a call to signal-cli would reach, and whether it may."""

import re
from typing import Any

from signallab.errors import LabError
from signallab.settings import MessengerSettings
from signallab.text import as_text, cut

_READS = re.compile(r"(list|get)[A-Z]\w*|version|(un)?subscribeReceive")
#: These reach only whom their parameters name. Others, like updateGroup, reach further.
_SENDS = frozenset(("send", "sendReaction", "sendReceipt", "sendTyping", "remoteDelete"))
_DESTINATIONS = frozenset(("recipient", "username", "groupid", "group"))
_PERSON = re.compile(
    r"\+?[0-9]{4,15}|(PNI:)?[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|u:.+"
)


def may_be_to_self(settings: MessengerSettings, params: dict[str, Any]) -> bool:
    """Whether a send may name the account itself. Only another number is surely someone else."""
    if params.get("groupId") or params.get("group-id"):
        return False
    named = params.get("recipient") or params.get("username") or []
    return any(
        not settings.account or each == settings.account or not as_text(each).startswith("+")
        for each in (named if isinstance(named, list) else [named])
    )


def check_recipients(settings: MessengerSettings, method: str, params: dict[str, Any]) -> None:
    """Refuse a call that could reach anyone outside SIGNAL_ALLOWED_RECIPIENTS."""
    if settings.allowed is None or _READS.fullmatch(method):
        return
    if method not in _SENDS:
        raise LabError("bridge.method_not_allowed", method=cut(method, 60))
    for key, value in params.items():
        # Any spelling of a key counts: dashed, plural, in either case.
        name = re.sub("[-_]", "", key).lower().removesuffix("s")
        if name == "notetoself" and value:
            value = params.get("account") or settings.account or key
        elif name not in _DESTINATIONS or value is None:
            continue
        for recipient in value if isinstance(value, list) else [value]:
            if recipient not in settings.allowed:
                raise LabError("bridge.not_allowed", recipient=cut(as_text(recipient), 60))
            # The digits in an allowed username or group id must not be taken for someone's number.
            if name == "recipient" and not _PERSON.fullmatch(recipient):
                raise LabError("bridge.account_invalid", field=key, value=cut(recipient, 60))
