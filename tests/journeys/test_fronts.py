"""The same options give the same load from the terminal, from an assistant and from Python."""

import json

import pytest

from signallab import Lab
from tests.cli_front.terminal import signallab
from tests.mcp_front.wire import lab_wire
from tests.shop import open_shop

OPTIONS = {
    "stages": ["0s:3", "30s:3"],
    "count": 6,
    "timeout_ms": 5000,
    "warmup_ms": 1,
    "expect_status": [404],
    "expect_body": "count",
    "seed": 11,
}
FLAGS = "--stage 0s:3 --stage 30s:3 -n 6 --timeout 5000 --warmup 1 --expect-status 404"
FLAGS += " --expect-body count --seed 11"


def seed_and_ok(run):
    return run["seed"], [step["load"]["ok"] for step in run["steps"] if step.get("load")][-1]


def from_the_terminal(url, data, folder):
    ended = signallab("load", url, "--data", data, *FLAGS.split(), "--report", folder / "r.json")
    assert ended.code == 0, ended.err
    return seed_and_ok(json.loads((folder / "r.json").read_text()))


def from_an_assistant(url, data, folder):
    with lab_wire(folder) as lab:
        return seed_and_ok(lab.call("run_load", url=url, data=str(data), **OPTIONS))


def from_python(url, data, folder):
    with Lab(data_dir=folder) as lab:
        result = lab.load(url, data=data, **OPTIONS)
    return result.seed, result.loads["load"].ok


@pytest.mark.parametrize("load", [from_the_terminal, from_an_assistant, from_python])
def test_a_table_stages_a_count_and_expectations(load, tmp_path):
    data = tmp_path / "codes.csv"
    data.write_bytes(b"\xef\xbb\xbfcode;note\r\n007;a\r\n010;b\r\n")
    with open_shop() as shop:
        assert load(f"{shop.url}/echo/{{{{row.code}}}}?status=404", data, tmp_path) == (11, 6)
    assert sorted(path for _, path, *_ in shop.seen) == ["/echo/007"] * 3 + ["/echo/010"] * 3
