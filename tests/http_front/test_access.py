import pytest

from http_front.access import Access, Refusal
from signallab.errors import LabError
from signallab.network.addresses import parse_bind
from tests.hosts import TOKEN

BEARER = {"authorization": f"Bearer {TOKEN}"}


def verdict(access, *, path="/api/run", acts=True, **headers):
    try:
        access.check(path, {"host": "localhost:1430"} | headers, acts=acts)
    except Refusal as refusal:
        return refusal.status, refusal.code
    return "in"


@pytest.mark.parametrize(
    "name", ["localhost", "LOCALHOST.:80", "a.localhost", "127.0.0.1:1430", "127.9.9.9", "[::1]:1"]
)
def test_loopback_names_get_in_without_a_token(name):
    assert verdict(Access(None), host=name) == "in"


@pytest.mark.parametrize(
    "name", ["", "lab.test", "localhost.lab.test", "127.0.0.1.test", "0.0.0.0", "a@localhost", "["]
)
def test_other_names_need_a_token_or_a_flag(name):
    assert verdict(Access(None), host=name) == (403, "auth.host")
    assert verdict(Access(TOKEN), host=name, **BEARER) == "in"
    assert verdict(Access(TOKEN, ["other.test"]), host=name, **BEARER) == (403, "auth.host")


def test_an_allowed_host_is_matched_without_case_or_port():
    access = Access(None, ["Lab.Test:1430", "fd00::1"])
    assert verdict(access, host="lab.test:8443") == verdict(access, host="[fd00::1]:1") == "in"


@pytest.mark.parametrize("origin", ["null", "", "http://localhost", "http://localhost:1430.test"])
def test_a_foreign_origin_may_read_but_not_act(origin):
    assert verdict(Access(None), origin=origin) == (403, "auth.origin")
    assert verdict(Access(None), origin=origin, acts=False) == "in"
    assert verdict(Access(None), origin="http://localhost:1430") == "in"


@pytest.mark.parametrize("given", ["", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}é"])
def test_only_the_bearer_token_gets_past_health(given):
    assert verdict(Access(TOKEN), authorization=given) == (401, "auth.required")
    assert verdict(Access(TOKEN), authorization=given, path="/api/health") == "in"
    assert verdict(Access(TOKEN), authorization=f"bearer {TOKEN}") == "in"


@pytest.mark.parametrize("bind", ["0.0.0.0:1430", "[::]:1430", "192.0.2.1:1430"])
def test_listening_beyond_loopback_needs_a_token(bind):
    Access(TOKEN).check_bind(parse_bind(bind))
    with pytest.raises(LabError) as refused:
        Access(None).check_bind(parse_bind(bind))
    assert refused.value.code == "auth.token_needed"


def test_a_token_has_at_least_24_characters():
    assert Access("x" * 24).token
    with pytest.raises(LabError) as refused:
        Access("x" * 23)
    assert refused.value.code == "auth.token_short"
