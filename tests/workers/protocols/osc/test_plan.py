"""A node's plan gives what rendering the node and encoding each message would."""

from hypothesis import given
from hypothesis import strategies as st

from signallab.documents.fields import rendered
from signallab.documents.reading import read
from signallab.documents.rendering import planned
from signallab.errors import LabError
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.osc.parts import messages_of, time_of
from signallab.templating import Scope
from workers.protocols.osc.packets import bundled, encode
from workers.protocols.osc.plan import PacketPlan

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
_UNUSUAL = [
    True,
    {"type": "bool", "value": "{{v}}"},
    {"type": "bool", "value": "{{random_int(0, 1)}}"},
    {"type": "blob", "value": [1, 2]},
    {"type": "str", "value": {"n": "{{v}}"}},
]
_MESSAGE = st.fixed_dictionaries(
    {
        "address": st.sampled_from(["/a", "/ch/{{random_int(1, 32)}}", "/{{v}}"]),
        "args": st.lists(_ARG | st.sampled_from(_UNUSUAL), max_size=3),
    }
)
_BUNDLE = st.fixed_dictionaries({"bundle": st.lists(_MESSAGE, min_size=1, max_size=2)})
_NUMBERS = [0, -1, 2**31, 2**63, 1e39, 0.1, 2.0]
_VALUES = st.sampled_from([*_NUMBERS, True, None, "7", "a b", "a\0", "é", "", "+2s", [1]])


def outcome(make, value):
    scope = Scope({}, variables={"v": value})
    scope.begin(5)
    scope.due_s = 0.125
    try:
        return make(scope)
    except LabError as error:
        return error.code, str(error.problem.field)


def encoded(node):
    messages = [encode(each.address, each.args) for each in messages_of(node)]
    is_bundle = node.bundle or node.time_tag.strip()
    return bundled(messages, time_of(node.time_tag, START)) if is_bundle else messages[0]


@given(_MESSAGE | _BUNDLE, st.sampled_from(["", "now", "+1s", "{{v}}"]), st.lists(_VALUES))
def test_the_bytes_or_the_error_are_the_same(fields, time_tag, values):
    node = {"id": "n", "type": "osc", "target": "127.0.0.1:9", "time_tag": time_tag} | fields
    node = read(node, Osc)[0]
    plan = PacketPlan(planned(node, Scope({}), lambda _: True), lambda _: START)
    for value in values:
        expected = outcome(lambda scope: encoded(rendered(node, scope)), value)
        assert outcome(plan.render, value) == expected
