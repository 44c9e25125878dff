import pytest

from signallab.documents.tables import packing
from signallab.documents.tables.declared import TableFile
from signallab.errors import LabError
from signallab.wording import wording

ROWS = [{"name": "Änn, Jr", "pin": "007"}, {"name": 'B "b"\nob', "pin": " 1"}]
CLEAN = 'name,pin\n"Änn, Jr",007\n"B ""b""\nob"," 1"\n'


def rows_of(folder, content, name="t.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(TableFile(name=name, **TableFile.read(path)).unpacked())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.removesuffix("\n"),
        'name;pin\r\nÄnn, Jr;007\r\n"B ""b""\nob"; 1\r\n',
        'name\tpin\rÄnn, Jr\t007\r"B ""b""\nob"\t 1\r',
        '\n,\nname,pin,\n\n"Änn, Jr",007,\n , ,\n"B ""b""\nob", 1\n,,\n',
        'sep=;\nname;pin\nÄnn, Jr;007\nname;pin\n"B ""b""\nob"; 1\n',
        'name, pin\n"Änn, Jr", 007\n"B ""b""\nob", " 1"\n',
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert rows_of(tmp_path, text) == ROWS


def test_a_single_column_keeps_what_could_be_delimiters(tmp_path):
    assert rows_of(tmp_path, "word\na;b\nword\n") == [{"word": "a;b"}, {"word": "word"}]


def test_json_rows_keep_their_types(tmp_path):
    rows = [{"n": 1, "tags": ["a\u2028b"]}, "plain"]
    assert rows_of(tmp_path, '\ufeff[{"n": 1,\n"tags": ["a\u2028b"]}, "plain"]', "t.JSON") == rows
    assert rows_of(tmp_path, '{"n": 1, "tags": ["a\u2028b"]}\r\n\r\n"plain"', "t.jsonl") == rows


@pytest.mark.parametrize(
    ("name", "content", "code", "line"),
    [
        ("t.csv", "", "table.empty", None),
        ("t.csv", "name,pin\n", "table.empty", None),
        ("t.csv", "Accounts\nname,pin\nann,1\n", "table.row_width", 2),
        ("t.csv", "Accounts,\nname,pin\nann,1\n", "table.row_width", 2),
        ("t.csv", 'name,pin\n"a\nb",1\nTotal: 1\n', "table.row_width", 4),
        ("t.csv", 'name,pin\nann,1\n"bob,2\ncy,3\n', "table.csv_invalid", 3),
        ("t.csv", "name,name\na,b\n", "table.column_repeated", 1),
        ("t.csv", "a,b;c\n1,2;3\n", "table.delimiter_unclear", None),
        ("t.csv", "name\nÄnn\n".encode("cp1252"), "file.encoding", 2),
        ("t.csv", "name\nann\n".encode("utf-16-le"), "file.encoding", 1),
        ("t.json", '{"rows": []}', "table.not_array", None),
        ("t.json", "[NaN]", "file.unreadable", None),
        ("t.jsonl", '{"a": 1}\n\n{"a": }\n', "file.json_invalid", 3),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, name, content, code, line):
    with pytest.raises(LabError) as caught:
        rows_of(tmp_path, content, name)
    assert (caught.value.code, caught.value.problem.params.get("line")) == (code, line)
    assert "?" not in wording().problem(caught.value.problem)


def test_the_limit_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_ROWS", 5000)
    assert rows_of(tmp_path, "n\n" + "\n".join(map(str, range(5000))))[-1] == {"n": "4999"}
    with pytest.raises(LabError) as caught:
        rows_of(tmp_path, "n\n" + "1\n" * 5001)
    assert caught.value.code == "table.too_large"
