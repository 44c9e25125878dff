"""Credentials that were typed into a document, replaced by the names of secrets."""

import re
from typing import Any

from signallab.documents.attaching import without_contents
from signallab.documents.files import parse_json
from signallab.experiments.experiment import Experiment

#: Names of headers, query keys, fields and variables whose values let someone in.
_SENSITIVE = re.compile(
    r"(authorization|cookie|passw(or)?d([-_]?(confirm|confirmation|again|[0-9]))?|passphrase"
    r"|secret|credentials?|(?<!page)(?<!page[-_])(?<!next)(?<!next[-_])token|jwt|session[-_]?id"
    r"|(api|access|secret|private|subscription|auth|app|functions)[-_]?key"
    r"|(^|[-_.\[])(pass|pwd|otp))\]?$",
    re.IGNORECASE,
)
#: These have harmless uses too, so they count only with a value that looks like a key.
_AMBIGUOUS = re.compile(r"(?i)(^|[-_.])(?<!idempotency.)(key|auth|sig|signature)$")
_KEY_LIKE = re.compile(r"(?=.*[0-9])\S{16,}")
_URL_PASSWORD = re.compile(r"^(\w+://[^/:@]*:)([^/]+)(?=@)")
_QUERY_PAIR = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
_SCHEME = re.compile(r"(?i)(Bearer|Basic|Token|ApiKey|Bot) +")


def is_sensitive(name: str, value: object = "") -> bool:
    """Whether a value of this name is usually a credential."""
    name = name[-80:].strip()
    if _AMBIGUOUS.search(name) and _KEY_LIKE.fullmatch(str(value)):
        return True
    return bool(_SENSITIVE.search(name))


class SecretNames:
    """Gives each credential a secret's name. The same value always gets the same name."""

    def __init__(self) -> None:
        self._by_value: dict[str, str] = {}
        self._taken: dict[str, None] = {}

    @property
    def names(self) -> list[str]:
        """The secrets that were named so far."""
        return list(self._taken)

    def named(self, label: str) -> str:
        """The secret called after `label`, for a credential whose value is not known."""
        name = _upper(label)
        self._taken[name] = None
        return f"secret.{name}"

    def holding(self, label: str, value: str) -> str:
        """The secret that stands for this value, as an expression such as `secret.TOKEN`."""
        if value not in self._by_value:
            name = _upper(label)
            if name in self._taken:
                name = f"{name}_{len(self._taken) + 1}"
            self._by_value[value] = self.named(name)
        return self._by_value[value]

    def instead_of(self, label: str, value: Any) -> Any:
        """A template in place of the value, unless it is empty or already a template."""
        if not isinstance(value, str) or not value.strip() or "{{" in value:
            return value
        scheme = _SCHEME.match(value) if label.lower().endswith("authorization") else None
        if scheme:
            return f"{scheme[0]}{{{{{self.holding('token', value[scheme.end() :])}}}}}"
        return f"{{{{{self.holding(label, value)}}}}}"


def _upper(label: str) -> str:
    """A label as a secret's name: `X-Api-Key` becomes `API_KEY`."""
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label[:100]))
    name = "_".join(words).upper().removeprefix("X_")
    return name if name[:1].isalpha() else f"KEY_{name}".rstrip("_")


def shareable(document: Any) -> Any:
    """A copy of a valid experiment for its report: files by their paths, and no credentials.

    It covers the places that are meant for credentials: headers, auth, passwords and URLs.
    Bodies and data are the user's own, and stay as they are.
    """
    secrets = SecretNames()

    def in_query(pair: re.Match[str]) -> str:
        if not is_sensitive(pair[1], pair[2]):
            return pair[0]
        return f"{pair[1]}={secrets.instead_of(pair[1], pair[2])}"

    def in_header(pair: Any) -> Any:
        match pair:
            case [str(name), text] if is_sensitive(name, text):
                return [name, secrets.instead_of(name, text)]
        return pair

    def clean(key: str, value: Any) -> Any:
        if key in ("emulator", "body", "payload", "data", "params", "profiles"):
            return value
        if key in ("headers", "metadata") and isinstance(value, dict):
            return dict(map(in_header, value.items()))
        if key in ("headers", "metadata") and isinstance(value, list):
            return list(map(in_header, value))
        if isinstance(value, dict):
            return {inner: clean(inner, each) for inner, each in value.items()}
        if isinstance(value, list):
            return [clean("", each) for each in value]
        if key == "url" and isinstance(value, str):
            url = _URL_PASSWORD.sub(lambda m: m[1] + secrets.instead_of("password", m[2]), value)
            return _QUERY_PAIR.sub(in_query, url)
        is_credential = key in ("password", "token", "client_secret", "secret_key")
        return secrets.instead_of(key, value) if is_credential else value

    if isinstance(document, str):
        document = parse_json(document, "document")
    return clean("", without_contents(document, Experiment))
