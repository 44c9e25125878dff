import json

from cli_front.output import Output
from signallab.problems import problem

STEERING = "a\x1b[2J\x9b\r\n::add-mask::b\u2028[red]"


def test_a_line_cannot_steer_a_terminal(capfd):
    out = Output()
    out.line(STEERING)
    out.table([[STEERING, 1]])
    shown = capfd.readouterr().out
    assert shown.count("\n") == 2
    assert not set(shown) & set("\x1b\x9b\r")
    assert shown.count("[red]") == 2


def test_json_is_one_harmless_line_that_keeps_the_text(capfd):
    Output().data({"text": STEERING})
    (line,) = capfd.readouterr().out.splitlines()
    assert line.isprintable()
    assert json.loads(line) == {"text": STEERING}


def test_only_our_own_annotations_are_workflow_commands(capfd, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    out = Output()
    out.line("  ::stop-commands::x")
    out.body("one\n::warning::two ##[error]three")
    out.annotate("50%\n::error::b", title="a,b::c", file=None)
    *plain, annotation = capfd.readouterr().out.splitlines()
    assert len(plain) == 3
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in plain)
    assert annotation == "::error title=a%2Cb%3A%3Ac::50%25\\n::error::b"


def test_columns_allow_for_wide_characters(capfd):
    Output().table([["日本", "x"], ["abc", "y"]])
    assert capfd.readouterr().out == "日本  x\nabc   y\n"


def test_a_warning_is_given_once(capfd):
    out = Output()
    for path in ("a", "a", "b"):
        out.warn([problem("library.starter", path=path)])
    assert len(capfd.readouterr().err.splitlines()) == 2
