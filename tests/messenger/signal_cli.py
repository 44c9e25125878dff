"""A stand-in for signal-cli 0.14's JSON-RPC, which refuses any parameter that it would not take.

Run as a program it is `signal-cli [-a ACCOUNT] jsonRpc`. `Daemon` is one with several accounts.
The recipient chooses what goes wrong, and the methods under `test.` do what the world would.
"""

import itertools
import json
import os
import socket
import sys
import threading
from contextlib import suppress

ACCOUNT, OTHER_ACCOUNT = "+15550100001", "+15550100002"
FRIEND, GONE, LIMITED, SLOW, FATAL = (f"+1555010001{digit}" for digit in range(5))
GROUP, MIXED_GROUP = "Z3JvdXA=", "bWl4ZWQ="

_TO = {"recipient": [str], "groupId": [str]}
_NAMED = _TO | {"username": [str]}
#: Each method's required parameters and its optional ones.
_METHODS = {
    "send": (
        {"message": str},
        _NAMED
        | {"attachment": [str], "quoteTimestamp": int, "quoteAuthor": str, "notifySelf": bool},
    ),
    "sendReaction": (
        {"emoji": str, "targetAuthor": str, "targetTimestamp": int},
        _NAMED | {"remove": bool},
    ),
    "sendReceipt": ({"recipient": str, "targetTimestamp": [int]}, {}),
    "sendTyping": ({}, _TO | {"stop": bool}),
    "unsubscribeReceive": ({"subscription": int}, {}),
    **dict.fromkeys(("listGroups", "listContacts", "version", "subscribeReceive"), ({}, {})),
}

_subscription_ids = itertools.count()


class Refusal(Exception):
    def __init__(self, code, message, data=None):
        self.error = {"code": code, "message": message, "data": data}


def envelope(text="hello", kind="dataMessage"):
    sender = {"source": FRIEND, "sourceNumber": FRIEND, "sourceUuid": None, "sourceName": None}
    return sender | {"timestamp": 1_700_000_000_000, kind: {"message": text}}


def _fits(value, kind):
    if isinstance(kind, list):
        return isinstance(value, list) and all(_fits(each, kind[0]) for each in value)
    return type(value) is kind


class Session:
    def __init__(self, source, sink, requests, *, has_several):
        self.subscriptions = []
        self._source, self._sink = source, sink
        self._requests = requests
        self._has_several = has_several
        self._lock = threading.Lock()

    @property
    def is_subscribed(self):
        return bool(self.subscriptions)

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        with self._lock, suppress(OSError, ValueError):
            self._sink.write(line + b"\n")
            self._sink.flush()

    def deliver(self, envelope, account=ACCOUNT, manual=False):
        arrival = {"account": account, "envelope": envelope}
        shapes = [arrival] * (not manual)
        shapes += [{"subscription": each, "result": arrival} for each in self.subscriptions]
        for params in shapes:
            self.write({"jsonrpc": "2.0", "method": "receive", "params": params})

    def serve(self):
        """The answer for SLOW comes after the next one. FATAL ends the session unanswered."""
        held = []
        for request in map(json.loads, self._source):
            assert request["jsonrpc"] == "2.0"
            params = dict(request.get("params", {}))
            self._requests.append((request["method"], dict(params)))
            if params.get("recipient") == [FATAL]:
                return
            try:
                answer = {"result": self._answer(request["method"], params)}
            except Refusal as refusal:
                answer = {"error": refusal.error}
            held.append({"jsonrpc": "2.0", "id": request["id"], **answer})
            while held and params.get("recipient") != [SLOW]:
                self.write(held.pop())

    def _answer(self, method, params):
        account = params.pop("account", None)  # With one account, signal-cli ignores it.
        if self._has_several and method == "listAccounts":
            return [{"number": ACCOUNT}, {"number": OTHER_ACCOUNT}]
        if self._has_several and method != "version" and account != ACCOUNT:
            raise Refusal(-32602, "Method requires valid account parameter")
        if method == "test.deliver":
            return self.deliver(**params)
        if method == "test.requests":
            return self._requests[:-1]
        if method not in _METHODS:
            raise Refusal(-32601, "Method not implemented")
        required, optional = _METHODS[method]
        kinds = required | optional
        wrong = [key for key, value in params.items() if not _fits(value, kinds.get(key))]
        if wrong := wrong + [key for key in required if key not in params]:
            raise Refusal(-32600, f"Wrong parameters: {wrong}")
        if method.startswith("send"):
            return self._sent(params)
        if method == "subscribeReceive":
            self.subscriptions.append(next(_subscription_ids))
            return self.subscriptions[-1]
        if method == "unsubscribeReceive":
            if params["subscription"] not in self.subscriptions:
                raise Refusal(-1, "Unknown subscription id")
            self.subscriptions.remove(params["subscription"])
            return {}
        member = {"number": FRIEND, "uuid": None, "isAdmin": True}
        return {
            "listGroups": [{"id": GROUP, "name": "Lab", "members": [member]}],
            "listContacts": [{"number": FRIEND, "uuid": None, "username": None, "name": "Rig"}],
            "version": {"version": "0.14.0"},
        }[method]

    def _sent(self, params):
        to = params.get("recipient") or params.get("username") or params.get("groupId")
        if not to:
            raise Refusal(-1, "No recipients given")
        to = [FRIEND, GONE] if to == [MIXED_GROUP] else [to] if isinstance(to, str) else to
        failures = {
            GONE: {"type": "UNREGISTERED_FAILURE"},
            LIMITED: {"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": 77},
        }
        rows = [
            {"recipientAddress": {"number": each}} | failures.get(each, {"type": "SUCCESS"})
            for each in to
        ]
        response = {"timestamp": 1_700_000_000_001, "results": rows}
        if all(each in failures for each in to):
            code = -5 if LIMITED in to else -1
            raise Refusal(code, "Failed to send message", {"response": response})
        return response


class Daemon:
    """Listens on a UNIX socket at `path`, or else on TCP, for as long as its `with` lasts."""

    def __init__(self, path=None, *, has_several=True):
        self._has_several = has_several
        self.requests, self.sessions = [], {}
        self._path = path
        family = socket.AF_UNIX if path else socket.AF_INET
        self._listener = socket.create_server(path or ("127.0.0.1", 0), family=family)
        self._listener.settimeout(0.05)
        where = {"SIGNAL_CLI_SOCKET": path}
        if not path:
            where = {"SIGNAL_CLI_TCP": f"127.0.0.1:{self._listener.getsockname()[1]}"}
        self.env = {"SIGNAL_ACCOUNT": ACCOUNT} | where
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._accept)]

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._threads[0].join()
        self._listener.close()
        for connection in list(self.sessions):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        if self._path:
            os.unlink(self._path)  # noqa: PTH108

    def deliver(self, envelope, **how):
        for session in list(self.sessions.values()):
            session.deliver(envelope, **how)

    def sent(self):
        return [params for method, params in self.requests if method == "send"]

    def _accept(self):
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                connection = self._listener.accept()[0]
                source, sink = connection.makefile("rb"), connection.makefile("wb")
                self.sessions[connection] = Session(
                    source, sink, self.requests, has_several=self._has_several
                )
                thread = threading.Thread(target=self._serve, args=(connection, source, sink))
                self._threads.append(thread)
                thread.start()

    def _serve(self, connection, source, sink):
        with suppress(OSError), connection, source, sink:
            self.sessions[connection].serve()
        del self.sessions[connection]


if __name__ == "__main__":
    if sys.argv[1:] not in (["jsonRpc"], ["-a", ACCOUNT, "jsonRpc"]):
        sys.exit(f"User {sys.argv[2]} is not registered.")
    Session(sys.stdin.buffer, sys.stdout.buffer, [], has_several=False).serve()
