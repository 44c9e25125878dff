"""Pieces that nodes, emulators, signals and single sends have in common."""

from typing import Annotated

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import Mode

MAX_SEED = 2**53 - 1

Seed = Annotated[int, about(ge=0, le=MAX_SEED)]
Port = Annotated[int, about(ge=1, le=65_535)]
Timeout = Annotated[int, about(ge=1, le=120_000)]
EventCount = Annotated[int, about(ge=1, le=10**9)]
Pause = Annotated[int, about(ge=0, le=60_000)]
LongPause = Annotated[int, about(ge=0, le=86_400_000)]
Status = Annotated[int, about(ge=100, le=599)]
Qos = Annotated[int, about(ge=0, le=2)]
Name = Annotated[str, about(rule=field_rules.name, accept=field_rules.trimmed)]
Bind = Annotated[str, about("IP:port", rule=field_rules.bind)]
Method = Annotated[str, about(rule=field_rules.token, accept=field_rules.upper_case)]
Templated = Annotated[str, about(scope="run")]
Payload = Annotated[str, about(scope="run", accept=field_rules.json_as_text)]
Pattern = Annotated[str, about(scope="run", rule=field_rules.pattern)]
Expected = Annotated[str, about(scope="run", rule=field_rules.expected)]
Headers = Annotated[
    list[
        tuple[
            Annotated[str, about(scope="run", rule=field_rules.header_name)],
            Annotated[str, about(scope="run", rule=field_rules.header_value)],
        ]
    ],
    about(accept=field_rules.pairs, max_length=256),
]


# A message body that is written as text and sent as UTF-8.
class TextPayload(Part, tag_field="kind", tag="text"):
    text: Annotated[str, about(scope="request", accept=field_rules.json_as_text)] = ""

    def data(self) -> bytes:
        return self.text.encode()


# A binary message body, written as hex digits.
class HexPayload(Part, tag_field="kind", tag="hex"):
    hex: Annotated[str, about(scope="request", rule=field_rules.hex_text)] = ""

    def data(self) -> bytes:
        return from_hex(self.hex)


class Expectation(Part):
    """What a message must be like to count as the answer."""

    mode: Mode = "any"
    pattern: Pattern = ""
    timeout_ms: Timeout = 2000
