"""`cors: true`: what a browser needs to let a page of any origin call the emulator. No I/O."""

from workers.protocols.http.emulator.replies import Head, HttpReply
from workers.protocols.http.emulator.requests import IncomingRequest

_ALLOWED = {
    b"access-control-request-method": "Access-Control-Allow-Methods",
    b"access-control-request-headers": "Access-Control-Allow-Headers",
    b"access-control-request-private-network": "Access-Control-Allow-Private-Network",
}


def is_preflight(request: IncomingRequest) -> bool:
    """Whether a browser is asking for permission before its real request."""
    return request.method == b"OPTIONS" and bool(request.header(b"access-control-request-method"))


def preflight(request: IncomingRequest) -> HttpReply:
    """Allows whatever the browser asks for."""
    asked = {name: request.header(key).decode("latin-1") for key, name in _ALLOWED.items()}
    return HttpReply(Head(204, [(name, value) for name, value in asked.items() if value]))


def allowing(head: Head, request: IncomingRequest) -> Head:
    """Add the headers that let the request's origin read the answer, unless they are there."""
    origin = request.header(b"origin").decode("latin-1")
    if not origin:
        return head
    # With credentials a browser refuses `*`, so the origin and the headers are named.
    added = {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Credentials": "true",
        "Access-Control-Expose-Headers": ", ".join(dict.fromkeys(name for name, _ in head.headers)),
    }
    missing = [pair for pair in added.items() if pair[1] and pair[0].lower() not in head.named]
    return head.adding(*missing, ("Vary", "Origin"))
