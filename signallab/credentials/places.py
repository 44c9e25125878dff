"""Decides whether a value is a credential, by its name and its place."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

MASK = "••••"

# The patterns read a name as lower-case words with a blank between them, and match its end.
_ALWAYS = re.compile(
    r"(authorization|cookie|pass ?(w(or)?d|phrase|code)( ?(confirm(ation)?|again|hash|[0-9]))?"
    r"|secret|credentials?|token|jwt|sess(ion)? ?id|saml ?(response|request)|client assertion"
    r"|(api|access|secret|private|subscription|auth|app|functions|session|license) ?key"
    r"|(auth|authorization|access|verification|recovery|mfa|otp) code|code verifier"
    r"|(amz|goog) signature|\b(pwd|pw|t?otp|[cx]srf|bearer|cvv|cvc))$"
)
#: The names of passwords, as opposed to tokens and keys.
_PASSWORD = re.compile(r"(pass ?(w(or)?d|phrase|code)|\b(pwd|pw|pass))$")
_NEVER = re.compile(
    r"(page|next|continuation|sync|first|last|per|eos|bos|pad) ?token$"
    r"|(idempotency|cache|sort|partition|primary|public|routing|object|socket) key$"
)
#: These have harmless uses too, so they count only with a value that looks generated.
_AMBIGUOUS = re.compile(
    r"\b(keys?|auth|authentication|sig|signature|hmac|session|sid|ticket|refresh|access)$"
    r"|(tokens|secrets|passwords|cookies|codes|api ?keys)$"
)
#: Each name above holds one of these, so a text without any needs no closer look.
NAME_STEMS = (
    *("access", "assertion", "auth", "bearer", "code", "cookie", "credential", "cvc", "cvv"),
    *("hmac", "jwt", "key", "otp", "pass", "pin", "pw", "refresh", "saml", "secret", "sess"),
    *("sid", "sig", "srf", "ticket", "token"),
)
_SESSION_COOKIE = re.compile("sess|sid|token|auth|jwt|login|remember")
#: A name that only hints at a credential. That is enough to keep a header from following a
#: redirect, where a false match does little harm.
_HINT = re.compile("auth|cookie|credential|key|pass|secret|session|token")
#: Inside an object such as `token` or `credentials`, members with these names only describe the
#: credential.
_DESCRIBING = re.compile(
    r"\b(type|kind|id|name|user|username|login|email|scopes?|scheme|method|alg|algorithm|status"
    r"|message|description|text|title|label|format|url|uri|path|domain|issuer|provider|role"
    r"|at|in|on|expires|expiry|expiration|created|ttl|count|length|used)$"
)
#: Values that are no credential, even under a credential's name.
_NO_VALUE = frozenset(
    ("", "true", "false", "null", "none", "undefined", "include", "omit", "same-origin", "deleted")
    + ("bearer", "basic", MASK)
)
#: `lang=en-US` and `theme=dark` are settings, not sessions.
_SETTING = re.compile(r"[A-Za-z_-]{1,7}|[0-9.]{1,5}")
_NOT_GENERATED = re.compile(r"\s|^[/{\[]|://|^[0-9]{4}-[0-9]{2}-[0-9]{2}|\.[a-z]{2,4}$")


class Place(NamedTuple):
    """Where a value stands: under the name of a header, key or field, or as a cookie."""

    name: str
    is_cookie: bool = False

    @property
    def may_hold(self) -> bool:
        """Whether any value here could be a credential."""
        return self.is_cookie or _test_for(self.name[-80:]) is not None

    @property
    def is_session_cookie(self) -> bool:
        """Whether this is a cookie whose name says that it keeps someone logged in."""
        return self.is_cookie and bool(_SESSION_COOKIE.search(self.name.lower()))

    @property
    def is_for_password(self) -> bool:
        """Whether the name is that of a password, rather than of a token or a key."""
        return bool(_PASSWORD.search(_words(self.name[-80:])))

    def holds(self, value: str) -> bool:
        """Whether this value is a credential here."""
        value = value.strip()
        if value.lower() in _NO_VALUE:
            return False
        if self.is_cookie and (self.is_session_cookie or not _SETTING.fullmatch(value)):
            return True
        test = _test_for(self.name[-80:])
        return test is not None and test(value)


def is_credential(name: str, value: str | None = None) -> bool:
    """Whether this value is a credential under this name. Without a value: whether all are."""
    return _test_for(name[-80:]) is _any if value is None else Place(name).holds(value)


def hints_at_credential(name: str) -> bool:
    """A looser test than `is_credential`, for headers that must not follow a redirect elsewhere."""
    return is_credential(name) or bool(_HINT.search(name.lower()))


def place_within(outer: Iterable[str], name: str) -> Place:
    """The place of a member of nested objects, whose names are given from the outside in."""
    return _place_within(tuple(each[-80:] for each in outer), name[-80:])


@lru_cache(maxsize=4096)
def _place_within(outer: tuple[str, ...], name: str) -> Place:
    if not Place(name).may_hold and not _DESCRIBING.search(_words(name)):
        for each in reversed(outer):
            if Place(each).may_hold:
                return Place(each)
    return Place(name)


def looks_generated(value: str) -> bool:
    """Whether the value looks random, unlike a word, a number, a date or a path."""
    if len(value) < 10 or _NOT_GENERATED.search(value):
        return False
    has_letter, has_digit = re.search("[A-Za-z]", value), re.search("[0-9]", value)
    has_capitals = len(value) >= 12 and value != value.lower()
    return len(value) >= 16 or bool(has_letter and (has_digit or has_capitals))


def says_nothing(value: str) -> bool:
    """Whether the value is a word such as `null` or `password`, which is too common to mask."""
    return value.lower() in _NO_VALUE or bool(_ALWAYS.fullmatch(value[:40].lower()))


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """`X-Api-Key`, `apiKey` and `user[api_key]` all end in `api key`."""
    return " ".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4096)
def _test_for(name: str) -> Callable[[str], bool] | None:
    words = _words(name)
    if not any(stem in words for stem in NAME_STEMS) or _NEVER.search(words):
        return None
    if _ALWAYS.search(words):
        return _any
    if _AMBIGUOUS.search(words):
        return looks_generated
    if words == "code":
        return _is_grant
    # `pass` and `pin` also name a journey's pass and a board's pin, which are small numbers.
    return _is_no_small_number if re.search(r"\b(pass|pin)$", words) else None


def _any(_: str) -> bool:
    return True


def _is_grant(value: str) -> bool:
    """Whether a `code` looks like OAuth's, and not like an error's such as
    `rate_limit_exceeded`."""
    is_words = re.fullmatch(r"[A-Za-z_.:-]+|[A-Z0-9]*_[A-Z0-9_]*", value)
    return looks_generated(value) and not is_words


def _is_no_small_number(value: str) -> bool:
    return not re.fullmatch("[0-9]{1,3}", value)
