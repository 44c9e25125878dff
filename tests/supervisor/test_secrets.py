import keyring
import pytest

from signallab.errors import LabError
from signallab.settings import engine_options
from supervisor.masking import MASK, Masker
from supervisor.secrets import SecretStore


def store(folder, masker=None, **options):
    return SecretStore(engine_options(secrets_dir=folder, **options), masker or Masker())


@pytest.mark.parametrize(
    ("content", "value"),
    [(b"a b\n", "a b"), (b"\xef\xbb\xbfa\r\n", "a"), (b"a\nb\n\n", "a\nb\n"), (b"\n", None)],
)
def test_a_file_loses_its_final_line_break(tmp_path, content, value):
    (tmp_path / "KEY").write_bytes(content)
    assert store(tmp_path).get("KEY") == value


def test_the_environment_comes_first_and_is_masked(tmp_path, monkeypatch):
    (tmp_path / "KEY").write_text("from the file")
    monkeypatch.setenv("SIGNALLAB_SECRET_KEY", "from the variable")
    masker = Masker()
    assert store(tmp_path, masker).get("KEY") == "from the variable"
    assert masker.mask("from the variable") == MASK


def test_the_keyring_is_the_only_source_when_chosen(tmp_path, monkeypatch):
    (tmp_path / "OTHER").write_text("from the file")
    monkeypatch.setattr(
        keyring, "get_password", lambda *key: {("SignalLab", "KEY"): "kept"}.get(key)
    )
    secrets = store(tmp_path, secrets="system")
    assert (secrets.get("KEY"), secrets.get("OTHER")) == ("kept", None)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("KEY", b"x" * 20_000, "secret.too_large"),
        ("KEY", "pass".encode("utf-16"), "secret.not_text"),
        ("../KEY", b"x", "secret.name_invalid"),
    ],
    ids=["large", "utf-16", "path"],
)
def test_refusals(tmp_path, name, content, code):
    (tmp_path / "KEY").write_bytes(content)
    with pytest.raises(LabError) as caught:
        store(tmp_path).get(name)
    assert caught.value.code == code
