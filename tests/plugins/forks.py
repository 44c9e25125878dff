"""Decides which of our programs are forked (see tests/forking.py), and which start afresh.

What many tests share starts afresh, so that most tests meet a process that has only the product's
own imports. So does all that a test starts if it looks at a process's children.
"""

import sys
from contextlib import nullcontext

import pytest

from tests import forking
from tests.plugins.reach import names_used_by


def pytest_addoption(parser):
    parser.addoption("--no-forks", action="store_true", help="start every program afresh")


@pytest.fixture(scope="session", autouse=True)
def _fork_server(request, certificates):
    is_wanted = sys.platform == "linux" and not request.config.getoption("--no-forks")
    with forking.serving() if is_wanted else nullcontext():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    with nullcontext() if fixturedef.scope == "function" else forking.afresh():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with forking.afresh() if "children" in names_used_by(item) else nullcontext():
        return (yield)
