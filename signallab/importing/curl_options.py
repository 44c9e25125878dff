"""curl's options: which take a value, and which of them shape the request."""

from collections.abc import Iterator

from signallab.errors import LabError
from signallab.text import cut

_SHORT = {
    "X": "request",
    "H": "header",
    "d": "data",
    "F": "form",
    "u": "user",
    "b": "cookie",
    "A": "user-agent",
    "e": "referer",
    "T": "upload-file",
    "m": "max-time",
    "r": "range",
    "E": "cert",
    "G": "get",
    "I": "head",
    "L": "location",
    "k": "insecure",
    "o": "output",
    "w": "write-out",
    "c": "cookie-jar",
    "D": "dump-header",
    "x": "proxy",
    "K": "config",
    "U": "proxy-user",
    "C": "continue-at",
    "z": "time-cond",
    "y": "speed-time",
    "Y": "speed-limit",
    "g": "globoff",
    "i": "include",
    "O": "remote-name",
    ":": "next",
    **dict.fromkeys("sSvfNJR#q46", "silent"),
}
DATA = ("data", "data-ascii", "data-raw", "data-binary", "data-urlencode", "json")
#: The options that a request can express.
CARRIED_VALUES = (
    *(*DATA, "request", "header", "form", "form-string", "user", "cookie", "user-agent"),
    *("referer", "upload-file", "max-time", "range", "url", "url-query", "oauth2-bearer"),
    *("cacert", "cert", "key", "proxy", "proxy-user", "resolve", "connect-to", "cookie-jar"),
)
CARRIED_FLAGS = (
    *("get", "head", "location", "insecure", "compressed", "digest", "basic", "globoff"),
    *("http1.1", "http2", "http2-prior-knowledge"),
)
#: These concern only what curl prints or stores, so nothing is lost without them.
HARMLESS_VALUES = (
    *("output", "output-dir", "write-out", "dump-header", "trace", "trace-ascii", "stderr"),
    *("etag-save", "libcurl"),
)
HARMLESS_FLAGS = (
    *("silent", "show-error", "verbose", "include", "fail", "fail-with-body", "fail-early"),
    *("remote-name", "no-buffer", "progress-bar", "no-progress-meter", "ipv4", "ipv6"),
    *("remote-header-name", "remote-time", "create-dirs", "trace-time", "tcp-nodelay"),
)
_OTHER_VALUES = (
    *("config", "continue-at", "time-cond", "speed-time", "speed-limit"),
    *("connect-timeout", "retry", "retry-delay", "retry-max-time", "max-redirs", "limit-rate"),
    *("interface", "unix-socket", "aws-sigv4", "noproxy", "ciphers"),
    *("capath", "cert-type", "key-type", "pass", "proxy-header", "netrc-file", "tls-max"),
    *("preproxy", "socks4", "socks4a", "socks5", "socks5-hostname", "doh-url", "request-target"),
    *("proto", "proto-default", "proto-redir", "etag-compare", "max-filesize", "keepalive-time"),
)
_WITH_VALUE = frozenset((*CARRIED_VALUES, *HARMLESS_VALUES, *_OTHER_VALUES))
#: With these, curl prints something else than the answer's body.
PRINTING = frozenset(("output", "remote-name", "write-out", "include", "head", "dump-header"))

Options = list[tuple[str, str]]


def transfers_in(words: list[str]) -> list[Options]:
    """The options of a command, in one list for each part that `--next` sets off."""
    transfers: list[Options] = [[]]
    for option in _options_in(words):
        if option[0] == "next":
            transfers.append([])
        else:
            transfers[-1].append(option)
    return transfers


def _options_in(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option by its long name, with its value. A word that is no option is a `url`."""
    rest = iter(words)

    def value_for(option: str) -> str:
        value = next(rest, None)
        if value is None:
            raise LabError("curl.value_missing", option=cut(option, 60))
        return value

    for word in rest:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            yield name, value_for(word) if name in _WITH_VALUE and not equals else value
        elif word.startswith("-"):
            for end, letter in enumerate(word[1:], 2):
                name = _SHORT.get(letter, letter)
                if name in _WITH_VALUE:
                    yield name, word[end:] or value_for(word)
                    break
                yield name, ""
        else:
            yield "url", word
