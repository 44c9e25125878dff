"""Checks of a document's text: its templates, the names that they read, and its fields' rules."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from signallab.documents.fields import Text
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.abandoning import stop_if_abandoned
from signallab.templating import Scope, Use, compile_template, unknown_name
from signallab.text import cut, nearest

#: Looking for a near name reads every name, so it is done for the first few mistakes only.
_MAX_HINTS = 20
#: What an emulator's reply may read, besides parameters and the names that its rule defines.
_EMULATOR_NAMES = ("request", "state")


class Secrets(NamedTuple):
    """Access to the secrets: `get` gives a value or None, and `names` lists those that are set."""

    get: Callable[[str], str | None] = lambda _: None
    names: Callable[[], Iterable[str]] = tuple


class View(NamedTuple):
    """What validation knows about the variables at the place where a text stands."""

    #: Gives True if a variable is set on every path here, None if on some, and else False.
    is_set: Callable[[str], bool | None] = lambda _: False
    #: Inside a journey, the variables that each user has for itself. None elsewhere.
    own: frozenset[str] | None = None
    #: The columns of each table, if they are known.
    columns: Mapping[str, list[str]] = {}

    def with_variables(self, names: tuple[str, ...]) -> "View":
        """A copy in which these variables count as set too."""
        return self._replace(is_set=lambda name: name in names or self.is_set(name))


_NO_SECRETS = Secrets()
_NO_VARIABLES = View()


def names_in(text: str) -> set[str]:
    """The names that a text would read if it were a template."""
    try:
        return {use.name for use in compile_template(text).uses} if "{{" in text else set()
    except LabError:
        return set()


def no_template(text: str) -> Problem:
    """The problem for a template in a field that takes none."""
    return problem("node.no_template", value=cut(text, 60))


class TextChecker:
    """Checks text under one set of parameter values, and collects the secrets that it reads."""

    def __init__(
        self,
        params: Mapping[str, str],
        secrets: Secrets = _NO_SECRETS,
        variables: tuple[str, ...] = (),
    ) -> None:
        self.secrets: dict[str, str] = {}
        #: The templates that read parameters alone, and so may be wrong under other values.
        self.decided_by_params: set[str] = set()
        self._params = params
        self._scope = Scope(params)
        self._store = secrets
        self._names = (*params, *variables)
        self._hints = 0

    def problems(self, text: Text, view: View = _NO_VARIABLES) -> Iterator[Problem]:
        """What is wrong with a text. Its rule is checked if it depends on parameters alone."""
        stop_if_abandoned()
        if hasattr(text.owner, "set_before"):
            view = view.with_variables(text.owner.set_before(text.path))
        if not text.scope and self._is_meant_as_template(text, view):
            return iter([no_template(text.value).at(field=text.path)])
        errors = []
        try:
            uses = compile_template(text.value).uses if text.scope else []
        except LabError as error:
            errors.append(error)
        else:
            for use in uses:
                try:
                    self._check_use(use, text, view)
                except LabError as error:
                    errors.append(error)
            if not errors and all(self._is_param(use, text, view) for use in uses):
                if uses:
                    self.decided_by_params.add(text.value)
                try:
                    text.check(self.final(text.value) if text.scope else text.value)
                except LabError as error:
                    errors.append(error)
        return (error.problem.at(field=text.path) for error in errors)

    def final(self, template: str) -> str:
        """The text that a template of parameters alone will become."""
        return compile_template(template).render(self._scope)

    def _is_meant_as_template(self, text: Text, view: View) -> bool:
        """Whether braces in a field without templates look like a mistake.

        They do if they name a known value or break the field's rule. Otherwise they may be meant
        literally, as in a regex that searches a page's own template.
        """
        names = names_in(text.value)
        if not names.isdisjoint((*self._names, *(view.own or ()))):
            return True
        try:
            if names:
                text.check(text.value)
        except LabError:
            return True
        return False

    def _is_param(self, use: Use, text: Text, view: View) -> bool:
        if use.kind not in ("name", "journey") or use.name not in self._params:
            return use.kind == "params"
        if text.scope == "request":
            return use.name not in (*_EMULATOR_NAMES, *text.defined)
        return text.scope != "run" or view.is_set(use.name) is False

    def _check_use(self, use: Use, text: Text, view: View) -> None:
        if use.kind == "journey":
            if view.own is not None and text.scope == "run" and "journey" not in view.own:
                return
            use = use._replace(kind="name")
        if use.kind == "generated" and use.key:
            self._check_choices(use.key.split(","), view)
        if use.kind == "secret":
            self._check_secret(use, text)
        elif text.scope == "run" and use.kind in ("name", "vars") and use.name in view.columns:
            self._check_column(use, view.columns[use.name])
        elif use.kind not in ("name", "params") or use.name not in self._params:
            self._check_name(use, text, view)

    def _check_choices(self, words: list[str], view: View) -> None:
        """Refuse `pick(items)` on a variable: it would give the word "items", and not an item."""
        if all(word in self._names or word in (view.own or ()) for word in words):
            raise LabError("template.pick_name", name=words[0])

    def _check_secret(self, use: Use, text: Text) -> None:
        if text.scope == "request":
            raise LabError("emulator.secret", name=use.name)
        if text.scope == "params":
            raise LabError("node.params_only", name=f"secret.{use.name}")
        value = self.secrets.get(use.name) or self._store.get(use.name)
        if value:
            self.secrets[use.name] = value
        elif not use.optional:
            raise LabError("secret.missing", name=use.name, **self._near(use, self._store.names))

    def _check_column(self, use: Use, columns: list[str]) -> None:
        if use.key is not None and columns and use.key not in columns and not use.optional:
            near = self._near(use._replace(name=use.key), lambda: columns)
            raise LabError(
                "template.no_field", name=use.name, part=use.key, keys=columns[:20], **near
            )

    def _check_name(self, use: Use, text: Text, view: View) -> None:
        """Check a name that is neither a secret nor a parameter."""
        is_variable = use.kind in ("name", "vars")
        state = view.is_set(use.name) if is_variable else False
        known = (*self._names, *(view.own or ()))
        if text.scope in ("params", "setup"):
            if use.kind in ("generated", "vars") or use.name in known or state:
                raise LabError("node.params_only", name=use.name)
        elif use.kind == "generated":
            return
        elif text.scope == "request":
            known = (*_EMULATOR_NAMES, *text.defined, *self._params)
            if is_variable and use.name in (*_EMULATOR_NAMES, *text.defined):
                return
        # `default` covers a variable that is not set yet, but not a name that nothing ever sets.
        elif state or (is_variable and use.optional and use.name in known):
            return
        elif state is None:
            raise LabError("name.not_on_every_path", name=use.name)
        unknown = unknown_name(use, ()).problem
        raise LabError(unknown.at(**self._near(use, lambda: known)))

    def _near(self, use: Use, known: Callable[[], Iterable[str]]) -> dict[str, Any]:
        self._hints += 1
        if self._hints > _MAX_HINTS:
            return {}
        return nearest(use.name, (each for each in known() if each != use.name))
