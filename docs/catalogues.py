"""The catalogues as Babel reads them, with their comments, for the reference and the tests."""

import io

from babel.messages import Catalog
from babel.messages.pofile import read_po

from signallab.wording import CATALOGUES


def read_catalogue(language: str) -> Catalog:
    """All messages of one language, from all its topics' files."""
    first, *others = (
        read_po(io.BytesIO(path.read_bytes()), abort_invalid=True)
        for path in sorted((CATALOGUES / language).glob("*.po"))
    )
    for topic in others:
        for message in topic:
            if message.id:  # The entry without an id is the file's header.
                first[message.id] = message
    return first
