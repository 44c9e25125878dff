"""What an import hands over must validate, once its secrets are set."""

from signallab.documents.attaching import attach
from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import check_emulator, validate
from signallab.importing.loose import Json


def check_journey(document: Json) -> None:
    validate(attach(document, Experiment), secret=lambda secret: secret)


def check_routes(document: Json) -> None:
    check_emulator(read(document, Emulator)[0], {})
