"""The cookies that a run's steps and loads share."""

from workers.protocols.http.cookies import CookieJar
from workers.run.context import Run


def cookies(_: Run) -> CookieJar:
    """For `run.shared`. The jar stays empty if the document keeps no cookies."""
    return CookieJar()
