"""Hides secrets, in any form that a peer may echo, from whatever leaves the engine."""

import base64
import json
import re
import threading
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from msgspec import UNSET, Struct
from msgspec.structs import replace

from signallab.commands.sends import HttpResponse
from signallab.text import CUT, printable

MASK = "••••"

T = TypeVar("T")

# Fields that the engine fills from its own vocabulary or the document's names. A secret that
# happens to spell one of these words must not break the result.
_OURS = frozenset(
    ("code", "state", "outcome", "kind", "protocol", "message_key", "limited_by", "metric", "op")
    + ("node", "node_id", "nodes", "field", "name", "report_path", "statuses", "counts")
    + ("seconds", "histogram", "buckets", "verdict")
)
# Fields that hold a peer's JSON, where a secret can also be a key or a number.
_FOREIGN = frozenset(("vars", "data", "json", "received"))
# Data such as a body is cut without a mark, but never shorter than this.
_SHORTEST_UNMARKED_CUT = 1000
_SHORTEST_BASE64_CORE = 4
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]+=*")


class Masker:
    """Knows every secret that this engine has read, so it also masks what other jobs saw."""

    def __init__(self) -> None:
        self._secrets: dict[str, _Secret] = {}
        self._longest_first: list[_Secret] = []
        self._adding = threading.Lock()

    def add(self, value: str) -> None:
        """Secrets are read in threads, and each must be masked by the time that this returns."""
        with self._adding:
            if value in self._secrets:
                return
            self._secrets[value] = _Secret(value)
            # Longest first, so that a secret that holds another is masked whole.
            self._longest_first = sorted(self._secrets.values(), key=lambda each: -len(each.value))

    def mask(self, value: T) -> T:
        masked: T = self._masked(value, foreign=False) if self._secrets else value
        return masked

    def _masked(self, value: Any, *, foreign: bool) -> Any:
        match value:
            case str():
                may_be_cut = len(value) >= _SHORTEST_UNMARKED_CUT  # Before masks shorten it.
                for secret in self._longest_first:
                    value = secret.hidden_in(value, may_be_cut=may_be_cut)
            case Struct():
                changes = {
                    name: self._masked(item, foreign=name in _FOREIGN)
                    for name in value.__struct_fields__
                    if name not in _OURS and (item := getattr(value, name))
                }
                if isinstance(value, HttpResponse) and changes.get("body", "") != value.body:
                    changes["body_hex"] = UNSET  # Its hex would hide an encoded secret from us.
                return replace(value, **changes)
            case dict():
                return {
                    self.mask(key) if foreign else key: self._masked(item, foreign=foreign)
                    for key, item in value.items()
                }
            case list() | tuple():
                return type(value)(self._masked(item, foreign=foreign) for item in value)
            case int() | float() if foreign and str(value) in self._secrets:
                return MASK
        return value


class _Secret:
    def __init__(self, value: str) -> None:
        self.value = value
        data = value.encode()
        hexes = [data.hex(), data.hex(" ")]
        trimmed = value.strip() or value  # HTTP drops the blanks around a header's value.
        # Host names and header names come back in lower case.
        spelt = ("".join(map(_spellings, trimmed)), re.escape(trimmed.lower()))
        self._whole = re.compile("|".join((*spelt, *(f"(?i:{form})" for form in hexes))))
        self._base64_cores = [
            core
            for shift in range(3)
            if len(core := _base64_core(data, shift)) >= _SHORTEST_BASE64_CORE
        ]
        escaped = [json.dumps(value, ensure_ascii=ascii)[1:-1] for ascii in (True, False)]
        self._forms = {value, quote(value), quote(value, safe=""), quote_plus(value), *escaped}
        self._forms |= {printable(value), repr(data)[2:-1], *hexes, *self._base64_cores}

    def hidden_in(self, text: str, *, may_be_cut: bool) -> str:
        """A hot path: a long run's result has 100,000 texts, and the supervisor's loop waits."""
        for core in self._base64_cores:
            if core in text:
                text = _BASE64_RUN.sub(self._hidden_base64, text)
        text = self._whole.sub(MASK, text)
        if not may_be_cut and CUT not in text:
            return text
        *cut_pieces, last = text.split(CUT)
        if may_be_cut:
            last = self._without_split_end(last)
        return CUT.join((*map(self._without_split_end, cut_pieces), last))

    def _hidden_base64(self, run: re.Match[str]) -> str:
        return MASK if any(core in run[0] for core in self._base64_cores) else run[0]

    def _without_split_end(self, text: str) -> str:
        """Mask the beginning of the secret if the text ends in it."""
        kept = text.rstrip("\ufffd")  # What a cut leaves of a character of several bytes.
        earliest = len(kept)
        for form in self._forms:
            at = kept.find(form[:2], max(0, len(kept) - len(form)))
            while 0 <= at < earliest and not form.startswith(kept[at:]):
                at = kept.find(form[:2], at + 1)
            if 0 <= at < earliest:
                earliest = at
        return text if earliest == len(kept) else kept[:earliest] + MASK


def _spellings(char: str) -> str:
    """A regex for one character: itself, percent-encoded, or escaped once or more."""
    if char.isascii() and char.isalnum():
        return char
    units = char.encode("utf-16-be").hex(" ", 2).split()
    forms = [
        "(?i:" + "".join(f"%(?:25)?{byte:02x}" for byte in char.encode()) + ")",
        "(?i:" + "".join(rf"\\{{1,4}}u{unit}" for unit in units) + ")",
        "(?i:" + "".join(rf"\\{{1,4}}x{byte:02x}" for byte in char.encode()) + ")",
        re.escape(char.encode().decode("latin-1")),  # How a header's UTF-8 may be misread.
        rf"\\{{0,7}}{re.escape(char)}",
    ]
    if printable(char) != char:
        forms.append(rf"\\{{0,3}}{re.escape(printable(char))}")
    if char == " ":
        forms.append(r"\+")
    return f"(?:{'|'.join(forms)})"


def _base64_core(data: bytes, shift: int) -> str:
    """The characters that depend on `data` alone when it begins `shift` bytes into a triple."""
    encoded = base64.b64encode(bytes(shift) + data).decode()
    return encoded[-(-shift * 8 // 6) : (shift + len(data)) * 8 // 6]
