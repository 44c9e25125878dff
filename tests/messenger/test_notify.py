import psutil
import pytest

from signallab.commands.jobs import JobsList
from signallab.commands.runs import ExperimentRun
from tests.cli_front.terminal import signallab
from tests.engines import Events, document, eventually, supervisor_of
from tests.hosts import LONG, QUICK, lab_host
from tests.messenger.signal_cli import FRIEND, Daemon

SECRET = "a-secret-for-the-notice"


def test_each_failed_or_crashed_run_sends_one_masked_line(tmp_path, socket_path, closed_port):
    url = f"http://127.0.0.1:{closed_port}/{{{{secret.KEY}}}}"
    failing = document({"type": "http", "request": {"url": url}}, name=f"Soak\n{SECRET}")
    env = {"SIGNAL_CONNECT_TIMEOUT": "0"}
    with Daemon(socket_path) as daemon:
        env |= daemon.env
    with lab_host(tmp_path, "--notify", FRIEND, env=env) as host, host.client() as client:
        host.set_secret("KEY", SECRET)
        assert client.call(ExperimentRun(failing)).error.code == "transport.refused"
        eventually(lambda: "Could not notify" in host.log)
        with Daemon(socket_path) as daemon:
            assert client.call(ExperimentRun(QUICK)).outcome == "passed"
            client.call(ExperimentRun(failing))
            [failed] = eventually(daemon.sent)
            assert failed["recipient"] == [FRIEND]
            assert "Soak\\n••••" in failed["message"]
            assert "refused" in failed["message"]
            assert SECRET not in failed["message"]

            for count, victim in enumerate((lambda job: psutil.Process(job.pid), supervisor_of), 2):
                events = Events()
                running = client.submit(ExperimentRun(LONG), events.put)
                events.wait_for(state="running")
                [job] = client.call(JobsList())
                victim(job).kill()
                running.exception()
                eventually(lambda: len(daemon.sent()) >= count)  # noqa: B023
                assert f"#{job.id}" in daemon.sent()[-1]["message"]
            eventually(lambda: not daemon.sessions)
            assert len(daemon.sent()) == 3


@pytest.mark.parametrize(
    ("recipient", "env", "said"),
    [
        (FRIEND, {}, "SIGNAL_CLI_SOCKET"),
        ("0555", {"SIGNAL_CLI_SOCKET": "s"}, "country code"),
        (
            FRIEND,
            {"SIGNAL_CLI_SOCKET": "s", "SIGNAL_ALLOWED_RECIPIENTS": "+15550100099"},
            "ALLOWED",
        ),
    ],
)
def test_what_could_never_be_sent_is_refused_at_the_start(recipient, env, said):
    ended = signallab("serve", "--listen", "127.0.0.1:0", "--notify", recipient, env=env)
    assert (ended.code, said in ended.err) == (2, True)
