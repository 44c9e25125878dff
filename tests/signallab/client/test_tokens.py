import subprocess

import pytest

from signallab.client.tokens import MIN_LENGTH, kept_token, read_token
from signallab.errors import LabError
from tests.hosts import SIGNALLAB


def test_the_flag_comes_first_then_the_file_variable_then_the_token(tmp_path, monkeypatch):
    assert read_token(None) is None
    monkeypatch.setenv("SIGNALLAB_TOKEN", " third\n")
    assert read_token(None) == "third"
    (tmp_path / "second").write_bytes(b"\xef\xbb\xbfsecond\r\n")
    monkeypatch.setenv("SIGNALLAB_TOKEN_FILE", str(tmp_path / "second"))
    assert read_token(None) == "second"
    (tmp_path / "first").write_text("first")
    assert read_token(tmp_path / "first") == "first"


@pytest.mark.parametrize("content", [b"", b"\n", b"hidden\nlines", b"hidden\xff"])
def test_a_file_without_a_token_is_an_error_that_does_not_quote_it(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(LabError) as refused:
        read_token(tmp_path / "token")
    assert refused.value.code == "auth.token_invalid"
    assert "hidden" not in str(refused.value).replace(str(tmp_path), "")


def test_a_generated_token_is_kept(tmp_path):
    assert kept_token(tmp_path / "a/token") == kept_token(tmp_path / "a/token")
    assert kept_token(tmp_path / "a/token") != kept_token(tmp_path / "b/token")


def test_the_command_prints_a_new_token_each_time():
    one, other = (subprocess.check_output([SIGNALLAB, "token"]).strip() for _ in range(2))
    assert one != other
    assert len(one) >= MIN_LENGTH
