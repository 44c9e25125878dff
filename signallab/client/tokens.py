"""A lab host's token: where it is read from, and how a new one is made."""

import os
import re
import secrets
from pathlib import Path

from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.library.folder import make_data_folder

MIN_LENGTH = 24
MAX_LENGTH = 1024


def new_token() -> str:
    """256 random bits as hex, for a lab host's clients to authenticate with."""
    return secrets.token_hex(32)


def read_token(token_file: str | Path | None) -> str | None:
    """The token in `token_file`, else in the file SIGNALLAB_TOKEN_FILE, else SIGNALLAB_TOKEN."""
    path = token_file or os.environ.get("SIGNALLAB_TOKEN_FILE")
    if path:
        return checked_token(read_bytes(path).decode("utf-8-sig", "replace"), str(path))
    text = os.environ.get("SIGNALLAB_TOKEN", "").strip()
    if text:
        return checked_token(text, "SIGNALLAB_TOKEN")
    return None


def checked_token(text: str, source: str) -> str:
    """A token travels in a header, so it is visible ASCII. The error never quotes it."""
    if not re.fullmatch(rf"[!-~]{{1,{MAX_LENGTH}}}", text.strip()):
        raise LabError("auth.token_invalid", source=source)
    return text.strip()


def kept_token(path: Path) -> str:
    """The token in this file, which is made, for its owner's eyes only, if it has none yet."""
    make_data_folder(path.parent)
    try:
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            os.fchmod(file.fileno(), 0o600)
            kept = file.read()
            if not kept:
                kept = f"{new_token()}\n".encode()
                file.write(kept)
    except OSError as error:
        raise LabError("file.unwritable", path=str(path), detail=error.strerror) from None
    return checked_token(kept.decode("utf-8-sig", "replace"), str(path))
