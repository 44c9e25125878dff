"""signal-cli's failures as errors that name the remedy."""

from collections.abc import Sequence
from typing import Any

from signallab.problems import Problem, problem
from signallab.text import as_text, cut

_BY_NUMBER = {-4: "messenger.untrusted", -5: "messenger.rate_limit"}
_BY_ROW = {"IDENTITY_FAILURE": "messenger.untrusted", "RATE_LIMIT_FAILURE": "messenger.rate_limit"}
_INVALID_PARAMS = -32602


def refusal(error: Any, account: str | None) -> Problem:
    """The problem for a JSON-RPC error. If every send failed, `results` has the rows."""
    facts = error if isinstance(error, dict) else {"message": error}
    number, text = facts.get("code"), as_text(facts.get("message"))
    rows: list[Any] = []
    match facts:
        case {"data": {"response": {"results": list(rows)}}}:
            pass
    kinds = sorted({str(row.get("type")) for row in rows if isinstance(row, dict)})
    waits = [row.get("retryAfterSeconds") for row in rows if isinstance(row, dict)]
    notes = [cut(text, 500), *kinds, *(f"retry after {wait} s" for wait in set(waits) if wait)]
    is_unchosen = number == _INVALID_PARAMS and "account" in text.lower()
    # "Not registered" about any other number refers to a recipient.
    is_unregistered = account and account in text and _is_unregistered(text)
    code = "messenger.refused"
    if isinstance(number, int) and number in _BY_NUMBER:
        code = _BY_NUMBER[number]
    elif len(kinds) == 1:
        code = _BY_ROW.get(kinds[0], code)
    elif is_unchosen or is_unregistered:
        code = "messenger.account"
    found = problem(code, detail="; ".join(notes), rpc_code=number)
    return found.at(results=rows) if rows else found


def ended(status: int, output: Sequence[str], *, has_spoken: bool) -> Problem:
    """The problem for a subprocess that exited. If it ever answered, its account was registered."""
    line = next(filter(_is_unregistered, output), None)
    if line and not has_spoken:
        return problem("messenger.account", detail=line)
    return problem("messenger.exited", exit=status, detail=last_words(output))


def last_words(output: Sequence[str]) -> str | None:
    """The last three lines of stderr, as an error's detail."""
    return " ".join(list(output)[-3:]) or None


def _is_unregistered(text: str) -> bool:
    return "not registered" in text.lower()
