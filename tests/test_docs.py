import re
import shlex
from pathlib import Path

import pytest

from docs import reference
from docs.command_line import commands

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", ROOT / "CHANGELOG.md", *MANUAL]
COMMANDS = dict(commands())


def name_of(page):
    return str(page.relative_to(ROOT))


def commands_in(page):
    """The words after `signallab`, for each such line of the page's shell blocks."""
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
        lines = block.replace("\\\n", " ")
        for line in re.findall(r"^[ $]*(?:\S*/)?signallab (\w.*)", lines, re.MULTILINE):
            yield shlex.split(line.partition(" | ")[0], comments=True)


def test_the_reference_is_what_the_code_gives():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert set(MANUAL) <= {ROOT / name for name in linked}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_their_options_exist(page):
    for name, *words in commands_in(page):
        command = COMMANDS.get(name) or COMMANDS[f"{name} {words[0]}"]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        own_words = words[: words.index("--")] if "--" in words else words
        used = {word.partition("=")[0] for word in own_words if re.match(r"--?[A-Za-z]", word)}
        assert used <= known | {"--help"}, (name, *words)
