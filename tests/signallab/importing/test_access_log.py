"""What is read from an access log, and when each request is due. Nothing is sent here."""

import base64
import gzip
import json
import random

import numpy as np
import pytest

from signallab.documents.attaching import attach
from signallab.documents.logs.lines import entry_of
from signallab.documents.logs.routes import MAX_ROUTES, pattern_of
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import validate
from signallab.importing import ImportOptions
from signallab.importing.formats import import_file, import_text
from signallab.load.schedule import Schedule, moment_after

#: 10 October 2026, 12:00:00 UTC.
NOON = 1_791_633_600


def line(request="GET / HTTP/1.1", second=0, status=200, clock=None):
    clock = clock or f"12:{second // 60:02}:{second % 60:02} +0000"
    return f'10.0.0.1 - - [10/Oct/2026:{clock}] "{request}" {status} 12 "-" "curl/8"'


def get(target, second=0, status=200):
    return line(f"GET {target} HTTP/1.1", second, status)


def profile_of(document):
    return validate(attach(document, Experiment)).experiment.nodes[1].load.profile


def targets_of(profile):
    rows = profile.file.requests()
    return [rows[at][1] for at in range(len(rows))]


@pytest.fixture
def read(tmp_path):
    def imported(lines, **options):
        (tmp_path / "access.log").write_text("\n".join(lines) + "\n")
        result = import_file(tmp_path / "access.log", ImportOptions(**options))
        return profile_of(result.document), {each.code: each.params for each in result.warnings}

    return imported


@pytest.mark.parametrize(
    "text",
    [
        '::1 - ann [10/Oct/2026:14:00:00 +0200] "GET /a?b=1 HTTP/1.0" 404 12',
        'shop:443 [2001:db8::1] - - [10/Oct/2026:06:30:00 -0530] "GET /a?b=1 HTTP/2.0" 404 -',
        'web-1  | 10.0.0.1 - - [10/Oct/2026:12:00:00 +0000] "GET /a?b=1" 404 1 "-" "-" 0.003\r',
        '[2026-10-10T12:00:00.000Z] "GET /a?b=1 HTTP/1.1" 404 - 0 12 3 2 "-" "curl"',
        '{"time_local":"10/Oct/2026:12:00:00 +0000","request":"GET /a?b=1 HTTP/2","status":"404"}',
        '{"time":"2026-10-10T13:00:00+01:00","method":"get","uri":"/a","args":"b=1","status":404}',
        f'{{"msec":"{NOON}.250","request_time":"0.250","request_method":"GET",'
        '"request_uri":"/a?b=1","uri":"/index.php","args":"b=1","status":404}',
        f'{{"level":"info","ts":{NOON + 1.5},"request":{{"method":"GET","uri":"/a?b=1"}},'
        '"duration":1.5,"status":404}',
        '{"DownstreamStatus":404,"Duration":2000000000,"RequestMethod":"GET","RequestPath":"/a?b=1",'
        '"StartUTC":"2026-10-10T12:00:00.000000000Z","time":"2026-10-10T12:00:02Z"}',
        '{"start_time":"2026-10-10T12:00:00.000Z","duration":30,"method":"GET","path":"/a?b=1",'
        '"response_code":404}',
        f'{{"time":{NOON}000,"duration":30,"req":{{"method":"GET","url":"/a?b=1"}},'
        '"res":{"statusCode":404}}',
        '{"@timestamp":"2026-10-10 12:00:00","http.request.method":"GET",'
        '"url":{"original":"/a?b=1"},"http":{"response":{"status_code":404}}}',
        json.dumps({"log": get("/a?b=1", status=404) + "\n", "stream": "stdout", "time": "x"}),
    ],
)
def test_each_server_s_line_gives_the_same_request(text):
    stamp, took_s, *request = entry_of(text)
    assert (stamp.seconds - took_s, request) == (NOON, ["GET", "/a?b=1", 404])


def test_targets_are_as_they_were_sent(read):
    written = {
        r"/q?a=\x22b\x22\x5C": '/q?a="b"\\',
        r"/q?a=\"b\"\\": '/q?a="b"\\',
        r"/caf\xC3\xA9/caf\xE9": "/café/caf%E9",
        "/{{secret.KEY}}/../x%2F#y": "/{{secret.KEY}}/../x%2F#y",
        "//other.example/x": "//other.example/x",
        "http://ann:pw@other.example:81/x?y": "/x?y",
        "HTTPS://other.example?y": "/?y",
    }
    in_json = rf'{{"time":{NOON},"request":"GET /\x22 HTTP/1.1"}}'
    profile, warnings = read([*map(get, written), in_json])
    assert (targets_of(profile), warnings) == ([*written.values(), '/"'], {})


def test_what_is_left_out_is_counted_and_named(read):
    bad = [
        line(r"\x16\x03\x01\x02\x00\x01", status=400),
        line("-", status=408),
        line("", status=400),
        line("SSTP_DUPLEX_POST /sra HTTP/1.1"),
        get(r"/a\x0D\x0AHost: other"),
        get("@other.example/"),
        get("/" + "a" * 200_000),
        line(clock="25:00:00 +0000"),
        get("/cut")[:40],
        '{"level":"info","ts":1791633600.5,"msg":"serving"}',
        '{"time": 1e999, "request": {"method": []}',
        "2026/10/10 12:00:00 [error] 7#7: open() failed",
    ]
    unrepeatable = [line("CONNECT a.example:443 HTTP/1.1"), line("OPTIONS * HTTP/1.0")]
    unrepeatable += [get("/ws", status=101), get("/.env", status=444)]
    lines = [get("/"), "", *bad, *unrepeatable, line("DELETE /a HTTP/1.1"), line("HEAD / HTTP/1.1")]
    profile, warnings = read(lines)
    assert profile.planned == 2
    assert {code: (each["size"], each["lines"]) for code, each in warnings.items()} == {
        "replay.bad_lines": (12, list(range(3, 13))),
        "replay.unrepeatable": (4, [15, 16, 17, 18]),
        "replay.writes_left_out": (1, [19]),
    }
    profile, warnings = read(lines, writes=True)
    assert "DELETE /a" in profile.file.routes and "replay.no_bodies" in warnings


def test_the_requests_of_a_second_are_spread_over_it(read):
    """Four a second, from the middle of one second to the beginning of another."""
    profile, _ = read([get(f"/{n}", second=(n + 2) // 4) for n in range(11)])
    assert list(profile.file.moments) == pytest.approx([n / 4 for n in range(11)])
    assert targets_of(profile) == [f"/{n}" for n in range(11)]


def test_requests_go_in_the_order_in_which_they_began(read):
    def ended(target, at_s, took_s):
        record = {"msec": f"{NOON + at_s:.3f}", "request_time": took_s}
        return json.dumps(record | {"request": f"GET {target} HTTP/1.1"})

    profile, _ = read([ended("/quick", 1, 0), ended("/last", 2.5, 0.25), ended("/slow", 3, 3)])
    assert targets_of(profile) == ["/slow", "/quick", "/last"]
    assert list(profile.file.moments) == pytest.approx([0, 1, 2.25])
    # The clocks go back between these two.
    profile, _ = read([line(clock="02:00:01 +0100"), line(clock="02:59:59 +0200")])
    assert list(profile.file.moments) == [0, 2]


def test_long_idle_times_are_shortened(read, tmp_path):
    profile, warnings = read([get("/", 0), get("/", 50), get("/", 3000), get("/", 3010)], speed=10)
    assert list(profile.file.moments) == [0, 50, 110, 120]
    assert warnings == {"replay.gaps_shortened": {"size": 1, "max": 60, "seconds": 2890}}
    assert profile.length_ms == 12_001
    document = import_file(tmp_path / "access.log", ImportOptions()).document
    document["nodes"][0]["load"]["profile"]["max_gap_s"] = 3600
    assert profile_of(document).file.moments[-1] == 3010


@pytest.mark.parametrize("seconds", [None, 7.3])
def test_shards_share_every_request_at_its_moment(read, seconds):
    chance = random.Random(1)
    stamps = sorted(chance.randrange(60) for _ in range(9000))
    profile, _ = read([get("/", each) for each in stamps], speed=3, seconds=seconds)
    wanted = np.asarray(profile.file.moments) / 3
    wanted = wanted[wanted < (seconds or 21)]
    assert profile.planned == wanted.size and (seconds or wanted.size == 9000)
    for shard in range(2):
        dues = np.concatenate(list(Schedule(profile, 1, shard, 2).moments(profile)))
        assert dues.tolist() == wanted[shard::2].tolist()
    assert moment_after(100, profile, 1) == wanted[100]
    ((rate, _, ms),) = profile.stretches()  # Chance is no change of the load.
    assert (rate, ms) == (pytest.approx(450, rel=0.05), profile.length_ms)


def test_a_burst_is_a_change_of_the_rate(read):
    counts = [20, 20, 200, 20, 20]
    profile, _ = read([get("/", at) for at, count in enumerate(counts) for _ in range(count)])
    assert [round(each.first_rate, -1) for each in profile.stretches()] == [20, 200, 20]
    assert profile.peak_rate == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize(
    ("target", "pattern"),
    [
        ("/api/v2/items/7/reviews/2026-10-10?page=2", "/api/v2/items/{id}/reviews/{id}"),
        ("/orders/3f2b8c1e-5a47-4c0d-9e21-7b6f0a1d2c3e/", "/orders/{id}/"),
        ("/oauth2/password-reset-request", "/oauth2/password-reset-request"),
        ("/static/app.3f2a1c.js", "/static/{id}.js"),
        ("/img/7.png", "/img/{id}.png"),
        ("/cart;jsessionid=A1B2C3", "/cart"),
        ("/users/ann@shop.example/{{x}}", "/users/{id}/{id}"),
        ("/reset/kQzLmWpXvBnTrYsDfGhJcAeU", "/reset/{id}"),
    ],
)
def test_ids_in_a_path(target, pattern):
    assert pattern_of(target) == pattern


def test_routes_are_limited_and_the_busiest_come_first(read):
    words = ["".join(random.Random(n).choices("abcdefgh", k=7)) for n in range(200)]
    lines = [get(f"/users/{word}/posts") for word in words] + [get("/users/me/posts")] * 30
    profile, _ = read(lines + [get(f"/{word}") for word in words])
    routes = profile.file.routes
    assert routes[:2] == ["GET /users/{id}/posts", "GET /users/me/posts"]
    assert (len(routes), routes[-1]) == (MAX_ROUTES + 1, "other")


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("access.log.2.gz", lambda text: gzip.compress(text.encode())),
        ("export.json", lambda text: gzip.compress(text.encode())),
        ("windows.txt", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("mac.txt", lambda text: text.replace("\n", "\r").encode()),
        ("marked", lambda text: text.encode("utf-8-sig") + b" \xff"),
    ],
)
def test_a_log_is_known_by_its_content(tmp_path, name, encode):
    first = json.dumps({"time": NOON, "request": "GET /é HTTP/1.1"})
    (tmp_path / name).write_bytes(encode(f"{first}\n{get('/b')}"))
    result = import_file(tmp_path / name, ImportOptions())
    assert (result.format, result.warnings) == ("log", [])
    assert targets_of(profile_of(result.document)) == ["/é", "/b"]


def test_a_log_that_is_given_as_text_is_held_without_its_credentials():
    result = import_text(get("/a?access_token=s3cr3t-value&page=2") + "\n", ImportOptions())
    assert result.replaced == ["access_token"]
    document = json.loads(json.dumps(result.document))
    assert targets_of(profile_of(document)) == ["/a?access_token=example&page=2"]


def code_of(action, *arguments, **options):
    with pytest.raises(LabError) as caught:
        action(*arguments, **options)
    return caught.value.code


def test_what_cannot_be_replayed_is_refused(read, tmp_path):
    assert code_of(read, ["no", "log"]) == "replay.nothing"
    assert code_of(read, [line("POST / HTTP/1.1")]) == "replay.nothing"
    assert code_of(read, [get("/")], users=5) == "replay.fixed"
    assert code_of(read, [get("/")], kind="emulator") == "import.not_as"
    assert code_of(read, [get("/", n * 50) for n in range(3)], speed=0.001) == "replay.too_long"
    (tmp_path / "cut.gz").write_bytes(gzip.compress(get("/").encode())[:-12])
    assert code_of(import_file, tmp_path / "cut.gz", ImportOptions()) == "file.unreadable"


@pytest.mark.parametrize(
    ("part", "change", "code"),
    [
        ("load", {"sweep": {"rate": [1, 2]}}, "replay.fixed"),
        ("load", {"thresholds": "GET /nowhere:p95_ms<5"}, "load.step_unknown"),
        ("node", {"type": "udp", "target": "127.0.0.1:9", "text": "x"}, "replay.needs_http"),
        ("profile", {"speed": 0}, "node.range"),
        ("profile", {"file": None}, "node.required"),
        ("file", {"count": 500}, "table.damaged"),
        ("file", {"base64": base64.b64encode(b"\xff" * 20).decode()}, "table.damaged"),
    ],
)
def test_a_wrong_document_is_refused(part, change, code):
    document = import_text(get("/") + "\n", ImportOptions()).document
    node = document["nodes"][0]
    profile = node["load"]["profile"]
    parts = {"node": node, "load": node["load"], "profile": profile, "file": profile["file"]}
    parts[part].update(change)
    assert code_of(profile_of, document) == code
