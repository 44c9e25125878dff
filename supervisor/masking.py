"""Hides secrets from whatever leaves the engine."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from signallab.credentials import MASK
from signallab.masking import REMEMBERED_TEXTS, Masking
from supervisor.secret_forms import SecretForms

T = TypeVar("T")


class Masker:
    """Knows every secret that this engine has read, so it also masks what other jobs saw.

    Any thread may use it. Masking a large result takes long, so keep that off the loop.
    """

    def __init__(self) -> None:
        self._secrets: dict[str, SecretForms] = {}
        self._adding = threading.Lock()

    @property
    def has_secrets(self) -> bool:
        """Whether any secret has been read, so that there is anything to mask."""
        return bool(self._secrets)

    def add(self, value: str) -> None:
        """Mask this secret from now on, in every thread."""
        with self._adding:
            if value not in self._secrets:  # A new dict, because other threads are reading ours.
                self._secrets = self._secrets | {value: SecretForms(value)}

    def mask(self, value: T) -> T:
        """A copy without secrets. In text they become MASK, and in bytes as many asterisks."""
        masked: T = _SecretMasking(self._secrets).masked(value) if self._secrets else value
        return masked


class _SecretMasking(Masking):
    def __init__(self, secrets: dict[str, SecretForms]) -> None:
        self._secrets = secrets
        self._text = lru_cache(REMEMBERED_TEXTS)(lambda text: _covered(text, secrets, _as_mask))

    def text(self, text: str) -> str:
        return self._text(text)

    def data(self, data: bytes) -> bytes:
        return _covered(data.decode("latin-1"), self._secrets, _as_stars).encode("latin-1")

    def number(self, number: float) -> float | str:
        return MASK if str(number) in self._secrets else number


def _as_mask(_: int) -> str:
    return MASK


def _as_stars(length: int) -> str:
    return "*" * length


def _covered(text: str, secrets: dict[str, SecretForms], cover: Callable[[int], str]) -> str:
    """The text with each secret covered. Finds that overlap get one cover together."""
    # Unlike `str.lower`, this keeps every position.
    ascii_lower = text.encode("ascii", "replace").lower().decode()
    spans = sorted(span for each in secrets.values() for span in each.find(text, ascii_lower))
    if not spans:
        return text
    merged: list[list[int]] = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    parts: list[str] = []
    position = 0
    for start, end in merged:
        parts += (text[position:start], cover(end - start))
        position = end
    return "".join((*parts, text[position:]))
