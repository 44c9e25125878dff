import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.credentials import (
    MASK,
    KnownValues,
    Place,
    find_credentials,
    is_credential,
    masked_text,
)
from signallab.credentials.finding import replaced
from signallab.credentials.known import MAX_VALUES

VALUE = "Zx81kQ77mark0042"


@pytest.mark.parametrize(
    "name",
    ["Authorization", "X-Api-Key", "access_token", "user[password]", "clientSecret", "password2"]
    + ["passcode", "X-Amz-Signature", "JSESSIONID", "apikey", "csrfmiddlewaretoken", "_csrf"],
)
def test_credentials_are_known_by_their_names(name):
    assert is_credential(name) and is_credential(name, "1")


@pytest.mark.parametrize(
    "name",
    ["key1", "author", "compass", "max_tokens_used", "pageToken", "next_page_token", "token_type"]
    + ["Idempotency-Key", "tokens_used", "page", "Sec-WebSocket-Key", "status_code", "bypass"],
)
def test_other_names_are_not(name):
    assert not is_credential(name, VALUE)


@pytest.mark.parametrize(
    ("name", "harmless"),
    [("key", "blue"), ("code", "rate_limit_exceeded"), ("pin", "13"), ("max_tokens", "4096")],
)
def test_some_names_depend_on_the_value(name, harmless):
    assert is_credential(name, VALUE) and not is_credential(name, harmless)


@pytest.mark.parametrize(
    "text",
    [
        "GET http://ann:§@a.test/x?page=2",
        "/x?api_key=§&page=2&key=§&X-Amz-Signature=§#access_token=§&token_type=bearer",
        "next=https%3A%2F%2Fa%2F%3Ftoken%3D§%26p%3D1&user%5Bpassword%5D=§",
        '{"token_type":"Bearer","tokens_used":5,"token":{"value":"§","type":"x","expires_in":3}}',
        '{"tokens":["§","Hello"],"fields":[{"name":"password","value":"§"}]}',
        json.dumps({"query": 'mutation { login(name: "ann", password: "§") }'}, ensure_ascii=False),
        'query($password: String! = "§") { a(secret: """§""") }',
        json.dumps({"a": '{"b": "{\\"passcode\\": \\"§\\"}"}'}, ensure_ascii=False),
        '{"url":"https:\\/\\/a.test\\/?x=1\\u0026token=§\\u0026y=2"}',
        '{"name":"ann","password":"§…',
        '<a><n:Password t="1">§</n:Password><token><value>§</value></token><n>1</n></a>',
        '<login token="§"><secret><![CDATA[§]]></secret><p name="password">§</p></login>',
        '<input value="§" type=hidden name="csrf_token"><input type="hidden" name="s" value="§">',
        '<meta name="csrf-token" content="§"><a href="/x?a=1&amp;token=§">x</a>',
        '<div data-props="{&quot;token&quot;:&quot;§&quot;}">',
        "GET / HTTP/1.1\r\nAuthorization: Bearer §\r\nCookie: lang=en; sid=§; z=§\r\n",
        '--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n§\r\n--b--',
        "refused {'password': '§'} with Bearer § and token: §",
    ],
)
def test_each_encoding_is_looked_into_and_all_else_stays(text):
    assert masked_text(text.replace("§", VALUE)) == text.replace("§", MASK)
    assert masked_text(text.replace("§", MASK)) == text.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "Invalid token: expired",
        'Bearer realm="api", error="invalid_token"',
        "Basic authentication required",
        '{"errors":{"password":["is too short"]},"has_password":true}',
        "if(a&&token==b){this.token=e.token;x.password=f(1)}",
        '<input type=hidden name=next value="/account/settings"><label id="password">Word</label>',
        "http://a.test:8080/users/ann@a.test?api_key={{row.key}}&pass=2",
    ],
)
def test_what_only_speaks_of_credentials_stays(text):
    assert masked_text(text) == text


def test_a_cookies_name_and_attributes_stay():
    cookie = "id=abcdefgh; Path=/some/long/path; Expires=Wed, 21 Oct 2026 07:28:00 GMT"
    assert [each.value for each in find_credentials(cookie, Place("Set-Cookie"))] == ["abcdefgh"]


@given(st.text(st.characters(codec="utf-8"), min_size=1).map(lambda text: f"x{text}y"))
def test_any_value_is_found_whole_through_three_encodings(value):
    text = "data=" + quote(json.dumps({"inner": json.dumps({"password": value, "n": 1})}), safe="")
    [found] = find_credentials(text)
    assert (found.value, found.encodings) == (value, ("json", "json", "url"))
    assert masked_text(text) == text[: text.index("x")] + MASK + text[text.rindex("y") + 1 :]


def hidden(text, *values):
    return replaced(text, KnownValues(values).find(text), lambda *_: MASK)


@pytest.mark.parametrize(
    "form",
    [
        lambda value: value,
        lambda value: quote(quote(value, safe="")),
        lambda value: json.dumps(value)[1:-1].replace("/", "\\/"),
        lambda value: value.replace("&", "&amp;"),
        lambda value: value.encode().hex(" "),
        lambda value: value.upper(),
    ],
)
def test_a_known_value_is_found_as_a_server_echoes_it(form):
    value = 'p4ss/wörd & "more"'
    assert hidden(f"no such {form(value)} here", value) == f"no such {MASK} here"


def test_a_known_value_is_found_in_base64_and_before_a_cut():
    assert MASK in hidden(base64.b64encode(f"ann:{VALUE}".encode()).decode(), VALUE)
    assert hidden(f"got {VALUE[:7]}…", VALUE) == f"got {MASK}…"


def test_short_and_common_values_leave_other_text_alone():
    text = "1 of 1200 sent to /admin, lang=en, password wrong, Bearer, 91234567, dragonfly"
    assert (
        hidden(text, "1", "1200", "admin", "en", "password", "Bearer", "123456", "dragon") == text
    )
    assert hidden("not dragon or 123456", "dragon", "123456") == f"not {MASK} or {MASK}"


def test_the_oldest_values_are_forgotten_but_not_the_documents_own():
    known = KnownValues([VALUE])
    known.add(f"{number:05}-token" for number in range(MAX_VALUES + 1))
    found = known.find(f"00000-token {MAX_VALUES:05}-token {VALUE}")
    assert {each.value for each in found} == {f"{MAX_VALUES:05}-token", VALUE}
