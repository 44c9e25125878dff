"""Made-up values, dates, hashes and signed tokens."""

import ipaddress
import json
import re
from collections import Counter

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.credentials import shareable
from signallab.templating import Scope, compile_template
from signallab.templating.fakes import KINDS
from tests.engines import document

SHARED_KEY = "k" * 64
CLAIMS = {"sub": "zoë", "exp": 2**40}


def value(expression, seed=0, **variables):
    scope = Scope({}, variables=variables, seed=seed)
    return compile_template(f"{{{{{expression}}}}}").value(scope)


def test_random_item_takes_each_item_about_as_often_and_keeps_its_type():
    drawn = Counter(value("random_item(ids)", seed, ids=[1, 2, "3"]) for seed in range(600))
    assert set(drawn) == {1, 2, "3"} and min(drawn.values()) > 150
    assert value("random_item(ids)", ids='[{"a": 1}]') == {"a": 1}


@pytest.mark.parametrize("kind", KINDS)
def test_a_fake_follows_the_seed(kind):
    drawn = [value(f"fake({kind})", seed) for seed in range(20)]
    assert drawn == [value(f'fake("{kind}")', seed) for seed in range(20)]
    assert len(set(drawn)) > 10 and all(drawn)


def test_made_up_addresses_differ_and_lead_to_nobody():
    emails = {value("fake(email)", seed) for seed in range(2000)}
    assert len(emails) == 2000
    assert all(re.fullmatch(r"[a-z]+\.[a-z]+\d{6}@example\.(com|org|net)", each) for each in emails)
    assert not any(ipaddress.ip_address(value("fake(ipv4)", seed)).is_global for seed in range(50))
    assert re.fullmatch(r"\+1\d{3}55501\d\d", value("fake(phone)"))


class At(Scope):
    """A scope at 2024-02-28 23:30:05.250 UTC."""

    def now_ms(self):
        return 1_709_163_005_250


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("", "2024-02-28"),
        ('"%d.%m.%Y %H:%M", "+1d"', "29.02.2024 23:30"),
        ('offset="-1w2d"', "2024-02-19"),
        ('"%T.%f", "750ms"', "23:30:06.000000"),
        ('"iso", "-1h30m"', "2024-02-28T22:00:05Z"),
        ('"iso", zone="Asia/Tokyo"', "2024-02-29T08:30:05+09:00"),
        ('"http"', "Wed, 28 Feb 2024 23:30:05 GMT"),
        ('"unix", "+5m"', 1_709_163_305),
        ('"unix_ms"', 1_709_163_005_250),
        ('offset=concat(random_int(2, 2), "d")', "2024-03-01"),
    ],
)
def test_a_date_has_its_format_and_offset(arguments, written):
    assert compile_template(f"{{{{date({arguments})}}}}").value(At({})) == written


def test_md5_gives_the_digest_of_its_rfc():
    assert value('md5("abc")') == "900150983cd24fb0d6963f7d28e17f72"
    assert value('md5("abc", "base64")') == "kAFQmDzST7DWlj99KOF/cg=="


def pem(key):
    form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, form, plain).decode()


@pytest.fixture(scope="module")
def keys():
    of_rsa = rsa.generate_private_key(65537, 2048)
    of_curve, of_edwards = ec.generate_private_key(ec.SECP256R1()), ed25519.Ed25519PrivateKey
    return {"RS": of_rsa, "PS": of_rsa, "ES": of_curve, "Ed": of_edwards.generate()}


@pytest.mark.parametrize("alg", ["HS256", "HS512", "RS256", "RS384", "PS256", "ES256", "EdDSA"])
def test_a_server_can_verify_a_token(keys, alg):
    key = keys.get(alg[:2])
    signing, verifying = (pem(key), key.public_key()) if key else (SHARED_KEY, SHARED_KEY)
    token = value(f'jwt(claims, key, {alg}, kid="one")', claims=CLAIMS, key=signing)
    assert jwt.decode(token, verifying, [alg]) == CLAIMS
    assert jwt.get_unverified_header(token) == {"alg": alg, "typ": "JWT", "kid": "one"}


def test_claims_may_be_json_text_and_the_algorithm_a_variable():
    token = value("jwt(claims, key)", claims=json.dumps(CLAIMS), key=SHARED_KEY)
    assert jwt.decode(token, SHARED_KEY, ["HS256"]) == CLAIMS
    assert token == value("jwt(claims, key, alg)", claims=CLAIMS, key=SHARED_KEY, alg="HS256")


def test_a_key_of_the_wrong_kind_is_refused_without_being_quoted(keys):
    public = keys["RS"].public_key()
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    for key in (SHARED_KEY, public.public_bytes(*form).decode(), pem(keys["ES"])):
        with pytest.raises(LabError) as raised:
            value("jwt(claims, key, RS256)", claims=CLAIMS, key=key)
        problem = raised.value.problem
        assert (problem.code, problem.params) == ("template.jwt_key", {"alg": "RS256"})
        assert not problem.detail


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("random_item('[]')", "template.no_item"),
        ("random_item('tea')", "template.no_item"),
        ("fake(emial)", "node.choice"),
        ("fake()", "template.arguments"),
        ("date('YYYY-MM-DD')", "template.date_format"),
        ("date('%Q')", "template.date_format"),
        ("date('%Y', 7)", "template.date_offset"),
        ("date('%Y', '999999w')", "template.date_offset"),
        ("date(zone='Mars/Olympus')", "template.date_zone"),
        ("date(zone='../etc')", "template.date_zone"),
        ("date('%Y', format='%m')", "template.arguments"),
        ("date(days=1)", "template.arguments"),
        ("jwt('ann', 'key')", "template.jwt_claims"),
        ("jwt('{}', 'key', 'none')", "node.choice"),
        ("jwt('{}')", "template.arguments"),
    ],
)
def test_a_wrong_argument_is_named(expression, code):
    with pytest.raises(LabError) as raised:
        value(expression)
    assert raised.value.code == code


def signed_in(token):
    request = {"url": "http://127.0.0.1:1/", "auth": {"scheme": "bearer", "token": token}}
    return document({"type": "http", "request": request})


def test_a_tokens_key_is_a_credential_and_its_claims_are_none():
    flows = flows_of(signed_in("{{jwt(concat(who, ','), row.k)}}"))
    assert [flow.path for flow in flows] == [("row", "k")]


def test_a_typed_key_leaves_a_document_that_is_shared():
    shared = shareable(signed_in("""{{jwt('{"a": 1, "b": 2}', "typed-key", HS256)}}"""))
    token = shared.document["nodes"][0]["request"]["auth"]["token"]
    assert token == """{{jwt('{"a": 1, "b": 2}', secret.SIGNING_KEY, HS256)}}"""
    assert shared.values == ["typed-key"]
