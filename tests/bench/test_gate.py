import json
from contextlib import nullcontext
from itertools import cycle

import pytest

from bench import gate
from bench.gate_sides import checkouts
from bench.machine import CHECKOUT
from bench.peers import nginx
from tests.made_up_runs import latencies, load_of, report_of


@pytest.mark.parametrize(("candidate", "code"), [(1000, 0), (800, 1), (1300, 0)])
def test_only_a_lower_rate_fails_a_checkout(candidate, code, tmp_path, monkeypatch):
    def runs(rate):
        wobbles = cycle((0, 15, -10, 5, -20, 10))
        return lambda: report_of(load_of(latencies(1, seconds=1, rate=rate + next(wobbles))))

    monkeypatch.setattr(gate, "checkouts", lambda *_: nullcontext([runs(1000), runs(candidate)]))
    assert gate.main([str(CHECKOUT), str(CHECKOUT), "--out", str(tmp_path)]) == code
    saved = json.loads(next(tmp_path.iterdir()).read_text())
    assert saved["gate"]["verdict"] == ("regression" if code else "not_worse")
    assert saved["gate"]["rounds"] < 20


def test_a_checkout_runs_its_own_code_through_all_three_hot_paths(tmp_path):
    other = tmp_path / "cli_front"
    other.mkdir()
    (other / "__init__.py").write_text("raise SystemExit('this is the other checkout')")
    with checkouts([CHECKOUT, tmp_path], seconds=0.3) as (ours, others):
        loads = ours().loads
        with pytest.raises(gate.Unmeasurable, match="this is the other checkout"):
            others()
    assert list(loads) == ["generator", "emulator", "relay"]
    assert not any(load.failed for load in loads.values())


def test_a_url_that_fails_is_a_regression_and_as_the_baseline_stops_the_gate(tmp_path, capsys):
    options = ["--rounds", "3", "--seconds", "0.4", "--rate", "200", "--out", str(tmp_path)]
    with nginx(server="location /broken { return 503; }") as server:
        assert gate.main([server.url, f"{server.url}/broken", *options]) == 1
        assert "error_rate 0 → 100" in capsys.readouterr().out
        assert gate.main([f"{server.url}/broken", server.url, *options]) == 3
    assert "No request to the baseline succeeded" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", [[".", "http://127.0.0.1:1"], ["/", "/"], [".", ".", "--rate", "5"]]
)
def test_wrong_arguments_exit_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        gate.main(arguments)
