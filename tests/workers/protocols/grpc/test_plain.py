"""Our encoder gives the very bytes of protobuf's own, and refuses what that refuses."""

import random
from itertools import product

import pytest

from signallab.errors import LabError
from signallab.protocols.grpc.protos import ProtoFile
from workers.protocols.grpc.schemas import Method, files_in

TYPES = [
    "string",
    "bytes",
    "bool",
    "Colour",
    "All",
    "int32",
    "int64",
    "uint32",
    "uint64",
    "sint32",
    "sint64",
    "fixed32",
    "fixed64",
    "sfixed32",
    "sfixed64",
    "float",
    "double",
    "google.protobuf.Duration",
]
#: Each type in each form. The numbers are in no order, and some take several bytes.
FIELDS = [
    f"{label} {kind} f_{number} = {number * 37 % 101 + 1}{options};"
    for number, ((label, options), kind) in enumerate(
        product(
            [("", ""), ("optional", ""), ("repeated", ""), ("repeated", " [packed=false]")], TYPES
        )
    )
]
PROTOS = {
    "proto3": f"""
        syntax = "proto3";
        import "google/protobuf/duration.proto";
        enum Colour {{ RED = 0; BLUE = 1; DARK = -1; }}
        message All {{
            {" ".join(FIELDS)}
            map<string, int32> table = 200;
            oneof choice {{ string left = 201; string right = 202; }}
        }}
        service S {{ rpc M(All) returns (All); }}
    """,
    "proto2": """
        syntax = "proto2";
        message Must { required int32 f_0 = 1; }
        message All {
            optional int32 f_0 = 1 [default = 7]; repeated int32 f_1 = 2; optional Must f_2 = 3;
        }
        service S { rpc M(All) returns (All); }
    """,
}
KEYS = [f"f_{number}" for number in range(len(FIELDS))] + [
    "f0",
    "f4",
    "table",
    "left",
    "right",
]
EDGES = [2**bits + step for bits in (0, 7, 14, 31, 32, 63, 64) for step in (-1, 0, 1)]
VALUES = [
    *(*EDGES, *(-each for each in EDGES), *map(str, EDGES), "007", "-7", "٣"),
    *(0.0, -0.0, 1.5, 0.1, 1e-50, 3.4028235e38, 3.5e38, 1e300, 10**400, True, False, None),
    *("", "\0", "é" * 70, "\ud800", "RED", "BLUE", "DARK", "1s"),
    *("YQ==", "YQ", "+/8=", "-_8=", "AAAA", "YQ==YQ=="),
    *({}, {"f_0": "a"}, {"f_0": 7}, {"a": 1}),
]


@pytest.fixture(scope="module", params=PROTOS)
def method(tmp_path_factory, request):
    path = tmp_path_factory.mktemp("proto") / "all.proto"
    path.write_text(PROTOS[request.param])
    return Method(files_in("all", ProtoFile(name="all", **ProtoFile.read(path)).content), "S/M")


def result(encode, message):
    try:
        return encode(message, ())
    except LabError as error:
        return error.code


@pytest.mark.filterwarnings("ignore::FutureWarning")  # json_format warns of spellings it will drop.
def test_every_value_in_every_field_and_many_together(method):
    taken, known = [], [key for key in KEYS if result(method.encode_one, {key: None}) == b""]
    for key, value in product([*known, "x"], [*VALUES, [], *([each, each] for each in VALUES)]):
        expected = result(method.encode_any_spelling, {key: value})
        assert result(method.encode_one, {key: value}) == expected, (key, value)
        taken += [(key, value)] if isinstance(expected, bytes) else []
    chance = random.Random(1)
    for _ in range(1000):
        message = dict(chance.sample(taken, 4))
        assert result(method.encode_one, message) == result(method.encode_any_spelling, message)


def test_usual_spellings_stay_on_the_quick_way(method, monkeypatch):
    is_proto2 = isinstance(result(method.encode_one, {"f_0": 1}), bytes)
    usual = {
        "f6": "9007199254740993",
        "f_16": 5,
        "f_1": "YQ==",
        "f_4": {"f_3": "BLUE"},
        "f_51": [0.5],
    }
    message = {"f_0": "7", "f_1": [1, -1]} if is_proto2 else usual
    expected = method.encode_any_spelling(message, ())
    monkeypatch.delattr(Method, "encode_any_spelling")
    assert method.encode_one(message, ()) == expected
