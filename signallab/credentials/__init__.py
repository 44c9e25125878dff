"""What a credential is, for runs, saving, imports and recordings alike. No I/O.

`places` decides by a value's name and place, `finding` looks for such places inside text, and
`known` looks for values that were found before, wherever they turn up again.
"""

from signallab.credentials.finding import Found, find_credentials, has_password, masked_text
from signallab.credentials.known import KnownValues
from signallab.credentials.places import MASK, Place, is_credential, looks_generated
from signallab.credentials.secret_names import SecretNames

__all__ = [
    "MASK",
    "Found",
    "KnownValues",
    "Place",
    "SecretNames",
    "find_credentials",
    "has_password",
    "is_credential",
    "looks_generated",
    "masked_text",
]
