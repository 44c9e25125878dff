import inspect
import socket
import subprocess
import sys

import pytest

import signallab
from bench.grpc_peer import grpc_peer
from signallab.network.addresses import parse_target
from tests.engines import PATIENCE_S, document
from tests.hosts import lab_host

TRAFFIC = "method=None, headers=None, body=None, concurrency=None, processes=None"
NAMING = "vary=False, name=None, cluster=False, on_step=None"
SIGNATURES = {
    "Lab.__init__": "*, server=None, token=None, data_dir=None, secrets=None, secrets_dir=None, "
    "allow_targets=(), ray=None",
    "Lab.close": "",
    "Lab.run": "experiment, *, params=None, profile=None, seed=None, timeout=None, on_step=None",
    "Lab.validate": "experiment, *, params=None, profile=None",
    "Lab.load": f"url, *, seconds, rate=None, max=False, {TRAFFIC}, thresholds=(), {NAMING}",
    "Lab.find_capacity": f"url, *, thresholds, max_rate, trial_seconds=None, {TRAFFIC}, {NAMING}",
    "Lab.start_emulator": "emulator, *, bind=None, params=None, seed=None, library=None",
    "Lab.start_relay": "listen, target, *, protocol='udp', profile=None, seed=None",
    "Lab.compare": "a, b",
    "Lab.runs": "experiment=None, *, limit=50",
    "Lab.report": "name",
    "Lab.jobs": "",
    "Lab.logs": "job_id",
    "Lab.stop": "job_id",
    "RunningEmulator.exchanges": "*, after=0, limit=500",
    "RunningEmulator.set_down": "down, *, fault='unavailable'",
    "RunningRelay.set_profile": "profile",
    "RunningRelay.read": "",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with signallab.Lab(data_dir=tmp_path_factory.mktemp("lab")) as shared:
        yield shared


def test_the_exports_are_pinned():
    names = "Comparison GrpcClient HttpClient Job Lab LabError LabWarning LoadResult MqttClient"
    names += " Problem Report Request RequestFailed Response RunResult RunSummary RunningEmulator"
    names += " RunningRelay StepEvent User WebSocket WsClient"
    assert signallab.__all__ == [*names.split(), "__version__"]
    assert [getattr(signallab, name).__name__ for name in names.split()] == names.split()
    assert not hasattr(signallab, "BlockingClient")


@pytest.mark.parametrize(("method", "released"), SIGNATURES.items())
def test_a_released_call_still_fits(method, released):
    owner, name = method.split(".")
    signature = inspect.signature(getattr(getattr(signallab, owner), name))
    before = inspect.signature(eval(f"lambda {released}: None")).parameters.values()
    positional = [each.name for each in before if each.kind is not each.KEYWORD_ONLY]
    signature.bind("self", **{each.name: None for each in before})
    signature.bind("self", **{each.name: None for each in before if each.default is each.empty})
    assert list(signature.parameters)[1 : 1 + len(positional)] == positional
    for each in before:
        if each.default is not each.empty and each.name in signature.parameters:
            assert signature.parameters[each.name].default == each.default


def test_the_package_alone_does_not_bring_the_engine():
    script = "import sys, signallab.errors; print({'zmq', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_loads_are_counted_stored_and_compared(lab):
    with lab.start_emulator("demo-api", bind="127.0.0.1:0") as api:
        url = f"{api.url}/health"
        before = lab.load(url, rate=50, seconds=0.3, thresholds=["error_rate<1"], name="Health")
        api.set_down(True)
        after = lab.load(url, rate=50, seconds=0.3, thresholds=["error_rate<1"], name="Health")
        assert before.passed, before.error
        assert (after.passed, after.error.code) == (False, "load.threshold")
        assert api.exchanges().counts.total == before.loads["load"].sent + after.loads["load"].sent
        assert api.job.id in [job.id for job in lab.jobs()]
    assert lab.jobs() == []
    assert [run.name for run in lab.runs("Health")] == [after.name, before.name]
    assert lab.report(before.name).loads["load"].buckets
    (step,) = lab.compare(before.name, [after.name]).steps
    assert [(each.a, each.b) for each in step.metrics if each.metric == "error_rate"] == [(0, 100)]


def test_a_capacity_search_has_its_trials(lab):
    with lab.start_emulator("demo-api", bind="127.0.0.1:0") as api:
        run = lab.find_capacity(
            f"{api.url}/health", thresholds="error_rate<1", max_rate=10, trial_seconds=0.2
        )
    assert 0 < max(trial.rate for trial in run.loads["load"].capacity.trials) <= 10


def test_parameters_are_text_and_steps_are_streamed(lab):
    check = {"type": "assert_value", "value": "{{a}}", "op": "eq", "expected": "true"}
    steps = []
    run = lab.run(document(check, params={"a": ""}), params={"a": True}, on_step=steps.append)
    assert run.passed, run.error
    assert steps == run.steps


def test_on_step_may_call_the_lab(lab):
    def stop(step):
        if step.state == "running":
            lab.stop(step.job_id)

    assert lab.run(document({"type": "delay", "ms": 20_000}), on_step=stop).outcome == "stopped"


def test_a_relay_changes_its_profile(lab):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(PATIENCE_S)
        target = f"127.0.0.1:{udp.getsockname()[1]}"
        with lab.start_relay("127.0.0.1:0", target, profile="offline") as relay:
            relay.set_profile({"latency_ms": 1})
            udp.sendto(b"a", parse_target(relay.local))
            assert udp.recv(9) == b"a"
            assert [phase.counts["forwarded"] for phase in relay.read().phases] == [0, 1]


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda lab: lab.run("emty"), "cli.source_unknown"),
        (lambda lab: lab.run("empty", seed=-1), "node.range"),
        (lambda lab: lab.validate("empty", params={"a": 1}), "run.override_unknown"),
        (lambda lab: lab.start_emulator("nobody"), "emulators.not_found"),
        (lambda lab: lab.logs(10**6), "job.unknown"),
        (lambda _: signallab.Lab(server="http://127.0.0.1:9", ray="x"), "option.not_with_server"),
    ],
)
def test_refusals(lab, call, code):
    with pytest.raises(signallab.LabError) as refused:
        call(lab)
    assert refused.value.code == code


def test_on_a_lab_host(tmp_path):
    with lab_host(tmp_path) as host, signallab.Lab(server=host.url, token=host.token) as lab:
        run = lab.run("empty")
    assert run.passed
    assert (host.data_dir / "runs" / run.name).is_file()


def test_send_grpc_returns_any_status_unless_one_is_expected(lab):
    with grpc_peer() as peer:
        call = peer.bare_target, "shop.Shop/Get", {"item_name": "tea"}
        response = lab.send_grpc(*call, proto=peer.shop_proto)
        assert (response.status, response.json["itemName"]) == ("OK", "tea")
        with pytest.raises(signallab.LabError) as raised:
            lab.send_grpc(*call, proto=peer.shop_proto, expect_status="NOT_FOUND")
    assert raised.value.problem.params == {"actual": "OK", "expected": "NOT_FOUND"}


def test_send_osc_sweeps(lab, udp):
    receiver, target = udp
    assert lab.send_osc(target, "/a", ["{{wave(ramp)}}"], seconds=0.05, rate_hz=100).passed
    assert receiver.recv(99) != receiver.recv(99)
