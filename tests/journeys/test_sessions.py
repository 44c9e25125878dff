"""Many users against a server with real sessions, whose counts must equal ours."""

import csv
import json

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.preparing.sources import find_locally
from tests.engines import document
from tests.shop import open_shop, password_of, shopping

USERS = 500


def run_from_files(engine, folder, names, node, **settings):
    """The accounts are saved as a European spreadsheet would, beside the document."""
    with (folder / "accounts.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [("name", "password"), *((name, password_of(name)) for name in names)]
        csv.writer(file, delimiter=";").writerows(rows)
    (folder / "shop.json").write_text(json.dumps(document(node)))
    return engine.call(ExperimentRun(find_locally(folder / "shop.json").document, **settings))


def users(number, **more):
    return {"profile": {"shape": "users", "users": number, "duration_ms": 60_000}, **more}


@pytest.mark.parametrize("processes", [1, 2, 3])
def test_users_from_a_csv_log_in_browse_and_pay(engine, tmp_path, processes):
    names = [f"{number:04}" for number in range(USERS)]
    with open_shop() as shop:
        load = users(USERS, processes=processes, count=2 * USERS)
        node = shopping(shop.url, {"file": "accounts.csv"}, load=load)
        result = run_from_files(engine, tmp_path, names, node)
    assert result.passed, result.error
    measured = result.loads["shop"]
    assert shop.mix_ups == []
    assert shop.logins == dict.fromkeys(names, 1)
    assert {each.step: each.sent for each in measured.steps} == shop.counts
    assert (measured.sent, measured.failed) == (shop.counts.total(), 0)
    assert measured.journeys.completed == shop.counts["browse"] == 2 * USERS
    assert 0.4 < shop.counts["pay"] / shop.counts["browse"] < 0.6


def test_no_unique_row_is_used_twice_on_three_processes(engine, tmp_path):
    names = [f"{number:04}" for number in range(200)]
    with open_shop() as shop:
        node = shopping(shop.url, {"file": "accounts.csv"}, load=users(9, processes=3))
        node["data"]["account"]["order"] = "unique"
        node["steps"] = node.pop("setup")
        result = run_from_files(engine, tmp_path, names, node)
    assert result.passed, result.error
    assert shop.logins == dict.fromkeys(names, 1)


def test_a_pass_that_runs_once_is_that_of_the_first_user_under_load(engine):
    with open_shop() as shop:

        def get(path):
            return {"type": "http", "request": {"url": f"{shop.url}/echo/{path}/{{{{uuid}}}}"}}

        options = [{"steps": [get(number)]} for number in range(20)]
        steps = [get("{{row}}"), {"type": "choose", "options": options}]
        data = {"row": {"rows": list(range(1000)), "order": "random"}}
        node = {"type": "journey", "data": data, "setup": [get("setup")], "steps": steps}
        assert engine.run(node, seed=5).passed
        assert engine.run(node | {"load": users(1, count=1)}, seed=5).passed
    paths = [path for _, path, *_ in shop.seen]
    assert paths[:3] == paths[3:]


@pytest.mark.parametrize("load", [None, users(3, count=3)], ids=["once", "under load"])
def test_an_extract_reads_the_cookie_of_its_own_user(engine, load):
    keep = {"type": "extract", "from": "cookie", "expr": "session", "variable": "csrf"}
    with open_shop() as shop:
        ann = {"rows": [{"name": "ann", "password": password_of("ann")}]}
        node = shopping(shop.url, ann, load=load)
        echo = {"url": f"{shop.url}/echo/", "headers": {"X-Csrf": "{{csrf}}"}}
        node["steps"] = [node["steps"][0], keep, {"type": "http", "request": echo}]
        assert engine.run(node).passed
    sent = {headers["cookie"]: headers["x-csrf"] for *_, headers, _ in shop.seen}
    assert len(sent) == (3 if load else 1)
    assert all(cookie == f"session={csrf}" for cookie, csrf in sent.items())
