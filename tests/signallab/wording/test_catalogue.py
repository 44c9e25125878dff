import pytest

from docs.catalogues import read_catalogue
from signallab.wording import CATALOGUES, LANGUAGES
from signallab.wording.catalogue import Catalogue


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_message_is_read_as_babel_reads_it(language):
    ours = Catalogue(CATALOGUES / language)
    theirs = [each for each in read_catalogue(language) if each.id]
    assert len(theirs) > 100
    for message in theirs:
        if message.pluralizable:
            assert ours.forms(message.id[0]) == list(message.string)
        else:
            assert ours.forms(message.id) == [message.string]


def test_a_file_as_a_translators_editor_saves_it(tmp_path):
    lines = [
        "\ufeff# Comment",
        'msgid ""',
        'msgstr ""',
        '"Plural-Forms: nplurals=2; plural=n>1;\\n"',
    ]
    lines += ["", 'msgid ""', '"long."', '"key"', 'msgstr ""', '"One \\"line\\" "', '"wrapped.\\n"']
    lines += ["", 'msgid "n"', 'msgid_plural "n"', 'msgstr[0] "few"', 'msgstr[1] ""', '"many"']
    lines += ["", '#~ msgid "old"', '#~ msgstr "gone"', "", 'msgid "empty"', 'msgstr ""']
    (tmp_path / "topic.po").write_bytes("\r\n".join(lines).encode())
    catalogue = Catalogue(tmp_path)
    assert catalogue.form("long.key", 5) == 'One "line" wrapped.\n'
    assert [catalogue.form("n", count) for count in (0, 1, 2)] == ["few", "few", "many"]
    assert [catalogue.form(key, 1) for key in ("old", "empty", "")] == [""] * 3
