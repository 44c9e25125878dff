"""Experiments that are kept by name in the data folder."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Struct

from signallab.command_types import Command
from signallab.documents.field_rules import named_values
from signallab.documents.fields import about


class SavedExperiment(Struct):
    """A saved experiment as it is listed. `params` are its defaults."""

    name: str
    experiment: str
    params: dict[str, str]
    saved_ms: int
    #: In the reply to a save: the secrets that took the place of typed credentials.
    secrets: list[str] = []


class Runnable(Struct):
    """A document and, if it comes from a report, the settings that it ran with."""

    document: Any
    overrides: dict[str, str] = {}
    profile: str | None = None
    seed: int | None = None

    def settings(
        self, params: Mapping[str, Any] | None, profile: str | None, seed: int | None = None
    ) -> dict[str, Any]:
        """The arguments of a run, in which what is given now overrides what a report kept."""
        return {
            "document": self.document,
            "overrides": {**self.overrides, **(params or {})},
            "profile": self.profile if profile is None else profile,
            "seed": self.seed if seed is None else seed,
        }

    def as_it_ran(self) -> Any:
        """The document with a report's parameters and profile as its own, but not its seed."""
        if not isinstance(self.document, dict):
            return self.document
        document = dict(self.document)
        if self.profile:
            document["profile"] = self.profile
        elif self.profile is not None:
            document.pop("profile", None)
        if not self.overrides:
            return document
        declared = named_values(document.get("params") or dict.fromkeys(self.overrides, ""))
        document["params"] = [
            each | {"value": self.overrides[each["name"]]}
            if each["name"] in self.overrides
            else each
            for each in declared
        ]
        if self.profile:  # The profile's values would override the new defaults.
            document["profiles"] = [
                each | {"values": (each.get("values") or {}) | self.overrides}
                if each["name"] == self.profile
                else each
                for each in document.get("profiles", [])
            ]
        return document


class ExperimentSave(Command[SavedExperiment]):
    """Check a document, and keep it under a name by which it can be run."""

    name: Annotated[str, about("letters, digits, - and _")]
    document: Any
    replace: Annotated[bool, about("overwrite another document of this name")] = False


class ExperimentsSaved(Command[list[SavedExperiment]]):
    """The saved experiments, by name."""

    read_only = True


class ExperimentFind(Command[Runnable]):
    """The document of a bundled template, a saved experiment or a stored run, by its name."""

    read_only = True

    name: str
