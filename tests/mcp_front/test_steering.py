from pathlib import Path

import mcp_front
from tests.workers.load.targets import http_server


def test_a_load_is_steered_and_its_requests_are_written(embedded, tmp_path):
    out = {"requests": str(tmp_path / "r.csv")}
    with http_server() as server:
        options = {"url": server.url, "rate": 20, "seconds": 40, "out": out}
        job_id = embedded.call("run_load", **options, background=True)["job_id"]
        steered = embedded.call("steer_load", job_id=job_id, rate=100)
        assert "rate 20 → 100" in steered.text
        embedded.call("steer_load", job_id=job_id, seconds=steered["changes"][0]["from_s"] + 0.5)
        assert embedded.call("get_run", job_id=job_id, wait_seconds=30)["outcome"] == "passed"
        assert "already exists" in embedded.attempt("run_load", **options).text
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 1 + len(server.requests)


def test_no_tool_deletes_a_run():
    sources = Path(mcp_front.__file__).parent.rglob("*.py")
    assert not [path for path in sources if "RunsDelete" in path.read_text()]
