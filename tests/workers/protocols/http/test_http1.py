"""The HTTP/1 parser reads the status, the headers and the body that h11 reads."""

import random

import h11
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing.answers import parsed, some_answer

HEADERS = [b"X-A: 1", b"X-Empty:", b"X-Note: content-length: 9", b"X-B: a\r\n b", b"X-C: \x01"]
PIECES = st.binary(min_size=1, max_size=20) | st.just(b"\r\n\r\nHTTP/1.1 200 OK\r\n\r\n")


@st.composite
def answers(draw):
    pieces = draw(st.lists(PIECES, max_size=3))
    if draw(st.booleans()):
        framing = [b"Transfer-Encoding: chunked"]
        after_size = draw(st.sampled_from([b"", b" ", b";a=b"]))
        body = b"".join(b"%x%b\r\n%b\r\n" % (len(each), after_size, each) for each in pieces)
        body += b"0\r\n%b\r\n" % draw(st.sampled_from([b"", b"X-Sum: 1\r\n"]))
    else:
        body = b"".join(pieces)
        length = b"Content-Length: %d" % len(body)
        framing = draw(st.sampled_from([[length], [length] * 2, [b"%b, %d" % (length, len(body))]]))
    headers = draw(st.permutations(framing + draw(st.lists(st.sampled_from(HEADERS), max_size=3))))
    first = b"HTTP/1.1 %d X" % draw(st.sampled_from([200, 201, 302, 404, 503]))
    interim = draw(st.sampled_from([b"", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"]))
    return interim + draw(st.sampled_from([b"\r\n", b"\n"])).join((first, *headers, b"", body))


def read_by_h11(data):
    theirs = h11.Connection(h11.CLIENT)
    theirs.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    theirs.receive_data(data)
    *events, last = iter(theirs.next_event, h11.NEED_DATA)
    assert isinstance(last, h11.EndOfMessage)
    (head,) = (each for each in events if isinstance(each, h11.Response))
    return head.status_code, b"".join(each.data for each in events if isinstance(each, h11.Data))


@given(answers(), st.sampled_from([1, 2, 7, 50, 10**6]))
def test_an_answer_is_what_h11_reads_however_it_is_cut(data, size):
    reads = [data[at : at + size] for at in range(0, len(data), size)]
    answer = parsed(reads)
    assert (answer.status, answer.body, answer.keeps_alive) == (*read_by_h11(data), True)


def test_where_an_odd_answer_is_cut_makes_no_difference():
    chance = random.Random(1)
    for _ in range(400):
        data = some_answer(chance)
        whole = parsed([data])
        for cut in range(1, len(data)):
            assert parsed([data[:cut], data[cut:]]) == whole, (data, cut)


def test_headers_are_read_as_h11_reads_them():
    chance, compared = random.Random(2), 0
    for _ in range(3000):
        data, theirs = some_answer(chance), h11.Connection(h11.CLIENT)
        theirs.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
        theirs.receive_data(data)
        try:
            head, answer = theirs.next_event(), parsed([data])
        except h11.RemoteProtocolError:
            continue
        if isinstance(head, h11.Response) and isinstance(answer.status, int):
            compared += 1
            # h11 rewrites the two headers that frame a body.
            framing = (b"content-length", b"transfer-encoding")
            ours = [each for each in answer.headers if each[0].lower() not in framing]
            assert ours == [h for h in head.headers.raw_items() if h[0].lower() not in framing], (
                data
            )
    assert compared > 1000
