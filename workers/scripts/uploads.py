"""The multipart body of a script's request with `files`."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.protocols.http.bodies import FormPart
from signallab.templating import Scope
from workers.protocols.http.pieces import Multipart
from workers.scripts.requests import as_bytes

_NO_SCOPE = Scope({})


def multipart(encoded_form: bytes, files: Iterable[tuple[str, Any]]) -> tuple[bytes, bytes]:
    """The body that has a form's fields and these files, and its `Content-Type`."""
    fields = parse_qsl(encoded_form.decode(), keep_blank_values=True, errors="strict")
    parts = [FormPart(name=name, value=value) for name, value in fields]
    form = Multipart(parts + [_part(name, upload) for name, upload in files])
    return form.render(_NO_SCOPE), form.content_type


def _part(name: str, upload: Any) -> FormPart:
    if type(upload) is not tuple:
        upload = PurePath(str(getattr(upload, "name", "upload"))).name, upload
    filename, content = upload[:2]
    content_type = upload[2] if upload[2:] else ""
    field_rules.header_value(content_type, None)
    if hasattr(content, "read"):
        if content.seekable():  # As httpx does, so that one open file serves every pass.
            content.seek(0)
        content = content.read()
    if filename is None:
        return FormPart(name=name, value=as_bytes(content).decode(), content_type=content_type)
    file = File(name=filename, base64=as_bytes(content))
    return FormPart(name=name, file=file, filename=filename, content_type=content_type)
