import json
import re

import pytest
from hypothesis import Phase, given, settings

from http_front import openapi
from http_front.access import Access
from http_front.app import Api
from http_front.wire import public_commands

ROUTES = {
    "/api/health": "get",
    "/api/run": "post",
    "/api/start": "post",
    "/api/report": "get",
    "/api/templates": "get",
    "/api/events": "get",
    "/api/files": "get",
    "/api/openapi.json": "get",
    "/metrics": "get",
}
#: Signal Lab's own commands, with the arguments that scripts written for it pass.
THEIRS = {
    "app_info": "",
    "jobs_list": "",
    "job_stop": "id",
    "jobs_stop_all": "",
    "experiment_validate": "document overrides",
    "experiment_start": "document overrides seed",
    "experiment_runs": "name limit",
    "experiment_compare": "a b",
    "secret_status": "names",
    "osc_send": "target address args",
    "broadcast_send": "config",
    "http_request": "request",
    "ws_exchange": "config message expect",
    "mqtt_publish_once": "config topic payload qos retain",
    "emulator_check": "emulator params",
    "emulator_start": "emulator params seed source",
    "emulator_exchanges": "jobId after limit",
    "emulator_down": "jobId down fault",
    "netsim_start": "config",
    "netsim_set_profile": "jobId profile",
}
OURS = {
    "crasher_start",
    "experiment_check",
    "job_logs",
    "jobs_ended",
    "netsim_read",
    "run_get",
    "run_report",
    "runs_list",
}
READ_ONLY = [
    (path, method)
    for path, operations in openapi.description()["paths"].items()
    for method, operation in operations.items()
    if operation["tags"] == ["read-only"]
]


def test_the_routes_and_command_names_are_these():
    assert set(public_commands()) >= THEIRS.keys() | OURS
    invokes = {f"/api/invoke/{name}": "post" for name in public_commands()}
    described = {path: "".join(each) for path, each in openapi.description()["paths"].items()}
    assert described == ROUTES | invokes
    served = {route.path for route in Api(None, Access(None)).routes}
    assert served == {
        *ROUTES,
        "/api/invoke/{command}",
        "/",
        "/page/{name}",
        "/forms/load",
        "/forms/steer",
        "/sign-in",
        "/sign-out",
    }


@pytest.mark.parametrize(("name", "arguments"), THEIRS.items())
def test_a_command_takes_the_arguments_that_scripts_pass(name, arguments):
    schema = openapi.description()["components"]["schemas"][public_commands()[name].__name__]
    assert set(schema["required"]) <= set(arguments.split()) <= schema["properties"].keys()


def test_the_description_is_valid_and_whole(api):
    import schemathesis

    response = api.get("/api/openapi.json")
    schemathesis.openapi.from_dict(response.json()).validate()
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert referred == response.json()["components"]["schemas"].keys()


@pytest.fixture(scope="module")
def described():
    import schemathesis

    return schemathesis.openapi.from_dict(openapi.description())


@pytest.mark.parametrize(("path", "method"), READ_ONLY)
def test_schemathesis_finds_no_server_error(described, api, path, method):
    from schemathesis.checks import not_a_server_error
    from schemathesis.generation import GenerationMode

    operation = described[path][method]
    cases = operation.as_strategy(GenerationMode.POSITIVE)
    if operation.body or operation.query:
        cases |= operation.as_strategy(GenerationMode.NEGATIVE)

    @settings(max_examples=12, phases=[Phase.generate])
    @given(cases)
    def answers(case):
        body = case.body if operation.body else b""
        response = api.request(
            method,
            path,
            params=case.query,
            content=body if isinstance(body, bytes) else json.dumps(body),
            headers={"Content-Type": "application/json"},
        )
        assert response.status_code in (200, 400, 404, 415, 422, 426), response.text
        assert "engine.internal" not in response.text
        case.validate_response(response, checks=[not_a_server_error])

    answers()
