"""Imported curl lines, against what curl itself sends."""

import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench.peers import program
from signallab.errors import LabError
from signallab.importing.curl import curl_request
from tests.signallab.importing.conftest import imported, requests_of, warned


@pytest.fixture(scope="module")
def server():
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            seen.append((self.command, self.path, headers, body))
            self.send_response(204)
            self.end_headers()

        do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{running.server_port}", seen
        running.shutdown()


@pytest.mark.parametrize(
    "line",
    [
        "curl -sSL HOST/a?b=1",
        "curl -XPUT http://HOST/ -d a=1 -d 'b=x y' -H 'X-Empty;' -A agent/1 -e http://from/",
        "curl 'http://HOST/e' \\\n  -b 'a=1' --data-raw $'{\"it\\'s\":\"{{é}}\\n\\u00e9\"}'",
        'curl http://HOST -u "ann:p\\"w" --json \'{"a": 1}\' | cat',
        "curl -G http://HOST/s?a=1 --data-urlencode 'q=a b&c' -d n=2",
        "curl -I --url http://HOST/ -r 0-9 -o /dev/null --oauth2-bearer abc",
        "curl http://HOST/ -d @note.txt",
        "curl http://HOST/ --data-binary @bytes.bin -H 'Content-Type: image/png'",
        "curl -T note.txt http://HOST/files/",
        "curl http://HOST/ -F name=Ann -F 'file=@note.txt;type=text/x-note' -F 'text=<note.txt'",
    ],
)
def test_the_request_is_the_one_that_curl_sends(line, server, lab, tmp_path, monkeypatch):
    host, seen = server
    line = line.replace("HOST", host)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text("one\ntwo\n")
    (tmp_path / "bytes.bin").write_bytes(bytes(range(256)))
    program("curl")
    subprocess.run(
        [program("bash"), "-c", line],
        check=True,
        capture_output=True,
        env={"PATH": "/usr/bin:/bin:/usr/local/bin", "LANG": "C.UTF-8"},
    )
    request, warnings = curl_request(line)
    assert not warnings
    assert lab.run(
        {"name": "curl", "nodes": [{"id": "it", "type": "http", "request": request}]}
    ).passed

    def comparable(method, path, headers, body):
        if boundary := re.search("boundary=(.*)", headers.get("content-type", "")):
            body = body.replace(boundary[1].encode(), b"")
            headers["content-type"] = "multipart"
        ignored = ["accept-encoding", "connection", "expect", "content-length"]
        ignored += ["user-agent"] * ("-A" not in line)
        return method, path, {k: v for k, v in headers.items() if k not in ignored}, body

    assert comparable(*seen[-1]) == comparable(*seen[-2])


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
        ("curl https://a.test/1 https://a.test/2", "curl.several"),
    ],
)
def test_refusals(line, code):
    with pytest.raises(LabError) as raised:
        curl_request(line)
    assert raised.value.code == code
