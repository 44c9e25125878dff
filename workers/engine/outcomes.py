"""How a request ended, as a small number."""

#: An outcome is an HTTP status, or a number below the lowest one that `outcome` has given a name.
OUTCOME_LIMIT = 1000
_FIRST_STATUS = 100
_names = [""]
_answers = set(range(_FIRST_STATUS, OUTCOME_LIMIT))


def outcome(name: str, *, is_answer: bool = False) -> int:
    """The number for an outcome with this name, which `statuses` then shows."""
    if name not in _names:
        _names.append(name)
        assert len(_names) <= _FIRST_STATUS
    number = _names.index(name)
    if is_answer:
        _answers.add(number)
    return number


def name_of(number: int) -> str:
    """An outcome as `statuses` shows it."""
    return str(number) if number >= _FIRST_STATUS else _names[number]


def is_answer(number: int) -> bool:
    """Whether the target itself ended the request in this way."""
    return number in _answers


OK, UNEXPECTED = outcome("ok", is_answer=True), outcome("unexpected", is_answer=True)
#: A message that awaits no answer has left.
SENT = outcome("sent")
TIMEOUT, RESET, DENIED, FAILED = map(outcome, ("timeout", "reset", "denied", "failed"))
#: The connection had gone stale before the request reached it. It may have been done or not.
STALE = outcome("stale")
#: The target says that it did nothing with the request, which is therefore sent again: because
#: its connection was closing, or because the target would not take it.
UNPROCESSED, REFUSED_STREAM = outcome("unprocessed"), outcome("refused_stream")
#: This machine had no descriptor or port for it, so it never left.
NOT_SENT = outcome("not_sent")
