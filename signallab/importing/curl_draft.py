"""The journey that curl lines become, with their variables and their files."""

from pathlib import Path

from signallab.credentials import is_credential
from signallab.documents.attachments import MAX_FILE_BYTES
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.importing import ImportOptions
from signallab.importing.journey import inline_file, split_url
from signallab.importing.loose import Json, Notes
from signallab.importing.placeholders import Placeholder, ScriptDraft
from signallab.text import cut

#: A shorter credential could stand in another text by chance.
_LEAST_DISTINCT = 8
_MAX_CREDENTIALS = 64


class CurlDraft(ScriptDraft):
    """A variable that the lines do not set becomes the secret of its name."""

    #: Whether the draft may hold steps other than requests, such as extracts.
    has_steps = True

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        super().__init__(options, notes)
        #: The content of the files that the lines themselves write.
        self.written: dict[str, str] = {}
        #: For each credential that the lines assign, its variable.
        self._credentials: dict[str, str] = {}

    def from_outside(self, placeholder: Placeholder) -> str:
        return self.secrets.holding(placeholder.name, placeholder.value or placeholder.name)

    def assigned(self, name: str, value: str) -> str:
        """What the variable holds from now on."""
        is_known = not self.placeholders_in(value)
        if is_known and is_credential(name, value) and len(self._credentials) < _MAX_CREDENTIALS:
            self._credentials[value] = name
        return self.kept(name, value)

    def not_run(self, what: str, variable: str) -> str:
        """The placeholder for the output of a command that is not run. A secret stands in for
        it."""
        # Two commands that look alike in a warning may still give different values.
        secret = self.secrets.holding(variable or what, f"{what} {len(self.secrets.names)}")
        self.notes.warn("curl.not_run", what=cut(what, 60), name=secret.removeprefix("secret."))
        return self.mark(Placeholder(what, secret))

    def pause(self, ms: int) -> None:
        """Add a delay."""
        self.steps.append({"type": "delay", "ms": ms})

    def literal(self, text: str) -> str:
        for value, name in self._credentials.items():
            if len(value) >= _LEAST_DISTINCT and value in text:
                text = text.replace(value, self.mark(Placeholder(name, value=value)))
        return super().literal(text)

    def find(self, name: str, value: str) -> str | None:
        if value in self._credentials and (is_credential(name) or len(value) >= _LEAST_DISTINCT):
            return self.secrets.holding(self._credentials[value], value)
        return super().find(name, value)

    def read(self, path: str) -> str:
        """A file's content. Bytes that are not UTF-8 become surrogates."""
        if path in self.written:
            return self.written[path]
        return (self._content(path) or b"").decode(errors="surrogateescape")

    def file(self, path: str) -> str | Json:
        """A file's whole path, or an empty stand-in for one that is not there."""
        if self._content(path) is None:
            return inline_file(Path(self.shown(path)).name, b"")
        return str(Path(path).expanduser().absolute())

    def missing(self, path: str) -> None:
        """Only warn of a missing file, since lines from a manual name files that do not exist
        yet."""
        self.notes.warn("import.file_missing", path=self.shown(path))

    def _content(self, path: str) -> bytes | None:
        try:
            if path:
                return read_bytes(path, MAX_FILE_BYTES)
        except LabError as error:
            if error.code != "file.not_found":
                raise
        self.missing(path)
        return None


class AsTyped(CurlDraft):
    """For one request that is sent at once: its address and credentials stay as they are."""

    has_steps = False

    def assigned(self, name: str, value: str) -> str:
        is_generated = any(each.is_generated for each in self.placeholders_in(value))
        return self.not_run(self.shown(value), name) if is_generated else value

    def pause(self, ms: int) -> None:
        self.notes.left_out("sleep")

    def find(self, name: str, value: str) -> str | None:
        return None

    def base(self, origin: str) -> str:
        return self.literal(origin)

    def url(self, url: str) -> str:
        return self.literal(url) if self.placeholders_in(split_url(url)[0]) else super().url(url)

    def missing(self, path: str) -> None:
        raise LabError("file.not_found", path=self.shown(path))
