import asyncio
import base64
import json
import threading
from urllib.parse import parse_qsl, quote, quote_plus

import pytest

from signallab.command_types import Job
from signallab.problems import problem
from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.udp.commands import DatagramHeard, Heard
from signallab.protocols.ws.commands import WsHandshake
from signallab.results.loads import Generator, LoadResult
from signallab.results.runs import StepEvent
from signallab.results.samples import Failure, Sample, SlowRequest
from signallab.results.services import Passage
from signallab.text import cut, printable
from supervisor.masked_calls import MaskedCall
from supervisor.masking import MASK, Masker
from tests.engines import PATIENCE_S

SECRET = 'p@ss wörd/"9\t😀x'


def masker(*secrets):
    made = Masker()
    for secret in secrets:
        made.add(secret)
    return made


@pytest.mark.parametrize(
    "form",
    [
        SECRET,
        quote(SECRET),
        quote(quote(SECRET, safe="")),
        quote_plus(SECRET).lower(),
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
        printable(SECRET),
        SECRET.encode().decode("latin-1"),
        SECRET.encode().hex().upper(),
        SECRET.encode().hex(" "),
        *(base64.b64encode(f"{user}:{SECRET}".encode()).decode() for user in ("a", "ab", "abc")),
    ],
)
def test_every_form_is_hidden(form):
    assert masker(SECRET).mask(f"<{form}> and <{form}>") == f"<{MASK}> and <{MASK}>"


@pytest.mark.parametrize("kept", range(2, len(SECRET)))
def test_a_value_that_a_cut_split_is_hidden(kept):
    assert masker(SECRET).mask(cut(f"key={SECRET}", 4 + kept) + " more") == f"key={MASK}… more"
    body = "." * 1024
    assert masker(SECRET).mask(body + SECRET[:kept]) == body + MASK


def test_text_that_only_begins_like_a_secret_stays():
    assert masker("test-123").mask("a load test") == "a load test"


def test_a_secret_that_holds_another_is_hidden_whole():
    assert masker("abcd", "abcd-efgh").mask("abcd-efgh") == MASK


def test_a_secret_in_a_host_or_a_headers_name_is_hidden_in_lower_case_too():
    assert masker("Tenant-X9").mask("tenant-x9.test:443") == f"{MASK}.test:443"


def test_a_peers_json_is_masked_in_keys_and_numbers():
    event = StepEvent(node_id="a", state="passed", vars={"v": {"4711": [4711, 1]}})
    assert masker("4711").mask(event).vars == {"v": {MASK: [MASK, 1]}}


def test_the_engines_own_words_survive_a_secret_that_spells_them():
    event = StepEvent(
        node_id="a", state="failed", error=problem("transport.failed", detail="failed")
    )
    masked = masker("failed").mask(event)
    assert (masked.state, masked.error.code, masked.error.detail) == (
        "failed",
        "transport.failed",
        MASK,
    )


def test_a_binary_body_keeps_its_exact_bytes_only_if_it_holds_no_secret():
    def masked(data):
        body = data.decode(errors="replace")
        response = HttpResponse(ok=True, status=200, latency_ms=1, body=body, body_hex=data.hex())
        return masker(SECRET).mask(response)

    assert masked(b"\xff\x00").body_hex == "ff00"
    assert not masked(b"\xff" + base64.b64encode(SECRET.encode())).body_hex


QUERY = "Zq7x+K9&vW3"
LINES = "open-7Hq\nsesame"


def test_a_query_that_was_decoded_and_split_is_hidden():
    seen = {"query": dict(parse_qsl(f"key={QUERY}&page=2", keep_blank_values=True))}
    event = StepEvent(node_id="a", state="passed", vars=seen, detail="got Zq7x K9 and vW3!")
    masked = masker(QUERY).mask(event)
    assert masked.vars == {"query": {"key": MASK, MASK: "", "page": "2"}}
    assert masked.detail == f"got {MASK} and {MASK}!"


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        (LINES, "AUTH open-7Hq", f"AUTH {MASK}"),
        (LINES, "echo sesame!", f"echo {MASK}!"),
        (LINES, b"<sesame>".hex(" "), f"3c {MASK} 3e"),
        (LINES, cut("echo sesame", 9), f"echo {MASK}…"),
        ("red&green", "green", MASK),
        ("a%41b%2Fc-9", "/x/aAb/c-9/y", f"/x/{MASK}/y"),
        ("https://hook.test/services/T0k3n", "POST /services/T0k3n", f"POST {MASK}"),
        (
            "postgres://me:Pw0rd9@db.test/shop",
            "password Pw0rd9 refused",
            f"password {MASK} refused",
        ),
        ('{"user": "ann", "key": "k\\u00e9y-77x"}', "used kéy-77x", f"used {MASK}"),
        ("0123456789abcdef", "456789ab", MASK),
        ("0123456789abcdef", "a sample that ends in 012345", f"a sample that ends in {MASK}"),
        ("0123456789abcdef", "9abcdef begins the next read", f"{MASK} begins the next read"),
        ("??>>~~ok", "a." + base64.urlsafe_b64encode(b"k=??>>~~ok").decode(), f"a.{MASK}"),
        ("a<b>&c1", "<p>a&lt;b&gt;&amp;c1</p>", f"<p>{MASK}</p>"),
    ],
)
def test_a_part_that_parsing_or_cutting_leaves_is_hidden(secret, text, shown):
    assert masker(secret).mask(text) == shown


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("red&green", "a green light"),
        (QUERY, "avW3b"),
        ("Bearer 7Hq0x", "the scheme is Bearer"),
        ("my-method-key", "method"),
        ("https://hook.test/services/T0k3n", "https://hook.test"),
        ("http://127.0.0.1:9000/services/T0k3n", "127.0.0.1:9000"),
        ("https://hook.test/services/T0k3n", "GET /services/other"),
        ('{\n  "key": "k-77x"\n}', '{"other": {"key": 1}}'),
    ],
)
def test_common_words_and_a_urls_host_stay(secret, text):
    assert masker(secret).mask(text) == text


def test_a_long_secret_full_of_punctuation_is_no_trap_when_it_is_cut():
    secret = json.dumps({f"k{n}": f'"{n}" +\n' for n in range(100)})
    assert masker(secret).mask(f"<{cut(secret, len(secret) - 9)}>") == f"<{MASK}…>"


@pytest.mark.parametrize("secret", ["50%25-0ff", 'c:\\\\d1r\\"x'])
def test_a_secret_that_holds_escapes_itself(secret):
    twice = json.dumps(json.dumps(secret)[1:-1])[1:-1]
    for form in (secret, quote(secret), twice):
        assert masker(secret).mask(f"<{form}>") == f"<{MASK}>"


def test_bytes_keep_their_length():
    data = b"\xff<" + SECRET.encode() + b">" + quote(SECRET).encode() + b"\x00"
    stars = [b"*" * len(form) for form in (SECRET.encode(), quote(SECRET))]
    assert masker(SECRET).mask(data) == b"\xff<%b>%b\x00" % tuple(stars)


@pytest.mark.parametrize("before", [20, 5000])
def test_a_loads_samples_are_masked_and_its_fixed_words_are_not(before):
    headers = [("X-Echo", SECRET)]
    body = cut("." * before + SECRET, before + 4)
    sample = Sample(count=1, first_s=0, last_s=0, request=quote(SECRET), headers=headers, body=body)
    load = LoadResult(
        failures=[Failure(status="500", count=1, first_s=0, last_s=0, samples=[sample])],
        slowest=[SlowRequest(ms=1, at_s=0, status="500", request="GET /", headers=headers)],
        generator=Generator(1, 1.0, None, engine="python"),
    )
    masked = masker(SECRET, "python", "500").mask(load)
    [failure] = masked.failures
    assert (failure.samples[0].request, failure.samples[0].body[before:]) == (MASK, f"{MASK}…")
    assert failure.samples[0].headers == masked.slowest[0].headers == [("X-Echo", MASK)]
    assert (failure.status, masked.generator.engine) == ("500", "python")


def test_what_a_peer_chose_is_masked_wherever_it_is_kept():
    mask = masker("t0ken").mask
    assert mask(WsHandshake("ws://a", "a:1", "b:2", "t0ken", 1)).protocol == MASK
    assert mask(DatagramHeard({"t0ken": 1})).datagram == {MASK: 1}
    passage = mask(Passage("GET", "/", [("A", "t0ken")], b"", 200, [], b"<t0ken>"))
    assert (passage.request_headers, passage.body) == ([("A", MASK)], b"<*****>")


def test_the_loop_goes_on_during_masking_and_events_keep_their_order():
    class Slow(Masker):
        def mask(self, value):
            assert loop_went_on.wait(PATIENCE_S)
            return super().mask(value)

    async def work(emit):
        for number in range(3):
            emit(StepEvent(node_id="a", state="passed", detail=f"{number} {SECRET}"))
            await asyncio.sleep(0)
        asyncio.get_running_loop().call_soon(loop_went_on.set)
        return SECRET

    loop_went_on, slow, events = threading.Event(), Slow(), []
    slow.add(SECRET)
    assert asyncio.run(MaskedCall(slow, events.append).pass_on(work)) == MASK
    assert [event.detail for event in events] == [f"{number} {MASK}" for number in range(3)]


def test_a_short_secret_leaves_the_addresses_of_our_own_services_usable():
    reachable = {"local": "127.0.0.1:8001", "protocol": "http", "ca": "MII1t"}
    job = Job(id=1, kind="emulator", label="", started_ms=0, params=reachable | {"target": "b:1"})
    assert masker("1", "t").mask(job).params == reachable | {"target": f"b:{MASK}"}
    heard = Heard([{"text": "1"}], "127.0.0.1:8001")
    assert masker("1").mask(heard) == Heard([{"text": MASK}], "127.0.0.1:8001")
    whole = masker("127.0.0.1:8001")
    assert whole.mask(job).params["local"] == whole.mask(heard).local == MASK
