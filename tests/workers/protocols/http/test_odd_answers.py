"""An answer, however odd and wherever it is cut, gets one verdict everywhere, and it is curl's."""

import hashlib
import random
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from bench.peers import program
from tests.engines import last_step
from tests.fuzzing.answers import parsed, some_answer
from tests.workers.load.targets import outcome
from tests.workers.protocols.calls import http, request
from tests.workers.protocols.servers import tcp_server

OK = b"HTTP/1.1 200 OK\r\n"
LENGTH, CHUNKED = b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"\r\n2\r\nok\r\n0\r\n\r\n"


def with_header(line):
    return OK + line + b"\r\n" + LENGTH + b"\r\nok"


def with_first_line(line):
    return line + b"\r\n" + LENGTH + b"\r\nok"


def with_length(value):
    return OK + b"Content-Length:" + value + b"\r\n\r\nokay"


def with_coding(value):
    return OK + b"Transfer-Encoding: " + value + b"\r\n" + CHUNKS


def with_chunks(body):
    return OK + CHUNKED + b"\r\n" + body


NAMED = {
    "a space before the colon": with_header(b"X-A : 1"),
    "no colon": with_header(b"X-A"),
    "no name": with_header(b": 1"),
    "a NUL in a header": with_header(b"X-A: a\0b"),
    "a CR in a header": with_header(b"X-A: a\rb"),
    "a fold that continues nothing": with_header(b" X-A: 1"),
    "a length within a fold": with_header(b"X-A: 1\r\n Content-Length: 1"),
    "a length before chunks": OK + LENGTH + CHUNKED + CHUNKS,
    "a length after chunks": OK + CHUNKED + LENGTH + CHUNKS,
    "a space after Content-Length": OK + b"Content-Length : 2\r\n\r\nokay",
    "a length in blanks": with_length(b"\t2 "),
    "a length twice in a line": with_length(b" 2, 2"),
    "a length with zeros": with_length(b" 02"),
    "a negative length": with_length(b" -2"),
    "a length that is a word": with_length(b" x"),
    "an empty length": with_length(b""),
    "a length that is too long to be true": with_length(b" " + b"9" * 23),
    "less than the length": with_length(b" 5"),
    "more than the length": with_length(b" 3"),
    "Chunked": with_coding(b"Chunked"),
    "identity": with_coding(b"identity"),
    "identity and chunked": with_coding(b"identity, chunked"),
    "an unknown coding": with_coding(b"foo, chunked"),
    "no reason": with_first_line(b"HTTP/1.1 200"),
    "two spaces before the status": with_first_line(b"HTTP/1.1  200 OK"),
    "two digits": with_first_line(b"HTTP/1.1 20 OK"),
    "status 999": with_first_line(b"HTTP/1.1 999 OK"),
    "HTTP/1.2": with_first_line(b"HTTP/1.2 200 OK"),
    "a blank line first": b"\r\n" + with_first_line(b"HTTP/1.1 200 OK"),
    "another protocol": with_first_line(b"ICY 200 OK"),
    "204 with a length": with_first_line(b"HTTP/1.1 204 X"),
    "205 with a length": with_first_line(b"HTTP/1.1 205 X"),
    "100 with a length": b"HTTP/1.1 100 X\r\n" + LENGTH + b"\r\n" + with_header(b"X-A: 1"),
    "100 alone": b"HTTP/1.1 100 X\r\n\r\n",
    "chunks with bare LFs": with_chunks(b"2\nok\n0\n\n"),
    "a chunk extension": with_chunks(b"2;a=b\r\nok\r\n0\r\n\r\n"),
    "a space before a chunk's size": with_chunks(b" 2\r\nok\r\n0\r\n\r\n"),
    "a chunk that is too long": with_chunks(b"2\r\nokay\r\n0\r\n\r\n"),
    "seventeen digits": with_chunks(b"00000000000000002\r\nok\r\n0\r\n\r\n"),
    "a size that overflows": with_chunks(b"ffffffffffffffff\r\nok"),
    "no end of the trailers": with_chunks(b"2\r\nok\r\n0\r\n"),
    "a trailer": with_chunks(b"2\r\nok\r\n0\r\nX-A: 1\r\n\r\n"),
    "a trailer without a colon": with_chunks(b"2\r\nok\r\n0\r\nX-A\r\n\r\n"),
}


@contextmanager
def serving(answers):
    """`/N` gets the Nth list of pieces, and the connection ends. `/saw/N/HASH` is noted."""
    saw = {}

    def serve(peer):
        number, *noted = peer.recv(4096).split(b" ")[1].decode().removeprefix("/saw").split("/")[1:]
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if noted:
            saw[int(number)] = noted[0]
        with suppress(OSError):  # The client may have heard enough.
            for piece in [with_header(b"X-A: 1")] if noted else answers[int(number)]:
                peer.sendall(piece)

    with tcp_server(serve) as server:
        yield f"http://{server.target}", saw


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def by_sends(engine, url, count):
    responses = (engine.call(request(f"{url}/{n}", follow_redirects=False)) for n in range(count))
    return [each.cause or (each.status, digest(each.body)) for each in responses]


def steps_for(url, number):
    return [
        http(f"{url}/{number}", follow_redirects=False, reuse=False) | {"id": f"ask{number}"},
        {"id": f"body{number}", "type": "extract", "from": "body", "variable": "body"},
    ]


def by_steps(engine, url, count):
    def verdict(number):
        result = engine.run(*steps_for(url, number))
        if result.error:
            return result.error.code.removeprefix("transport.")
        status = last_step(result, f"ask{number}").message_params["status"]
        return status, digest(last_step(result, f"body{number}").vars["body"])

    return list(map(verdict, range(count)))


def by_a_load(engine, url, count, saw):
    """Pass N asks for answer N. With a check of the status, any status reaches the `tcp`."""
    groups = [
        {
            "type": "group",
            "when": {"value": "{{journey.pass - 1}}", "expected": str(number)},
            "steps": [
                *steps_for(url, number),
                {"type": "tcp", "host": "127.0.0.1", "port": int(url.rpartition(":")[2])}
                | {"payload": f"GET /saw/{number}/{{{{sha256(body)}}}} "},
                {"type": "assert_status", "status": 200},
            ],
        }
        for number in range(count)
    ]
    load = {"profile": {"shape": "users", "users": 1, "duration_ms": 60_000}, "count": count}
    steps = outcome(
        engine, {"id": "load", "type": "journey", "steps": groups, "load": load}
    ).load.steps
    statuses = [next(iter(each.statuses)) for each in steps if each.step.startswith("ask")]
    return [(int(each), saw[at]) if each.isdigit() else each for at, each in enumerate(statuses)]


@pytest.mark.parametrize("name", NAMED)
def test_the_verdict_is_curls(name):
    with serving([[NAMED[name]]]) as (url, _):
        command = [program("curl"), "-s", "--noproxy", "*", "-w", "%{http_code}", f"{url}/0"]
        curl = subprocess.run(command, capture_output=True, check=False)
    ours = parsed([NAMED[name]])
    if curl.returncode:
        assert ours.status in ("failed", "reset")
    else:
        assert ours.body + str(ours.status).encode() == curl.stdout


def test_a_send_a_step_and_a_load_agree(either_engine):
    engine, chance = either_engine[0], random.Random(7)
    whole = [*chance.sample(list(NAMED.values()), 20), *(some_answer(chance) for _ in range(30))]
    whole += NAMED["a space before the colon"], NAMED["a length before chunks"]
    cuts = [chance.randrange(len(each)) for each in whole]
    expected = [
        (each.status, digest(each.body.decode(errors="replace")))
        if isinstance(each.status, int)
        else each.status
        for each in (parsed([data]) for data in whole)
    ]
    assert {"failed", "reset"} < set(expected)
    with serving([(data[:at], data[at:]) for data, at in zip(whole, cuts, strict=True)]) as (
        url,
        saw,
    ):
        assert by_sends(engine, url, len(whole)) == expected
        assert by_steps(engine, url, len(whole)) == expected
        assert by_a_load(engine, url, len(whole), saw) == expected
