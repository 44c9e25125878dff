import json

import pytest

from signallab import LabError
from tests.cli_front.terminal import signallab
from tests.signallab.importing.conftest import steps_of

DESCRIPTION = {
    "openapi": "3.1.0",
    "servers": [{"url": "v2"}],
    "paths": {"/items": {"get": {"responses": {"200": {"$ref": "answers.json#/ok"}}}}},
}


@pytest.fixture
def site(lab):
    route = {"path": "/docs/api.json", "responses": [{"body": DESCRIPTION}]}
    with lab.start_emulator({"protocol": "http", "bind": "127.0.0.1:0", "routes": [route]}) as site:
        yield site


def test_one_document_is_fetched_and_its_servers_are_relative_to_it(lab, site):
    result = lab.import_document(f"{site.url}/docs/api.json")
    assert result.document["params"] == [{"name": "base", "value": site.url}]
    [option] = steps_of(result)[0]["options"]
    assert option["steps"][0]["request"]["url"] == "{{base}}/docs/v2/items"
    assert [each.code for each in result.warnings] == ["import.ref_unfollowed"]
    assert len(site.exchanges().exchanges) == 1
    with pytest.raises(LabError, match="404"):
        lab.import_document(f"{site.url}/none.json")


def test_the_command_fetches_within_the_fence(site):
    url = f"{site.url}/docs/api.json"
    assert json.loads(signallab("import", url).out)["params"][0]["value"] == site.url
    refused = signallab("import", url, "--allow-target", "127.0.0.2", "--json")
    assert "target.not_allowed" in refused.out
