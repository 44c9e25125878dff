"""Short ways to ask for single sends, and to read what a run left."""

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request
from tests.engines import PATIENCE_S, document, last_step

#: For a wait that is expected to match, however busy the machine is.
LONG = {"timeout_ms": PATIENCE_S * 1000}


def request(url, **more):
    return HttpRequest(read({"url": url, **LONG, **more}, Request)[0])


def http(url, **more):
    return {"type": "http", "request": {"url": url, **LONG, **more}}


def refusal(engine, command):
    with pytest.raises(LabError) as caught:
        engine.call(command)
    return caught.value.problem


def run_refusal(engine, *nodes):
    """Why a run could not open what it needs before its first step."""
    return refusal(engine, ExperimentRun(document(*nodes)))


def kept(result, node_id, variable="reply"):
    assert result.passed, result.error
    return last_step(result, node_id).vars[variable]
