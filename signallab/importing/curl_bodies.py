"""The bodies that curl makes of its `--data` and `--form` options."""

import re
from functools import partial
from pathlib import PurePath
from urllib.parse import quote_plus

from signallab.importing import curl_options
from signallab.importing.curl_draft import CurlDraft
from signallab.importing.journey import inline_file
from signallab.importing.loose import Json

#: The only endings that curl knows a type for.
_TYPES = {
    ".gif": "image/gif",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".htm": "text/html",
    ".html": "text/html",
    ".pdf": "application/pdf",
    ".xml": "application/xml",
}
_FORM_WORD = r'\s*+(?:"(?P<quoted>(?:[^"\\]|\\.)*+)"[^;]*+|(?P<bare>[^;]*+))'
_FORM_VALUE = re.compile(_FORM_WORD, re.DOTALL)
#: A type goes on over its own parameters, such as `; charset=utf-8`.
_FORM_SETTING = re.compile(
    r";\s*+(?:type=\s*+(?P<type>[^;]*+(?:;(?!\s*(?:filename|headers|encoder)=)[^;]*+)*+)"
    rf"|filename={_FORM_WORD}|(?P<other>[^;]*+))",
    re.DOTALL,
)
_NOT_TEXT = re.compile("[\udc80-\udcff]")


def as_bytes(text: str) -> bytes | None:
    """The bytes of what the shell or a file gave, if they are not UTF-8."""
    return text.encode(errors="surrogateescape") if _NOT_TEXT.search(text) else None


class Bodies:
    """Reads the options of one transfer. `stdin` is None if it is not known."""

    def __init__(self, options: curl_options.Options, stdin: str | None, draft: CurlDraft) -> None:
        self._options = options
        self._stdin = stdin
        self._draft = draft

    def read(self, path: str) -> str:
        """A file's content, in which `-` is the standard input."""
        if path not in ("-", "/dev/stdin"):
            return self._draft.read(path)
        if self._stdin is None:
            self._draft.missing("stdin")
        return self._stdin or ""

    def is_on_disk(self, path: str) -> bool:
        """Whether a document can name this file: it is neither stdin nor written by the script."""
        return path not in ("-", "/dev/stdin", *self._draft.written)

    def data(self) -> str | None:
        """What the `--data` options and `--json` give together."""
        pieces: list[str] = []
        for name, value in self._options:
            if name not in curl_options.DATA:
                continue
            if name == "data-urlencode":
                value = self.url_encoded(value)
            elif value.startswith("@") and name != "data-raw":
                value = self.read(value[1:])
                if name in ("data", "data-ascii"):
                    value = re.sub("[\r\n\0]", "", value)
            pieces.append(f"&{value}" if pieces and name != "json" else value)
        return "".join(pieces) if pieces else None

    def url_encoded(self, given: str) -> str:
        """The field for `name=value`, `name@file`, or either without its name."""
        name, equals, value = given.partition("=")
        if not equals:
            name, at, path = given.partition("@")
            name, value = (name, self.read(path)) if at else ("", given)
        encode = partial(quote_plus, errors="surrogateescape")
        encoded = self._draft.encoded(value, encode, "urlencode")
        return f"{name}={encoded}" if name else encoded

    def parts(self) -> list[Json]:
        """The parts of a multipart form."""
        parts = []
        for option, given in self._options:
            if option in ("form", "form-string"):
                name, _, value = given.partition("=")
                part = self._part(name, value) if option == "form" else self._text(name, value)
                parts.append({"name": self._draft.literal(name)} | part)
        return parts

    def _part(self, name: str, given: str) -> Json:
        sign = given[:1] if given.startswith(("@", "<")) else ""
        start = _FORM_VALUE.match(given, len(sign))
        assert start  # The pattern takes any text.
        value, kind, filename = _form_word(start), "", None
        for setting in _FORM_SETTING.finditer(given, start.end()):
            if setting["type"] is not None:
                kind = setting["type"].strip()
            elif setting["other"] is None:
                filename = _form_word(setting)
            elif setting["other"].startswith(("headers=", "encoder=")):
                self._draft.notes.left_out(f"--form {name}: {setting['other'].partition('=')[0]}")
        if sign == "@" and self.is_on_disk(value):
            part: Json = {"file": self._draft.file(value)}
        else:
            part = self._text(name, self.read(value) if sign else value)
            filename = PurePath(value).name if sign == "@" and filename is None else filename
        if filename is not None and sign != "<":
            part["filename"] = self._draft.literal(filename)
        known = [_TYPES.get(PurePath(each).suffix.lower()) for each in (filename or "", value)]
        # A part without a file name is text/plain by default, and needs no type for that.
        guessed = known[0] or (known[1] if sign else None)
        is_file = sign == "@" or "filename" in part
        if is_file:
            if not (kind or guessed or (sign and self.is_on_disk(value))):
                self._draft.sent_otherwise(f"--form {name}", "application/octet-stream")
            kind = kind or guessed or "application/octet-stream"
        elif guessed != "text/plain":
            kind = kind or guessed or ""
        return part | ({"content_type": self._draft.literal(kind)} if kind else {})

    def _text(self, name: str, value: str) -> Json:
        if data := as_bytes(value):
            return {"file": inline_file(name, data)}
        return {"value": self._draft.value(name, value)}


def _form_word(found: re.Match[str]) -> str:
    quoted = found["quoted"]
    return found["bare"].rstrip() if quoted is None else re.sub(r'\\(["\\])', r"\1", quoted)
