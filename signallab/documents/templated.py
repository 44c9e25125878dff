"""Checks of a document's text: its templates, the names that they read, and its forms."""

from collections.abc import Callable, Iterator, Mapping

from signallab.abandoning import stop_if_abandoned
from signallab.documents.fields import Text
from signallab.errors import LabError, Problem
from signallab.templating import Scope, Use, compile_template, unknown_name

#: Looking for a near name reads every name, so it is done for the first few mistakes only.
_MAX_HINTS = 20


class TextChecker:
    """Checks text under one set of parameter values, and collects the secrets that it reads."""

    def __init__(
        self,
        params: Mapping[str, str],
        secret: Callable[[str], str | None] = lambda _: None,
        variables: tuple[str, ...] = (),
    ) -> None:
        self.secrets: dict[str, str] = {}
        self._params = params
        self._scope = Scope(params)
        self._secret = secret
        self._names = (*params, *variables)
        self._hints = 0

    def problems(
        self, text: Text, is_set: Callable[[str], bool | None] = lambda _: False
    ) -> Iterator[Problem]:
        """`is_set` says whether a variable is set on every path here, or None if on some."""
        stop_if_abandoned()
        errors = []
        try:
            uses = compile_template(text.value).uses if text.sees else []
        except LabError as error:
            errors.append(error)
        else:
            for use in dict.fromkeys(uses):
                try:
                    self._check_use(use, text, is_set)
                except LabError as error:
                    errors.append(error)
            if not errors and all(self._is_param(use, text, is_set) for use in uses):
                try:
                    text.check(self.final(text.value) if text.sees else text.value)
                except LabError as error:
                    errors.append(error)
        return (error.problem.at(field=text.path) for error in errors)

    def final(self, template: str) -> str:
        """The text that a template of parameters alone will become."""
        return compile_template(template).render(self._scope)

    def _is_param(self, use: Use, text: Text, is_set: Callable[[str], bool | None]) -> bool:
        if use.kind != "name":
            return use.kind == "params"
        if text.sees == "request":
            return use.name != "request"
        return text.sees != "run" or is_set(use.name) is False

    def _check_use(self, use: Use, text: Text, is_set: Callable[[str], bool | None]) -> None:
        kind, name = use.kind.replace("journey", "name"), use.name
        if kind in ("name", "params") and name in self._params:
            return
        if kind == "secret" and text.sees in ("run", "setup"):
            if not (value := self.secrets.get(name) or self._secret(name)):
                raise unknown_name(use, ())
            self.secrets[name] = value
            return
        if kind == "secret" and text.sees == "request":
            raise LabError("emulator.secret", name=name)
        state = is_set(name) if kind in ("name", "vars") else False
        if text.sees in ("params", "setup"):
            if kind in ("secret", "generated", "vars") or name in self._names or state:
                raise LabError(
                    "node.params_only", name=f"secret.{name}" if kind == "secret" else name
                )
        elif kind == "generated":
            return
        elif text.sees == "request":
            if name == "request" and kind != "params":
                return
        elif state:
            return
        elif state is None:
            raise LabError("name.not_on_every_path", name=name)
        self._hints += 1
        known = ("request", *self._params) if text.sees == "request" else self._names
        others = tuple(each for each in known if each != name) if self._hints <= _MAX_HINTS else ()
        raise unknown_name(use, others)
