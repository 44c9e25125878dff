"""Lets a single send, which has no templates, take its TLS keys from secrets."""

import re
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from signallab.documents.tls import Tls
from signallab.errors import LabError
from supervisor.secrets import SecretStore

S = TypeVar("S", bound=Struct)

_SECRET = re.compile(r"\{\{\s*secret\.([^\s{}]+)\s*\}\}")


def has_tls_secrets(part: Struct) -> bool:
    """Whether a `tls` field names a secret, and so needs a thread to read it in."""
    if isinstance(part, Tls):
        return any(_SECRET.search(text) for text in (part.ca, part.cert, part.key))
    return any(has_tls_secrets(each) for each in astuple(part) if isinstance(each, Struct))


def with_tls_secrets(part: S, secrets: SecretStore) -> S:
    """A copy in which each `ca`, `cert` and `key` that is `{{secret.NAME}}` has that value."""
    fields = asdict(part)
    changes: dict[str, object] = {
        name: with_tls_secrets(value, secrets)
        for name, value in fields.items()
        if isinstance(value, Struct)
    }
    for name in ("ca", "cert", "key") if isinstance(part, Tls) else ():
        named = _SECRET.fullmatch(fields[name].strip())
        if named:
            changes[name] = secrets.get(named[1])
            if not changes[name]:
                raise LabError("secret.missing", field=("tls", name), name=named[1])
    return replace(part, **changes)
