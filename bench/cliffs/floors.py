"""What hashing, inflating and parsing must cost: the bare library call on the same bytes."""

import hashlib
import hmac
import time
import timeit
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median
from typing import Any, Literal, NamedTuple

import msgspec
import re2
from lxml import etree
from selectolax.lexbor import LexborHTMLParser
from zlib_ng import zlib_ng as zlib

from bench.api import Api
from bench.machine import CLIENT_CORE, pinned

_CALLS, _REPEATS = 10, 7

Hashing = Literal["sha256", "hmac", "md5"]
Json = Literal["json", "json items", "whole json"]
Reading = Literal["inflate", "search", "regex", "css", "xpath", "events"]


class Work(NamedTuple):
    """One library call that a request cannot do without."""

    kind: Hashing | Json | Reading
    #: The text that is hashed or searched for, the keys that are read, or a stream's format.
    text: str = ""
    #: The path of the answer that is read, if one is.
    path: str = ""


class Floors:
    """Times pieces of work, on answers that it fetches from the server."""

    def __init__(self, server: Api) -> None:
        self._server = server

    def cpu_us(self, pieces: Iterable[Work]) -> dict[Work, float]:
        """Call it while the journey runs. A floor can be thirty times wrk's whole cost, so it must
        be timed on the same core, at the same speed of the machine, and not at its best."""
        timers = {each: timeit.Timer(self._call(each), timer=time.thread_time) for each in pieces}
        with pinned(CLIENT_CORE):
            seconds = {work: median(each.repeat(_REPEATS, _CALLS)) for work, each in timers.items()}
        return {work: 1e6 * each / _CALLS for work, each in seconds.items()}

    def _call(self, work: Work) -> Callable[[], object]:
        text = work.text.encode()
        match work.kind:
            case "sha256":
                return lambda: hashlib.sha256(text).digest()
            case "md5":
                return lambda: hashlib.md5(text).digest()
            case "hmac":
                return partial(hmac.digest, b"key", text, "sha256")
        sent, is_gzip = self._fetch(work.path)
        inflate = partial(zlib.decompress, sent, 16 + zlib.MAX_WBITS)
        body = inflate() if is_gzip else sent
        match work.kind:
            case "inflate":  # nginx leaves most statuses other than 200 uncompressed.
                return inflate if is_gzip else lambda: None
            case "json":
                return partial(_decoder_of(work.text), body)
            case "json items":
                item = msgspec.defstruct("Item", work.text.split(), gc=False)
                return partial(_decoder_of("items", list[item]), body)  # type: ignore[valid-type]
            case "whole json":
                return partial(msgspec.json.decode, body)
            case "css":
                return lambda: LexborHTMLParser(body).css(work.text)
            case "xpath":
                find, parser = etree.XPath(work.text), etree.HTMLParser(encoding="utf-8")
                return lambda: find(etree.fromstring(body, parser))
            case "search":
                return partial(body.find, text)
            case "regex":
                return partial(re2.compile(text).search, body)
            case "events" if work.text == "openai":
                decode = _decoder_of("choices", list[Any])
                return lambda: [decode(each[len("data: ") :]) for each in body.split(b"\n\n")[1:-2]]
            case "events":
                return partial(body.split, b"\n")

    def _fetch(self, path: str) -> tuple[bytes, bool]:
        """The body as it was sent, and whether that is compressed."""
        url, headers = self._server.server.url + path, {"Accept-Encoding": "gzip"}
        with self._server.status.stream("GET", url, headers=headers) as answer:
            return b"".join(answer.iter_raw()), "Content-Encoding" in answer.headers


def _decoder_of(key: str, kind: Any = msgspec.Raw) -> Callable[[bytes], object]:
    """It skips over all other keys, which is the least that finding a value in JSON takes."""
    return msgspec.json.Decoder(msgspec.defstruct("Wanted", [(key, kind, None)])).decode
