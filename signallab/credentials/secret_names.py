"""The names of the secrets that take the place of credentials in a document."""

import re
from collections.abc import Iterable, Sequence

from signallab.text import CUT
from signallab.wording import Wording

_MAX_NAMED = 20


class SecretNames:
    """Gives each credential a secret's name. The same value always gets the same name."""

    def __init__(self, in_use: Iterable[str] = ()) -> None:
        self._by_value: dict[str, str] = {}
        self._in_use = set(in_use)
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

    def holds(self, value: str) -> bool:
        """Whether a secret stands for this value already."""
        return value in self._by_value

    def holding(self, label: str, value: str) -> str:
        """The secret that stands for this value, as an expression such as `secret.TOKEN`."""
        if value not in self._by_value:
            name = stem = _upper(label)
            number = max(len(self._taken), 1)
            while name in self._taken or name in self._in_use:
                number += 1
                name = f"{stem}_{number}"
            self._by_value[value] = self.named(name)
        return self._by_value[value]


def secrets_sentence(names: Sequence[str], words: Wording) -> str:
    """Says which secrets took the place of credentials, and must be set before a run."""
    return words.text(
        "import.secrets", names=_first([f"SIGNALLAB_SECRET_{each}" for each in names])
    )


def stand_ins_sentence(names: Sequence[str], words: Wording) -> str:
    """Says which credentials of a recording were replaced with made-up values."""
    return words.text("import.replaced", names=_first(names))


def _first(names: Sequence[str]) -> list[str]:
    return [*names[:_MAX_NAMED], *[CUT] * (len(names) > _MAX_NAMED)]


def _upper(label: str) -> str:
    """A label as a secret's name: `X-Api-Key` becomes `API_KEY`."""
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label[:60]))
    name = "_".join(words).upper().removeprefix("X_")
    return name if name[:1].isalpha() else f"KEY_{name}".rstrip("_")
