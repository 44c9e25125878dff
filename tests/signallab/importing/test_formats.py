import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.documents.files import parse_yaml
from signallab.errors import LabError
from tests.signallab.importing.conftest import imported
from tests.signallab.importing.test_har import entry
from tests.signallab.importing.test_openapi import SHOP
from tests.signallab.importing.test_postman import COLLECTION
from tests.signallab.importing.test_wiremock import MAPPINGS

RECORDING = [entry("POST /a?b=1", {"id": 1}, body=("a/b", "c"), headers={"Location": "/a/1"})]
SOURCES = [
    parse_yaml(SHOP, "shop"),
    COLLECTION,
    {"mappings": MAPPINGS},
    {"log": {"entries": RECORDING}},
]
ODD = (None, True, -1, 1e308, "", "{{", "http://[", "\0\ud800", [], [[]], [None], {}, {"$ref": "#"})


@pytest.mark.parametrize(
    ("source", "kind", "code"),
    [
        ("just: text", None, "import.unknown_format"),
        ('{"log": {"entries": []}}', None, "import.nothing"),
        ("curl http://a.test", "emulator", "import.not_as"),
        ("curl ftp://a.test", None, "import.invalid"),
    ],
)
def test_refusals(source, kind, code):
    with pytest.raises(LabError) as raised:
        imported(source, kind=kind)
    assert raised.value.code == code


def places_in(value):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in members:
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


@settings(max_examples=300)
@given(st.sampled_from(SOURCES), st.sampled_from(["journey", "emulator"]), st.data())
def test_a_damaged_source_is_imported_or_refused_in_words(source, kind, data):
    source = copy.deepcopy(source)
    places = list(places_in(source))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(st.sampled_from(ODD))
    try:
        assert imported(source, kind=kind, writes=True).document["name"]
    except LabError as error:
        assert str(error) != error.code
