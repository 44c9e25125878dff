"""Tells a user who awaits an answer from a subscriber, to whom the target owes nothing."""

from typing import Any

from signallab.protocols.ws.nodes import WsConnect


def is_listening(user: Any, waits: set[str]) -> bool:
    """Whether it stands at one of the `waits`, and has asked nothing in this pass that is open.

    Only the first wait after a request or a message is for the answer to it.
    """
    if not (user.began and user.operation and user.operation.node_id in waits):
        return False
    before, answer = user.driver, user.answer
    if before is None or answer is None or answer.ended <= user.pass_began:
        return True
    return before.is_wait or isinstance(before.node, WsConnect)
