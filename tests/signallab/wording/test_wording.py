import ast
import re
import shutil
from pathlib import Path

import pytest

from docs.catalogues import read_catalogue
from signallab import wording as module
from signallab.errors import LabError
from signallab.problems import problem
from signallab.settings import choose_language
from signallab.wording import CATALOGUES, LANGUAGES, PLACEHOLDER, Wording, wording

ROOT = Path(__file__).parents[3]
PACKAGES = ("signallab", "supervisor", "workers", "mcp_front", "http_front", "cli_front")


def entries(language):
    """Each message's forms by its code."""
    return dict(
        (each.id[0], list(each.string)) if each.pluralizable else (each.id, [each.string])
        for each in read_catalogue(language)
        if each.id
    )


ENGLISH = entries("en")


def source_nodes():
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            yield from ast.walk(ast.parse(path.read_text()))


def test_every_code_in_the_source_has_an_entry():
    codes = {
        node.args[0].value
        for node in source_nodes()
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
        if re.search(
            r"^(LabError|problem|Done)$|(words|wording\(\))\.text$", ast.unparse(node.func)
        )
    }
    assert len(codes) > 100
    assert codes - {""} - ENGLISH.keys() == set()


def test_a_problem_is_worded_with_its_place_hint_and_detail():
    error = problem(
        "name.unknown", node="a", field=("args", 0, "value"), name="x", nearest="y", detail="z"
    )
    assert wording().problem(error) == (
        "Node “a”, field args[0].value: “x” is neither a parameter nor a variable set before this "
        "point. A secret is written secret.NAME, and an extract node keeps a part of a response. "
        "Did you mean “y”? (z)"
    )
    assert wording().error(error)["field"] == {"key": "value", "index": 1, "path": "args[0].value"}


def test_a_message_with_plurals_is_found_without_a_count():
    assert wording().knows("step.loop_done")
    assert wording().text("step.loop_done") != "step.loop_done"


def test_users_braces_stay_text():
    assert wording().text("step.log", message="{message} {0}") == "{message} {0}"


def test_a_missing_entry_falls_back_to_english(tmp_path, monkeypatch):
    shutil.copytree(CATALOGUES / "en", tmp_path / "en")
    (tmp_path / "de").mkdir()
    (tmp_path / "de" / "steps.po").write_text('msgid "step.start"\nmsgstr "Gestartet"\n')
    monkeypatch.setattr(module, "CATALOGUES", tmp_path)
    words = Wording("de")
    assert words.text("step.start") == "Gestartet"
    assert words.text("step.loop_done", count=2) == "Done after 2 passes"


@pytest.mark.parametrize(
    ("asked", "environment", "language"),
    [
        ("JA", {"SIGNALLAB_LANG": "de"}, "ja"),
        (None, {"SIGNALLAB_LANG": "de", "LC_ALL": "fr_FR"}, "de"),
        (None, {"LC_ALL": "pt_BR.UTF-8", "LC_MESSAGES": "fr_FR"}, "pt"),
        (None, {"LC_ALL": "", "LC_MESSAGES": "zh_CN", "LANG": "ru_RU"}, "zh"),
        (None, {"LANG": "sv_SE.UTF-8"}, "en"),
    ],
)
def test_choosing_the_language(monkeypatch, asked, environment, language):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert choose_language(asked) == language


def test_an_unknown_language_is_refused_when_asked_for():
    with pytest.raises(LabError, match="Choose one of: en, ru"):
        choose_language("sv")


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_a_catalogue_is_complete_and_keeps_the_placeholders(language):
    catalogue = read_catalogue(language)
    assert "Model-translated" in catalogue.header_comment
    translated = entries(language)
    assert translated.keys() == ENGLISH.keys()
    for code, forms in translated.items():
        assert len(forms) == (catalogue.num_plurals if len(ENGLISH[code]) > 1 else 1), code
        expected = set(PLACEHOLDER.findall(ENGLISH[code][-1]))
        assert all(form and set(PLACEHOLDER.findall(form)) == expected for form in forms), code


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("ru", {1: 0, 3: 1, 5: 2, 11: 2, 21: 0}),
        ("ar", {0: 0, 2: 2, 3: 3, 11: 4, 100: 5}),
        ("ja", {7: 0}),
    ],
)
def test_a_count_chooses_the_plural_form(language, forms):
    written = entries(language)["step.loop_done"]
    for count, form in forms.items():
        said = wording(language).text("step.loop_done", count=count)
        assert said == written[form].replace("{count}", str(count))
