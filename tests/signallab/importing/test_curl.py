"""curl lines and scripts. `test_against_peers.py` compares them with what curl itself sends."""

import pytest

from signallab.errors import LabError
from signallab.importing.curl import curl_request
from tests.signallab.importing.conftest import imported, requests_of, steps_of, warned


@pytest.mark.parametrize(
    ("lines", "field", "values"),
    [
        ('curl h -d "$(cat f)"', "body", ["a\nb"]),
        ('curl "h/${X:-y}"', "url", ["{{base}}/y"]),
        ("curl 'h/[1-3]'", "url", ["{{base}}/1", "{{base}}/2", "{{base}}/3"]),
        ("curl -g 'h/[1-3]'", "url", ["{{base}}/[1-3]"]),
        ("curl h -H 'Accept:'", "omit_headers", [["accept"]]),
        ("curl h -H 'Connection: close'", "reuse", [False]),
        ("curl 'h/a?'", "url", ["{{base}}/a?"]),
        ("curl -L -X POST h", "redirect_method", ["same"]),
        ("curl h/a --next -d x h/b", "method", ["GET", "POST"]),
        ("curl h -d @- <<EOF\na=\\$b\nEOF", "body", ["a=$b"]),
        ("ID=7\ncurl h/$ID", "url", ["{{base}}/7"]),
        ('curl h --data-urlencode "q=$Q"', "body", ["q={{urlencode(secret.Q)}}"]),
        ("ID=$(uuidgen); curl h/$ID h/$ID", "url", ["{{base}}/{{ID}}"] * 2),
        ("N=$(curl h | jq -r .next); curl h$N $N", "url", ["{{base}}", "{{base}}{{N}}", "{{N}}"]),
        (
            "curl h -x p -U ann:hunter1",
            "proxy",
            ["http://ann:{{urlencode(secret.PROXY_PASSWORD)}}@p:1080"],
        ),
        ("curl https://h --resolve h:443:[::1]", "connect_to", ["[::1]:443"]),
        ("curl h:81 --connect-to h:80:a: --connect-to :81:b:82", "connect_to", ["b:82"]),
    ],
)
def test_what_is_carried_over(lines, field, values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f").write_text("a\nb\n")
    result = imported(lines)
    assert ([each[field] for each in requests_of(result)], result.warnings) == (values, [])


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ('curl h -H "X: $(vault read k)"', "curl.not_run"),
        ('curl "h/${X%.json}/$((1 + 1))"', "curl.not_run"),
        ("curl h/?a=1&b=2", "curl.as_it_stands"),
        ('curl h -d {"a":1,"b":2}', "curl.as_it_stands"),
        ("curl 'h/?a[b]=1'", "curl.as_it_stands"),
        ("curl -g 'h/?a={}'", "import.sent_otherwise"),
        ("curl h -d @-", "import.file_missing"),
        ("curl h -x socks5://p", "import.left_out"),
        ("while true; do curl h; done", "import.left_out"),
        ("curl -c jar h; curl h", "import.jar_shared"),
    ],
)
def test_what_cannot_be_is_a_warning_and_no_shell_syntax_is_sent(lines, code):
    result = imported(f"set -e\n{lines}")
    assert {each.code for each in result.warnings} == {code}
    assert "$" not in str(steps_of(result))


def test_a_credential_that_a_script_assigns_is_not_copied():
    result = imported('API_KEY=hunter-12\ncurl "h/v1/$API_KEY/x" -H "X-Mine: $API_KEY"')
    assert "hunter" not in str(result) and result.secrets == ["API_KEY"]


def test_a_load_takes_a_line_as_it_is_typed():
    request, warnings = curl_request('T=abc; curl "h/$(uuidgen)" -H "Authorization: Bearer $T"')
    assert (request["url"], request["auth"]["token"], warnings) == ("http://h/{{uuid}}", "abc", [])


def test_a_line_for_windows_gives_the_same_request():
    posix = """curl 'https://a.test/x?a=1&b=%20' -H 'X-A: "q"' --data-raw '{"a":"b c"}'"""
    windows = (
        'curl ^"https://a.test/x?a=1^&b=^%^20^" ^\r\n  -H ^"X-A: ^\\^"q^\\^"^" ^\r\n'
        '  --data-raw ^"^{^\\^"a^\\^":^\\^"b c^\\^"^}^"'
    )
    assert imported(windows).document == imported(posix).document


def test_the_origin_becomes_base_and_no_credential_is_copied():
    result = imported(
        "$ curl 'https://ann:hunter1@api.test/v1?api_key=hunter2&page=2' -b sid=hunter3"
        """ -H 'X-Api-Key: hunter4' -H "X-Org: $ORG" -d '{"user": {"password": "hunter5"}}'"""
    )
    assert "hunter" not in str(result)
    assert result.document["params"] == [{"name": "base", "value": "https://api.test"}]
    assert (
        requests_of(result)[0]["url"] == "{{base}}/v1?api_key={{urlencode(secret.API_KEY)}}&page=2"
    )
    assert len(result.secrets) == 6


def test_what_is_not_carried_over_is_named():
    result = imported("curl --retry 3 --frobnicate 7 https://a.test/ -F f=@no-such-file.png")
    assert [what or code for code, _, what in warned(result)] == [
        "--retry",
        "--frobnicate",
        "import.file_missing",
    ]
    assert [each["url"] for each in requests_of(result)] == ["{{base}}/"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("curl 'https://a.test", "curl.quote_open"),
        ("curl https://a.test -H", "curl.value_missing"),
        ("curl -s", "curl.no_url"),
        ('curl "h/$(cat f"', "curl.quote_open"),
        ("curl 'h/[1-99]/[1-99]'", "import.too_many"),
        ("A=aaaa; for i in {1..99}; do A=$A$A; done; curl h", "import.too_many"),
        ("curl https://a.test/1 https://a.test/2", "curl.several"),
    ],
)
def test_refusals(line, code):
    with pytest.raises(LabError) as raised:
        curl_request(line)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("-G -d '' 'h/a?x=1'", "/a?x=1&"),
        ("-G -d '' 'h/a?'", "/a"),
        ("-G -d '' h/a", "/a"),
        ("--url-query '' 'h/a?x=1'", "/a?x=1&"),
        ("'h/a?'", "/a?"),
    ],
)
def test_empty_data_joins_a_query_as_in_curl(line, target):
    assert requests_of(imported(f"curl {line}"))[0]["url"] == "{{base}}" + target


@pytest.mark.parametrize(("seconds", "warnings"), [(120, 0), (300, 1), (0, 1)])
def test_a_time_out_that_had_to_be_shortened_is_a_warning(seconds, warnings):
    result = imported(f"curl -m {seconds} h/a")
    assert (requests_of(result)[0]["timeout_ms"], len(result.warnings)) == (120_000, warnings)
