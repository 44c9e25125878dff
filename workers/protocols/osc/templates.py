"""Encodes an OSC node again and again under load, doing only what differs each time. No I/O.

It gives the bytes that rendering the node and `osc.packet_of` would, and hands every unusual value
to the same code.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

from signallab.documents.fields import Text
from signallab.errors import LabError
from signallab.problems import Path
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.osc.parts import OscArg, messages_of, time_of
from signallab.templating import Scope, compile_template
from signallab.templating.values import as_str
from workers.protocols.osc import packets as osc

Piece = Callable[[Scope], bytes]

#: For each numeric type, its format and the Python types that need no reading as text.
_NUMBERS = {
    "int": (">i", (int,)),
    "long": (">q", (int,)),
    "float": (">f", (int, float)),
    "double": (">d", (int, float)),
}
_REMEMBERED_ADDRESSES = 4096


def packet_builder(node: Osc, varying: Sequence[Text], start: Callable[[], float]) -> Piece | None:
    """`node` has all but its `varying` texts filled in, and `start` gives the load's Unix time.

    The caller checks the packet's size. None if a text varies that is neither an address nor
    an argument with a fixed type tag.
    """
    texts = {text.path: text for text in varying}
    places: list[Path] = [("bundle", at) for at in range(len(node.bundle))] or [()]
    messages = [
        _message(each.address, each.args, place, texts)
        for each, place in zip(messages_of(node), places, strict=True)
    ]
    if texts:
        return None
    if not node.bundle and not node.time_tag.strip():
        return messages[0]

    def bundle(scope: Scope) -> bytes:
        unix_time = time_of(node.time_tag, start() + scope.due_s)
        return osc.bundled([message(scope) for message in messages], unix_time)

    return bundle


def _message(address: str, args: list[OscArg], place: Path, texts: dict[Path, Text]) -> Piece:
    """Takes the texts that it can render out of `texts`."""
    text = texts.pop((*place, "address"), None)
    head = _address(text) if text else osc.write_string(address)
    tags, values = ",", []
    for index, arg in enumerate(args):
        path = (*place, "args", index, "value")
        # An empty value has the same tag, and stands in for one that varies.
        tag, value = osc.write_arg(OscArg(arg.type) if path in texts else arg)
        tags += tag
        is_own = path in texts and arg.type != "bool"
        values.append(_argument(arg, texts.pop(path)) if is_own else value)
    return _joined([head, osc.write_string(tags), *values])


def _address(text: Text) -> Piece:
    render = compile_template(text.value).render

    @lru_cache(_REMEMBERED_ADDRESSES)
    def written(address: str) -> bytes:
        return osc.write_string(text.check(address))

    def piece(scope: Scope) -> bytes:
        try:
            return written(render(scope))
        except LabError as error:
            raise LabError(error.problem.at(field=text.path)) from None

    return piece


def _argument(arg: OscArg, text: Text) -> Piece:
    template = compile_template(text.value)
    value_in = template.value
    form, ordinary = _NUMBERS.get(arg.type, ("", ()))
    pack = struct.Struct(form).pack

    def piece(scope: Scope) -> bytes:
        """A hot path."""
        try:
            value = value_in(scope)
            if type(value) in ordinary:
                try:
                    return pack(value)
                except (struct.error, OverflowError):
                    pass  # The usual way words the error.
            return osc.write_arg(OscArg(arg.type, as_str(value)))[1]
        except LabError as error:
            raise LabError(error.problem.at(field=text.path)) from None

    return piece


def _joined(pieces: list[bytes | Piece]) -> Piece:
    """Neighbours that are fixed are joined now."""
    fixed = [b""]
    varying: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, bytes):
            fixed[-1] += piece
        else:
            varying.append(piece)
            fixed.append(b"")
    first, pairs = fixed[0], list(zip(varying, fixed[1:], strict=True))

    def message(scope: Scope) -> bytes:
        data = first
        for piece, after in pairs:
            data += piece(scope) + after
        return data

    return message
