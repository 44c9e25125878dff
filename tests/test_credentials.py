"""A marked value in every place and source of a credential, sought in all that runs leave."""

import json
import random
import shutil
from pathlib import Path
from urllib.parse import quote

import httpx
import msgspec
import pytest

from signallab import Lab
from signallab.credentials import MASK
from signallab.errors import LabError
from tests.cli_front.terminal import running, signallab
from tests.engines import PATIENCE_S, eventually
from tests.hosts import lab_host, start
from tests.mcp_front.wire import lab_wire
from tests.workers.protocols.servers import http_server

_random = random.Random(29)
#: Each begins with MARK, so that a part of one shows too.
PLANTED = {
    source: f"MARK{_random.getrandbits(48):012x}/+{number}"
    for number, source in enumerate(
        ["url", "query", "header", "bearer", "basic", "body", "form", "graphql", "parameter"]
        + ["sent_parameter", "override", "profile", "cell", "sent_cell", "inline", "cookie"]
        + ["extracted", "sent_extracted", "answer_header", "answer"]
    )
}
READABLE = ("page=2", "token_type", "tokens_used", "lang=en")
LOAD = {
    "profile": {"shape": "users", "users": 2, "duration_ms": 60_000},
    "count": 4,
    "thresholds": [{"metric": "error_rate", "op": "lt", "value": 1}],
}


def assert_clean(*outputs):
    for output in outputs:
        text = output if isinstance(output, str) else msgspec.json.encode(output).decode()
        at = text.lower().find("mark", 0)
        while at >= 0:
            after = text[at + 4 : at + 6].lower()
            assert not (after and set(after) <= set("0123456789abcdef")), text[at - 200 : at + 40]
            at = text.lower().find("mark", at + 1)


def texts_in(folder, *, but=()):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name not in but]
    assert paths
    return [path.read_text(errors="replace") for path in paths]


@pytest.fixture(scope="module")
def api():
    """It logs anyone in, and at /refuse it repeats all that it has seen, under harmless names."""

    def answer(request):
        headers = {"Set-Cookie": f"visit={PLANTED['cookie']}; Path=/", "X-Note": "lang=en"}
        if request.path.startswith("/login"):
            body = {"access_token": PLANTED["extracted"], "ref": PLANTED["sent_extracted"]}
            body |= {"token_type": "Bearer", "tokens_used": 7}
            return 200, headers | {"X-Auth-Token": PLANTED["answer_header"]}, json.dumps(body)
        if request.path.startswith("/ok"):
            return 200, {}, "ok"
        seen = list(PLANTED.values())[:-2]
        unused = (PLANTED["profile"],)
        echo = [
            quote(each) if at % 2 else each for at, each in enumerate(seen) if each not in unused
        ]
        body = {
            "token_type": "x",
            "tokens_used": 7,
            "refresh_token": PLANTED["answer"],
            "you": echo,
        }
        return 403, headers, json.dumps(body)

    with http_server(answer) as server:
        yield server


def write_experiment(folder, api, *, load):
    def http(name, url, **request):
        return {"id": name, "type": "http", "request": {"url": url, "method": "POST"} | request}

    p = PLANTED
    login = {"scheme": "basic", "username": "{{row.user}}", "password": "{{row.word}}"}
    steps = [
        http("login", "{{base}}/login?page=2", auth=login, body={"password": "{{row.password}}"}),
        {"type": "extract", "variable": "a", "from": "json", "expr": "$.access_token"},
        {"type": "extract", "variable": "b", "from": "json", "expr": "$.ref"},
        {"type": "extract", "variable": "c", "from": "cookie", "expr": "visit"},
        {"type": "extract", "variable": "token_type", "from": "json", "expr": "$.token_type"},
        {"type": "extract", "variable": "tokens_used", "from": "json", "expr": "$.tokens_used"},
        {"type": "assert_header", "name": "X-Auth-Token", "contains": ""},
        {"type": "log", "message": "lang=en {{a}} {{b}} {{c}} {{row}} {{extra.pin}} {{k}}"},
        http("url", api.url.replace("//", f"//ann:{quote(p['url'], safe='')}@") + "/ok"),
        http("basic", "{{base}}/ok", auth=login | {"password": p["basic"]}),
        http("bearer", "{{base}}/ok", auth={"scheme": "bearer", "token": p["bearer"]}),
        http("form", "{{base}}/ok/{{client_secret}}", form={"passcode": p["form"]}),
        http("graphql", "{{base}}/ok", body={"query": f'{{ a(password: "{p["graphql"]}") }}'}),
        http(
            "refuse",
            f"{{{{base}}}}/refuse?page=2&api_key={quote(p['query'])}&token={{{{urlencode(k)}}}}",
            headers={"X-Api-Key": p["header"], "Authorization": "Bearer {{b}}"},
            body={"password": p["body"], "note": "{{api_key}}"},
        ),
    ]
    data = {"row": {"file": "accounts.csv"}, "extra": {"rows": [{"pin": p["inline"]}]}}
    journey = {"id": "visit", "type": "journey", "data": data, "steps": steps}
    params = {"base": api.url, "api_key": p["parameter"], "k": p["sent_parameter"]}
    document = {
        "name": "Planted",
        "params": params | {"client_secret": ""},
        "profiles": [{"name": "live", "values": {"api_key": p["profile"]}}],
        "nodes": [journey | ({"load": LOAD} if load else {})],
    }
    (folder / "accounts.csv").write_text(f"user,password,word\nann,{p['cell']},{p['sent_cell']}\n")
    (folder / "planted.json").write_text(json.dumps(document))
    return folder / "planted.json"


@pytest.fixture(params=["once", "load"])
def planted(request, api, tmp_path):
    (tmp_path / "in").mkdir()
    return write_experiment(tmp_path / "in", api, load=request.param == "load")


OVERRIDE = {"client_secret": PLANTED["override"]}
OVERRIDE_FLAG = ("-p", f"client_secret={PLANTED['override']}")


def assert_ran_and_is_readable(run):
    text = msgspec.json.encode(run).decode()
    assert "403" in text and all(each in text for each in READABLE)


def test_the_command_line(planted, api, tmp_path):
    out = tmp_path / "out"
    data = ("--data-dir", out / "data")
    files = ("--junit", out / "junit.xml", "--report", out / "report.json")
    ended = [
        signallab("run", planted, *OVERRIDE_FLAG, *data, *files),
        signallab("run", planted, "-m", OVERRIDE_FLAG[1], *data, "--json"),
        signallab("save", planted, "kept", *data),
        signallab("templates", *data, "--json"),
        signallab("report", out / "report.json", "-o", out / "page.html"),
    ]
    assert [each.code for each in ended] == [1, 1, 0, 0, 0]
    assert "SIGNALLAB_SECRET_TOKEN" in ended[2].err
    assert_clean(*(each.out + each.err for each in ended), *texts_in(out))
    assert_ran_and_is_readable(json.loads((out / "report.json").read_text()))
    assert api.seen[-1].headers.get("X-Api-Key", PLANTED["header"]) == PLANTED["header"]


def test_the_tools(planted, tmp_path):
    out = tmp_path / "out"
    with lab_wire(out) as tools:
        run = tools.result(tools.begin("run_experiment", file=str(planted), params=OVERRIDE))
        results = [run, tools.call("get_run", name="last"), tools.call("list_jobs")]
        results += [tools.call("export_run", name="last", format=each) for each in ("md", "junit")]
        kept = {"name": "kept", "file": str(planted), "output_file": str(out / "kept.yaml")}
        results += [tools.call("save_experiment", **kept), tools.call("list_templates")]
        [listed] = tools.request("resources/list")["result"]["resources"]
        report = tools.request("resources/read", uri=listed["uri"])["result"]
        said = [f"{each.text} {each}" for each in results]
        assert_clean(*said, report, tools.unclaimed(), *texts_in(out))
    assert_ran_and_is_readable(report)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with lab_host(tmp_path_factory.mktemp("credentials")) as running:
        yield running


def get(host, path):
    headers = {"Authorization": f"Bearer {host.token}"}
    return httpx.get(host.url + path, headers=headers, trust_env=False).raise_for_status().text


def test_python_and_a_lab_host(planted, host):
    steps = []
    with Lab(server=host.url, token=host.token) as lab, host.events() as events:
        run = lab.run(planted, params=OVERRIDE, on_step=steps.append)
        published = [events.recv(PATIENCE_S)]
        while "experiment://ended" not in published[-1]:
            published.append(events.recv(PATIENCE_S))
        with host.client() as client:
            ended = start(client, "jobs_ended")
        file = get(host, f"/api/files?path=runs/{run.name}")
        assert_clean(run, steps, published, ended, file, lab.report(run.name), lab.runs(), host.log)
    assert_ran_and_is_readable(run)
    for load in run.loads.values():
        [sample] = load.failures[0].samples
        assert sample.user in (1, 2) and sample.rows == {"row": 1, "extra": 1}


def test_a_load_of_a_url_while_it_runs_and_afterwards(api, host):
    url = f"{api.url}/login?page=2&api_key={quote(PLANTED['query'])}"
    flags = ["-X", "POST", "--field", f"password={PLANTED['form']}", "--rate", "20"]
    with running("load", url, *flags, "--seconds", "60", *host.options) as process:
        # Loads that have ended are listed too.
        eventually(lambda: "/login?page=2" in get(host, "/metrics"))
        with Lab(server=host.url, token=host.token) as lab:
            live = [get(host, "/metrics"), lab.jobs()]
        ended = process.end()
    assert "page=2" in live[0]
    assert_clean(*live, ended.out + ended.err, *texts_in(host.data_dir / "runs"))


def test_showing_credentials_shows_them_in_the_terminal_alone(planted, host, tmp_path):
    out = tmp_path / "out"
    files = ("--data-dir", out, "--junit", out / "junit.xml", "--report", out / "report.json")
    ended = signallab("run", planted, *OVERRIDE_FLAG, *files, "--show-credentials")
    assert PLANTED["query"][:16] in ended.out + ended.err
    assert_clean(*texts_in(out))
    refused = signallab("run", planted, "--show-credentials", *host.options, "--json")
    assert refused.error["code"] == "option.not_with_server"


def test_a_masked_run_is_repeated_from_its_secrets(api, tmp_path):
    request = {"url": api.url + "/ok?token={{k}}", "method": "POST", "body": {"pin": 4711}}
    document = {"name": "Again", "params": {"k": ""}, "nodes": [{"id": "a", "type": "http"}]}
    document["nodes"][0]["request"] = request
    with Lab(data_dir=tmp_path, secrets_dir=tmp_path) as lab:
        first = lab.run(document, params={"k": "a-typed-value"})
        sent = api.seen[-1]
        with pytest.raises(LabError, match="TOKEN"):
            lab.run(first.name)
        (tmp_path / "TOKEN").write_text("a-typed-value")
        (tmp_path / "PIN").write_text("4711")
        assert lab.run(first.name).passed
    assert api.seen[-1] is not sent
    assert (api.seen[-1].path, api.seen[-1].body) == (sent.path, sent.body)


def test_a_short_password_is_masked_in_its_place_alone(api, engine):
    request = {"url": api.url + "/ok/1?page=1&password={{pw}}"}
    run = engine.run({"type": "http", "request": request}, params={"pw": "1", "users": "1"})
    assert run.params == {"pw": MASK, "users": "1"}
    assert any(f"/ok/1?page=1&password={MASK}" in step.detail for step in run.steps)


def test_an_older_report_is_masked_when_it_is_shown(host, tmp_path):
    p = PLANTED
    report = json.loads((Path(__file__).parent / "stored/report-5.json").read_text())
    load = next(step["load"] for step in report["steps"] if "load" in step)
    sample = {"count": 1, "first_s": 0, "last_s": 0, "request": f"GET /?page=2&key={p['query']}"}
    sample |= {"body": f"no {p['cookie']}", "headers": [["Set-Cookie", f"a={p['cookie']}"]]}
    load["failures"] = [
        {"status": "403", "count": 1, "first_s": 0, "last_s": 0, "samples": [sample]}
    ]
    extracted = {"node_id": "x", "state": "passed", "message_key": "step.extracted"}
    extracted |= {"message_params": {"name": "t", "value": p["extracted"]}}
    report["steps"].append(extracted | {"vars": {"t": p["extracted"]}, "detail": p["extracted"]})
    request = {"url": "http://a/", "headers": {"X-Token": "{{t}}"}, "form": {"password": p["form"]}}
    report["document"] = {"nodes": [{"id": "a", "type": "http", "request": request}]}
    report |= {"experiment": f"Load /?api_key={p['query']}", "params": {"api_key": p["parameter"]}}
    (tmp_path / "old.json").write_text(json.dumps(report))
    (host.data_dir / "runs").mkdir(parents=True, exist_ok=True)
    stored = Path(shutil.copy(tmp_path / "old.json", host.data_dir / "runs"))
    try:
        assert signallab("report", tmp_path / "old.json", "-o", tmp_path / "a.md").code == 0
        with Lab(server=host.url, token=host.token) as lab:
            shown = [lab.report("old"), lab.runs(limit=500)]
        file = get(host, "/api/files?path=runs/old.json")
        assert_clean(*shown, file, (tmp_path / "a.md").read_text())
        assert "page=2" in file and stored.read_text() == json.dumps(report)
    finally:
        stored.unlink()
