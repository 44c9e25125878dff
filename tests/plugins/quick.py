"""Marks the tests that start a process, so that `make test-quick` can run all the others."""

import sys

import pytest

from tests.plugins.reach import names_used_by

#: A test that uses one of these starts a process. What `getfixturevalue` gives cannot be foreseen.
STARTERS = {
    "subprocess",
    "popen",
    "Popen",
    "create_subprocess_exec",
    "EmbeddedClient",
    "Lab",
    "ProtoFile",
    "StdioServerParameters",
    "sync_playwright",
    "getfixturevalue",
}
_STARTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "tests.fork"}

_is_forbidden = False
_refused = []


def pytest_configure(config):
    config.addinivalue_line("markers", "process: starts a process, so it is not a quick test")
    sys.addaudithook(_refuse_a_start)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if names_used_by(item) & STARTERS:
            item.add_marker(pytest.mark.process)


def _refuse_a_start(event, arguments):
    if _is_forbidden and event in _STARTS:
        _refused.append(
            f"This test counts as quick, but it starts a process: {event} {arguments[:2]}. Do"
            " without the process, or mark the test with @pytest.mark.process. If many tests start"
            " one in this way, add the name that they use to STARTERS in tests/plugins/quick.py."
        )
        pytest.fail(_refused[-1])


@pytest.hookimpl(wrapper=True)
def _watch(item):
    global _is_forbidden
    _is_forbidden = not item.get_closest_marker("process")
    _refused.clear()
    try:
        result = yield
    finally:
        _is_forbidden = False
    if _refused:  # It happened in another thread, or the failure was caught.
        pytest.fail(_refused[0])
    return result


pytest_runtest_setup = pytest_runtest_call = _watch
