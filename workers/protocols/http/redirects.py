"""What a request's redirects say: where they led, and whether the user's session is lost."""

import re

from signallab.credentials import has_password
from signallab.text import cut
from workers.engine.user import User
from workers.protocols.http.requests import Prepared

#: A login form is small, so a password is looked for in this much of a body.
_SEARCHED_BYTES = 16_384
_LOGS_OUT = re.compile(rb"(?i)(?<![a-z])(log|sign)[-_]?(out|off)")
#: The key in a user's `logins` of the pages to which its setup has sent a password.
_LOGIN_PAGES = "login pages"

_Page = tuple[str, bytes]


def chain(request: Prepared, status: int) -> str:
    """Such as `302 → /login → 200`. Queries are left out, since they often hold tokens."""
    reached = [*(earlier for earlier, _ in request.redirects[1:]), request]
    parts = []
    for (earlier, its_status), later in zip(request.redirects, reached, strict=True):
        server, path = _page(later)
        place = "" if later.origin == earlier.origin else server
        parts += [str(its_status), cut(place + path.decode(errors="replace"), 120)]
    return " → ".join((*parts, str(status)))


def note_login(user: User, request: Prepared) -> None:
    """For a request of the setup: remember its page if it carries a password."""
    texts = (request.target.partition(b"?")[2], request.body[:_SEARCHED_BYTES])
    if any(has_password(text.decode(errors="replace")) for text in texts if text):
        user.logins[_LOGIN_PAGES] = _login_pages(user) | {_page(request)}


def has_lost_session(user: User, request: Prepared) -> bool:
    """Whether the redirects that led to this request went to a page where the user logged in.

    That is no loss if the step asked for that page or to log out, or was sent back to its own.
    """
    logins = _login_pages(user)
    if not logins:
        return False
    asked, *reached = [*(_page(earlier) for earlier, _ in request.redirects), _page(request)]
    is_meant = asked in logins or asked == reached[-1] or _LOGS_OUT.search(asked[1])
    return not is_meant and not logins.isdisjoint(reached)


def _login_pages(user: User) -> frozenset[_Page]:
    pages = user.logins.get(_LOGIN_PAGES)
    return pages if isinstance(pages, frozenset) else frozenset()


def _page(request: Prepared) -> _Page:
    return str(request.origin), request.target.partition(b"?")[0].rstrip(b"/") or b"/"
