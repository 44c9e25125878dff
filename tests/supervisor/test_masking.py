import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from signallab.commands.sends import HttpResponse
from signallab.errors import problem
from signallab.results.runs import StepEvent
from signallab.text import cut, printable
from supervisor.masking import MASK, Masker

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
