import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.errors import LabError
from signallab.protocols.grpc.protos import ProtoFile
from workers.protocols.grpc.schemas import Method, files_in

PROTO = """
syntax = "proto3";
import "google/protobuf/duration.proto";
enum Colour { RED = 0; BLUE = 1; }
message All {
    string a_text = 1; uint32 small = 2; int64 big = 3; double real = 4; float short = 5;
    bool flag = 6; bytes data = 7; Colour colour = 8; All inner = 9; repeated All many = 10;
    repeated string words = 11; map<string, int32> table = 12; optional int32 maybe = 13;
    google.protobuf.Duration time = 14; oneof choice { string left = 15; string right = 16; }
}
service S { rpc M(All) returns (All); }
"""
KEYS = "aText small big real short flag data colour inner many words table maybe time left right x"
SCALARS = st.sampled_from(
    [
        0,
        1,
        -1,
        2**40,
        2**70,
        1.5,
        1e300,
        True,
        None,
        "",
        "BLUE",
        "YQ==",
        "7",
        "007",
        str(2**64),
        "1s",
    ]
)
MESSAGES = st.recursive(
    st.dictionaries(
        st.sampled_from(KEYS.split()), SCALARS | st.lists(SCALARS, max_size=1), max_size=2
    ),
    lambda inner: (
        st.fixed_dictionaries({"inner": inner})
        | st.fixed_dictionaries({"many": st.lists(inner, max_size=2)})
    ),
    max_leaves=2,
)


@pytest.fixture(scope="module")
def method(tmp_path_factory):
    path = tmp_path_factory.mktemp("proto") / "all.proto"
    path.write_text(PROTO)
    return Method(files_in("all", ProtoFile(name="all", **ProtoFile.read(path)).content), "S/M")


@pytest.mark.filterwarnings("ignore::FutureWarning")  # json_format warns of spellings it will drop.
@settings(max_examples=200)
@given(MESSAGES)
def test_the_quick_way_gives_what_json_format_gives(method, message):
    def result(encode):
        try:
            return encode(message, ())
        except LabError as error:
            return error.code

    assert result(method.encode_quickly) == result(method.encode_any_spelling)


def test_usual_spellings_of_numbers_stay_on_the_quick_way(method, monkeypatch):
    value = {"big": "9007199254740993", "small": "7", "real": 5}
    expected = method.encode_any_spelling(value, ())
    monkeypatch.delattr(Method, "encode_any_spelling")
    assert method.encode_quickly(value, ()) == expected
