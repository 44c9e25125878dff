"""The quick encoder gives what rendering and encoding the node would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.documents.fields import rendered
from signallab.documents.reading import read
from signallab.documents.rendering import varying_texts
from signallab.errors import LabError
from signallab.protocols.osc.nodes import Osc
from signallab.templating import Scope
from workers.protocols.osc.packets import packet_of
from workers.protocols.osc.templates import packet_builder

START = 1_700_000_000
_TEMPLATES = [
    "{{counter}}",
    "{{wave(sine)}}",
    "{{random_int(1, 99)}}",
    "0{{counter}}",
    "{{v}}",
    "12",
]
_ARG = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["int", "long", "float", "double", "str", "blob", "nil"]),
        "value": st.sampled_from(_TEMPLATES),
    }
)
_MESSAGE = st.fixed_dictionaries(
    {
        "address": st.sampled_from(["/a", "/ch/{{random_int(1, 32)}}", "/{{v}}"]),
        "args": st.lists(_ARG | st.just(True), max_size=3),
    }
)
_BUNDLE = st.fixed_dictionaries({"bundle": st.lists(_MESSAGE, min_size=1, max_size=2)})
_VALUES = st.sampled_from([0, -1, 2**31, 2**63, 1e39, 0.1, 2.0, True, None, "7", "a b", [1]])


def builder(fields):
    node = read({"id": "n", "type": "osc", "target": "127.0.0.1:9"} | fields, Osc)[0]
    return node, packet_builder(node, varying_texts(node, lambda _: True), lambda: START)


def outcome(encode, value):
    scope = Scope({}, variables={"v": value})
    scope.begin(5)
    scope.due_s = 0.125
    try:
        return encode(scope)
    except LabError as error:
        return error.code, str(error.problem.field)


@given(_MESSAGE | _BUNDLE, st.sampled_from(["", "now", "+1s"]), _VALUES)
def test_the_bytes_or_the_error_are_the_same(fields, time_tag, value):
    node, quick = builder(fields | {"time_tag": time_tag})
    usual = outcome(lambda scope: packet_of(rendered(node, scope), START + 0.125), value)
    assert outcome(quick, value) == usual


@pytest.mark.parametrize(
    "fields", [{"args": [{"type": "bool", "value": "{{v}}"}]}, {"time_tag": "{{v}}"}]
)
def test_what_changes_the_packets_form_is_left_to_the_usual_way(fields):
    assert builder({"address": "/a"} | fields)[1] is None
