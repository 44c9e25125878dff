"""Postman's variables: their scopes, environments, and the ones that make up a value."""

import re
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from signallab.credentials import is_credential
from signallab.documents.files import parse_json, read_json
from signallab.errors import LabError
from signallab.importing import ImportOptions
from signallab.importing.loose import Json, Notes, obj, objects, text
from signallab.importing.placeholders import PLACEHOLDER, Placeholder, ScriptDraft
from signallab.text import compact_json, cut

VARIABLE = re.compile(r"\{\{([^{}]+)\}\}")
#: By their names in scripts. Of two variables with one name, the one in the earlier scope holds.
SCOPES = ("variables", "environment", "collectionVariables", "globals")

_FAKES = {
    "email": "Email ExampleEmail",
    "username": "UserName",
    "password": "Password",
    "name": "FullName",
    "first_name": "FirstName",
    "last_name": "LastName",
    "phone": "PhoneNumber PhoneNumberExt",
    "company": "CompanyName",
    "job": "JobTitle JobArea JobType JobDescriptor",
    "address": "StreetAddress StreetName",
    "city": "City",
    "country": "Country",
    "country_code": "CountryCode",
    "latitude": "Latitude",
    "longitude": "Longitude",
    "ipv4": "IP",
    "url": "Url ImageUrl AvatarImage",
    "word": "Word LoremWord LoremSlug Noun Verb Adjective DomainWord Product ProductAdjective",
    "sentence": "LoremSentence LoremSentences LoremParagraph LoremParagraphs LoremText LoremLines"
    " Phrase CatchPhrase Bs",
}
_CHOICES = {
    "Boolean": "true false",
    "Color": "red green blue yellow orange purple black white",
    "Department": "Books Electronics Garden Music Sports Toys",
    "CurrencyCode": "USD EUR GBP JPY CHF CAD",
    "Locale": "en de fr es pt ja",
    "NamePrefix": "Mr Mrs Ms Dr",
    "Protocol": "http https",
    "DomainSuffix": "com org net",
    "Weekday": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "Month": "January February March April May June July August September October"
    " November December",
    "AlphaNumeric": " ".join("abcdefghijklmnopqrstuvwxyz0123456789"),
}
_WORDS = 'concat(fake(word), " ", fake(word), " ", fake(word))'
#: A date as JavaScript writes it, so many days away.
_DATE = 'date("%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)", concat({}, "d"))'
GENERATED = {
    **{
        f"$random{each}": f"fake({kind})"
        for kind, names in _FAKES.items()
        for each in names.split()
    },
    **{f"$random{name}": f"pick({words.replace(' ', ', ')})" for name, words in _CHOICES.items()},
    **dict.fromkeys(("$guid", "$randomUUID"), "uuid"),
    **dict.fromkeys(("$randomWords", "$randomLoremWords", "$randomProductName"), _WORDS),
    "$timestamp": "now // 1000",
    "$isoTimestamp": "now.iso",
    "$randomInt": "random_int(0, 1000)",
    "$randomPrice": "random_float(0, 1000, digits=2)",
    "$randomBankAccount": "random_int(10000000, 99999999)",
    "$randomCreditCardMask": "random_int(1000, 9999)",
    "$randomHexColor": 'concat("#", random_int(100000, 999999))',
    "$randomDomainName": 'concat(fake(word), ".example.com")',
    "$randomFileName": 'concat(fake(word), ".txt")',
    "$randomSemver": 'concat(random_int(0, 9), ".", random_int(0, 9), ".", random_int(0, 9))',
    "$randomDatePast": _DATE.format("random_int(-365, -1)"),
    "$randomDateRecent": _DATE.format(-1),
    "$randomDateFuture": _DATE.format("random_int(1, 365)"),
}
#: A variable within the name of another, as in `{{url-{{stage}}}}`.
_IN_A_NAME = re.compile(r"(\{\{[^{}]*+)\{\{([^{}]++)\}\}(?=[^{}]*+\}\})")
#: Variables may hold variables, which are filled in up to these limits.
_MAX_NESTING = 19
_MAX_GROWTH = 2**20
_MAX_INNER = 1024
#: A document has 64 parameters, and some are left for origins. Further values stand in place.
_MAX_PARAMS = 56
_MAX_PARAM = 16_384


class PostmanDraft(ScriptDraft):
    """Each variable that is used becomes a parameter, or a secret if it is a credential."""

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        super().__init__(options, notes)
        self.scopes: dict[str, dict[str, str]] = {name: {} for name in SCOPES}
        self.variables = ChainMap(*self.scopes.values())
        #: The variables that are marked as secret, or are sent where a credential goes.
        self.credentials: set[str] = set()
        self._switched_off: set[str] = set()
        self._parameters: dict[tuple[str, str], str] = {}
        if options.env:
            environment = _environment(options.env)
            is_global = environment.get("_postman_variable_scope") == "globals"
            self.define("globals" if is_global else "environment", environment["values"])

    def define(self, scope: str, listed: Any) -> None:
        """Take in the variables that a file lists."""
        for each in objects(listed):
            name = text(each.get("key", each.get("id")))
            if each.get("enabled") is False:
                self._switched_off.add(name)
            elif not each.get("disabled"):
                self.scopes[scope][name] = text(each.get("value"))
                if each.get("type") == "secret":
                    self.credentials.add(name)

    def filled(self, given: str, in_place: Callable[[str], object] = lambda _: False) -> str:
        """The text with a placeholder for each variable, but for values that must be `in_place`."""
        room, inner = _MAX_GROWTH, _MAX_INNER

        def value_of(found: re.Match[str]) -> str:
            nonlocal room, inner
            name, value = found[1], self.variables.get(found[1])
            if name in self._switched_off:  # The Postman app ignores it, but newman does not.
                self.notes.left_out(f"{name} (enabled: false)")
            if value is None:
                return self._undefined(name)
            if PLACEHOLDER.search(value) or self._is_open(name, value, in_place):
                room, inner = room - len(value), inner - value.count("{{")
                return value if room >= 0 and inner >= 0 else self.mark(Placeholder(name))
            return self.mark(Placeholder(name, value=value))

        for _ in range(_MAX_NESTING):
            given = _IN_A_NAME.sub(lambda m: m[1] + self.variables.get(m[2], m[2])[:200], given)
            given, count = VARIABLE.subn(value_of, given)
            if not count:
                return given
        # What is left refers to itself.
        return VARIABLE.sub(lambda found: self.mark(Placeholder(found[1])), given)

    def located(self, url: str) -> str:
        """The URL with the values of its origin's variables in place."""

        def value_of(found: re.Match[str]) -> str:
            return self.variables.get(found[1], "")[:_MAX_PARAM] or found[0]

        for _ in range(_MAX_NESTING):
            origin = re.match(r"(?:[^/?]*://)?[^/?]*", url)
            start = origin[0] if origin else ""
            url = VARIABLE.sub(value_of, start, 8) + url[len(start) :]
        return url

    def find(self, name: str, value: str) -> str | None:
        if is_credential(name):  # A variable in such a place is a credential, whatever its name.
            self.credentials.update(each.name for each in self.placeholders_in(value))
        return super().find(name, value)

    def secret(self, name: str, value: str) -> str:
        """A placeholder for a credential that is sent under a name which does not mark it as
        one."""
        expression = self.find(name, value)
        return self.mark(Placeholder(name, expression, value=value)) if expression else value

    def from_outside(self, placeholder: Placeholder) -> str:
        name, value = key = placeholder.name, placeholder.value
        if self.is_secret(name, value):
            # Two variables may hold the same text, such as "changeme", and be different secrets.
            return self.secrets.holding(name, f"{name}\0{value}")
        if key not in self._parameters:
            if value and (len(self.params) >= _MAX_PARAMS or len(value) > _MAX_PARAM):
                return compact_json(value)
            parameter = self._parameters[key] = self.new_name(name)
            self.params[parameter] = value
            if not value:
                self.notes.warn("import.no_value", variable=cut(name, 60), name=parameter)
        return self._parameters[key]

    def is_secret(self, name: str, value: str) -> bool:
        """Whether this variable's value must stay out of the document."""
        return name in self.credentials or is_credential(name) or is_credential(name, value)

    def _is_open(self, name: str, value: str, in_place: Callable[[str], object]) -> bool:
        """Whether the value goes into the text, where any variables in it are filled in next."""
        if not self.is_secret(name, value):
            return bool(VARIABLE.search(value) or in_place(value))
        beside = VARIABLE.sub("", value)
        if beside == value:
            return False
        self.credentials.update(VARIABLE.findall(value))
        # In `Bearer {{jwt}}`, only the inner variable is secret.
        return not is_credential("token", beside)

    def _undefined(self, name: str) -> str:
        if name in GENERATED:
            return self.generated(name, GENERATED[name])
        if name.startswith("$random"):
            self.sent_otherwise(f"{{{{{name}}}}}", "{{fake(word)}}")
            return self.generated(name, "fake(word)")
        return self.mark(Placeholder(name))


def _environment(source: str) -> Json:
    """From a path or the text itself, as Postman exports it or as its API gives it."""
    is_text = source.lstrip().startswith("{")
    name = "env" if is_text else source
    found = obj(parse_json(source, name) if is_text else read_json(source))
    found = obj(found.get("environment", found))
    if not isinstance(found.get("values"), list):
        raise LabError("import.not_environment", field="env", path=name)
    return found
