import datetime
import io

import openpyxl
import pytest

from signallab.documents.tables import packing
from signallab.documents.tables.declared import TableFile
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.load.options import FixedLoad
from signallab.load.quick import experiment_for
from signallab.wording import wording

ROWS = [{"name": "Änn, Jr", "pin": "007"}, {"name": 'B "b"\nob', "pin": " 1"}]
CLEAN = 'name,pin\n"Änn, Jr",007\n"B ""b""\nob"," 1"\n'


def rows_of(folder, content, name="t.csv", **layout):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(TableFile(name=name, **TableFile.read_for(path, layout, ())).unpacked())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.removesuffix("\n"),
        'name;pin\r\nÄnn, Jr;007\r\n"B ""b""\nob"; 1\r\n',
        'name\tpin\rÄnn, Jr\t007\r"B ""b""\nob"\t 1\r',
        '\n,\nname,pin,\n\n"Änn, Jr",007,\n , ,\n"B ""b""\nob", 1\n,,\n',
        'sep=;\nname;pin\nÄnn, Jr;007\nname;pin\n"B ""b""\nob"; 1\n',
        'name\tpin\r\nÄnn, Jr\t007\r\n"B ""b""\nob"\t 1\r\n'.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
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
        ("t.csv", "name\nÄnn\n".encode("cp1252"), "table.encoding", 2),
        ("t.csv", "name\nann\n".encode("utf-16-le"), "table.encoding", 1),
        ("t.csv", "item,price\ntea,2\njam,3\nTotal,5\n", "table.totals_row", 4),
        ("t.csv", "item;shop;price\ntea;a;2,5\nSumme:;;2,5\njam;b;3\n", "table.totals_row", 3),
        ("t.csv", "item,price\ntea,2.1\njam,3.2\n\n,5.3\n", "table.totals_row", 5),
        ("t.csv", "item,mass,price\n,kg,€\ntea,1,2\njam,2,3\n", "table.units_row", 2),
        ("t.csv", "time,speed\ns,m/s\n0,1.5\n", "table.units_row", 2),
        ("t.xlsx", CLEAN, "table.not_workbook", None),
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


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "Windows-1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "windows-1252"}),
        ('name:pin\nÄnn, Jr:007\n"B ""b""\nob": 1\n', {"delimiter": ":"}),
        ('name\tpin\nÄnn, Jr\t007\n"B ""b""\nob"\t 1\n', {"delimiter": "tab"}),
        (f"Accounts; all\n\n{CLEAN}Total,8\n\n", {"skip": [1, -1]}),
    ],
)
def test_the_layout_says_what_a_file_cannot(tmp_path, content, layout):
    assert rows_of(tmp_path, content, **layout) == ROWS


@pytest.mark.parametrize(
    ("text", "layout", "count"),
    [
        ("item,price\ntea,2\nTotal,2\n", {"keep": [3]}, 2),
        ("item,price\ntea,2\nTotal,2\n", {"keep": [-1]}, 2),
        ("time,speed\ns,m/s\n0,1.5\n", {"keep": [2]}, 2),
        ("user,pin\nadmin,secret\nann,1234\nbob,5678\n,1234\n", {}, 4),
        ("term,weight\ntotal,3\ntea,2\n", {}, 2),
        ("name;price, net\nA;1\nB;2\n", {}, 2),
        ('"name, given";price\n"A, B";1,5\n"C, D";2\n', {}, 2),
    ],
)
def test_data_that_only_resembles_something_else_is_kept(tmp_path, text, layout, count):
    assert len(rows_of(tmp_path, text, **layout)) == count


@pytest.mark.parametrize("layout", [{"encoding": "ansi"}, {"delimiter": ";;"}, {"skip": ["x"]}])
def test_a_wrong_layout_is_refused_at_its_key(tmp_path, layout):
    with pytest.raises(LabError) as caught:
        rows_of(tmp_path, CLEAN, **layout)
    assert caught.value.problem.field.key in layout


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["B2"].number_format = "00000"
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    day, moment = datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1, 8, 30)
    rows = [["name", "zip", "value"], ["Änn", 1234, 0.1 + 0.2], [], ["007"], [True, day, moment]]
    assert rows_of(tmp_path, workbook(People=[*rows, [1e-7, 5.0, 10**14]]), "t.xlsx") == [
        {"name": "Änn", "zip": "01234", "value": "0.3"},
        {"name": "007", "zip": "", "value": ""},
        {"name": "TRUE", "zip": "2024-02-01", "value": "2024-02-01T08:30:00"},
        {"name": "0.0000001", "zip": "5", "value": "100000000000000"},
    ]


def test_one_of_several_sheets_must_be_named(tmp_path):
    content = workbook(Old=[["n"], ["a"]], New=[["n"], ["b"]])
    with pytest.raises(LabError) as caught:
        rows_of(tmp_path, content, "t.xlsx")
    assert "New" in wording().problem(caught.value.problem)
    assert rows_of(tmp_path, content, "t.xlsx", sheet="new") == [{"n": "b"}]


def test_a_quick_load_takes_the_layout_too(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(f"{CLEAN}Total,8\n".encode("cp1252"))
    given = {"data": str(path), "data_encoding": "cp1252", "data_skip": [-1]}
    document, _ = experiment_for(FixedLoad(url="http://127.0.0.1:1/{{row.pin}}", rate=1, **given))
    assert list(validate(document).experiment.nodes[1].data["row"].file.unpacked()) == ROWS


def test_the_limit_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MAX_ROWS", 5000)
    assert rows_of(tmp_path, "n\n" + "\n".join(map(str, range(5000))))[-1] == {"n": "4999"}
    with pytest.raises(LabError) as caught:
        rows_of(tmp_path, "n\n" + "1\n" * 5001)
    assert caught.value.code == "table.too_large"
