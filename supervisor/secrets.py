"""Where secrets come from. Each one read is handed to the masker."""

import os
import re
from contextlib import suppress
from pathlib import Path

from signallab.errors import LabError
from signallab.settings import EngineOptions
from signallab.templating import NAME
from signallab.text import cut
from supervisor.masking import Masker

MAX_SECRET = 16 * 1024
KEYRING_SERVICE = "SignalLab"

_PREFIX = "SIGNALLAB_SECRET_"


class SecretStore:
    """Reads secrets from the environment and a folder, or from the system's keyring."""

    def __init__(self, options: EngineOptions, masker: Masker) -> None:
        self._options = options
        self._masker = masker

    def get(self, name: str) -> str | None:
        """The value, or None if it is unset or empty. The keyring may block, so use a thread."""
        if not re.fullmatch(NAME, name):
            raise LabError("secret.name_invalid", name=cut(name, 60))
        value = _from_keyring(name) if self._options.secrets == "system" else self._from_files(name)
        if not value:
            return None
        if len(value.encode()) > MAX_SECRET:
            raise LabError("secret.too_large", name=name, max=MAX_SECRET)
        self._masker.add(value)
        return value

    def names(self) -> set[str]:
        """The secrets that are set, as far as they can be listed: a keyring's cannot."""
        if self._options.secrets == "system":
            return set()
        names = {name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)}
        with suppress(OSError):
            names |= {path.name for path in Path(self._options.secrets_dir).iterdir()}
        return {name for name in names if re.fullmatch(NAME, name)}

    def _from_files(self, name: str) -> str | None:
        data = os.environb.get((_PREFIX + name).encode())
        try:
            if data:
                return data.decode()
            with (Path(self._options.secrets_dir) / name).open(
                encoding="utf-8-sig", newline=""
            ) as file:
                return file.read(MAX_SECRET + 3).removesuffix("\n").removesuffix("\r")
        except FileNotFoundError:
            return None
        except UnicodeDecodeError:
            raise LabError("secret.not_text", name=name) from None
        except OSError as error:
            raise LabError("secret.unreadable", name=name, detail=error.strerror) from None


def _from_keyring(name: str) -> str | None:
    import keyring
    from keyring.errors import KeyringError

    try:
        return keyring.get_password(KEYRING_SERVICE, name)
    except KeyringError as error:
        raise LabError("secret.unreadable", name=name, detail=cut(str(error))) from None
