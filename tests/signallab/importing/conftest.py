import json

import pytest

from signallab import Lab
from signallab.importing import ImportOptions
from signallab.importing.formats import import_text


@pytest.fixture(scope="package")
def secrets_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="package")
def lab(tmp_path_factory, secrets_dir, certificates):
    with Lab(data_dir=tmp_path_factory.mktemp("importing"), secrets_dir=secrets_dir) as shared:
        yield shared


def imported(source, **options):
    text = source if isinstance(source, str) else json.dumps(source)
    return import_text(text, ImportOptions(**options))


def steps_of(result):
    journey = result.document["nodes"][0]
    return [*journey.get("setup", ()), *journey["steps"]]


def requests_of(result):
    return [step["request"] for step in steps_of(result) if step["type"] == "http"]


def warned(result):
    return [
        (each.code, each.params.get("place"), each.params.get("what")) for each in result.warnings
    ]
