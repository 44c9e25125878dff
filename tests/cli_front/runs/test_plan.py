import asyncio
import json

import pytest

from cli_front.flag_groups import TlsFlags
from cli_front.runs.plan import RunInputs, worst
from signallab.errors import LabError
from signallab.problems import Exit
from tests.engines import document

EXPERIMENT = document({"type": "delay", "ms": 1}, name="Café", params={"a": "0", "b": "0"})


@pytest.fixture
def plan(tmp_path):
    def planned(*documents, matrix_file=None, encoding="utf-8", newline="\n", **inputs):
        def written(name, content):
            text = json.dumps(content, indent=1, ensure_ascii=False)
            (tmp_path / name).write_text(text, encoding, newline=newline)
            return str(tmp_path / name)

        files = [written(f"{at}.json", each) for at, each in enumerate(documents or [EXPERIMENT])]
        matrix_file = None if matrix_file is None else written("matrix.json", matrix_file)
        given = RunInputs(files=files, matrix_file=matrix_file, tls=TlsFlags(), **inputs)
        return asyncio.run(given.planned(None))

    return planned


def overrides(runs):
    return [run.command.overrides for run in runs]


def test_flags_multiply_and_the_matrix_wins_over_a_parameter(plan):
    runs = plan(matrix=["a=1, 2", "b=x", "b=y=z"], param=["a=9"])
    pairs = [(each["a"], each["b"]) for each in overrides(runs)]
    assert pairs == [("1", "x"), ("1", "y=z"), ("2", "x"), ("2", "y=z")]


def test_the_time_out_fits_what_each_run_plans(plan):
    load = {"profile": {"shape": "constant", "rate": 1, "duration_ms": "{{a}}"}}
    node = {"type": "http", "request": {"url": "http://127.0.0.1:8080/"}, "load": load}
    long, matrix = document(node, params={"a": "1000"}), ["a=1000,3600000"]
    assert [run.command.timeout for run in plan(long, matrix=matrix)] == [301, 3900]
    assert [run.command.timeout for run in plan(long, matrix=matrix, timeout=9)] == [9, 9]


def test_a_list_of_objects_is_its_rows_times_the_flags(plan):
    runs = plan(matrix_file=[{"a": 1}, {"a": True}], matrix=["b=x"])
    assert overrides(runs) == [{"a": "1", "b": "x"}, {"a": "true", "b": "x"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_windows_saves_them(plan, encoding, newline):
    runs = plan(matrix_file={"a": ["é", 2.5], "b": "x"}, encoding=encoding, newline=newline)
    assert overrides(runs) == [{"a": "é", "b": "x"}, {"a": "2.5", "b": "x"}]
    assert runs[0].command.document == EXPERIMENT


def test_a_number_keeps_its_spelling(tmp_path):
    (tmp_path / "matrix.json").write_text('{"a": [1.10, 1e3, [1.5]]}')
    inputs = RunInputs(files=["empty"], tls=TlsFlags(), matrix_file=str(tmp_path / "matrix.json"))
    runs = asyncio.run(inputs.planned(None))
    assert overrides(runs) == [{"a": "1.10"}, {"a": "1e3"}, {"a": "[1.5]"}]


def test_a_name_goes_to_the_files_that_declare_it(plan):
    other = document({"type": "delay", "ms": 1}, params={"c": "0"})
    runs = plan(EXPERIMENT, other, matrix=["a=1,2"], param=["c=3", "typo=4"])
    assert overrides(runs) == [
        {"a": "1", "typo": "4"},
        {"a": "2", "typo": "4"},
        {"c": "3", "typo": "4"},
    ]


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({"matrix_file": {"a": []}}, "matrix.invalid"),
        ({"matrix_file": {"a": [None]}}, "matrix.invalid"),
        ({"matrix_file": [1]}, "matrix.invalid"),
        ({"matrix_file": []}, "matrix.invalid"),
        ({"matrix_file": {"a": [1]}, "matrix": ["a=2"]}, "matrix.name_repeated"),
        ({"matrix_file": {"a": list(range(257))}}, "matrix.too_large"),
        ({"matrix_file": {f"p{n}": [0, 1] for n in range(60)}}, "matrix.too_large"),
        ({"matrix": ["a"]}, "cli.pair"),
        ({"timeout": 86_401}, "node.range"),
        ({"seed": -1}, "node.range"),
    ],
)
def test_wrong_inputs(plan, inputs, code):
    with pytest.raises(LabError) as refused:
        plan(**inputs)
    assert refused.value.code == code


def test_the_limit_is_on_all_files_together(plan):
    assert len(plan(EXPERIMENT, EXPERIMENT, matrix_file={"a": list(range(128))})) == 256
    with pytest.raises(LabError, match="258"):
        plan(EXPERIMENT, EXPERIMENT, matrix_file={"a": list(range(129))})


def test_the_worst_decides():
    assert [worst(map(Exit, each)) for each in ([0, 1, 3, 2], [1, 3], [0, 1], [])] == [2, 3, 1, 0]
