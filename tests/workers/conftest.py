import pytest

from signallab.commands.jobs import JobsList
from signallab.runtime import accelerator
from tests.engines import Engine


@pytest.fixture(scope="session")
def _python_engine(tmp_path_factory, certificates):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(accelerator.SWITCH, "0")
        engine = Engine(tmp_path_factory.mktemp("python-alone"))
        engine.call(JobsList())  # It starts at its first call, and takes the environment then.
    with engine:
        yield engine


@pytest.fixture(params=["accelerator", "python"])
def either_engine(request):
    """An engine with the accelerator and then one without, each with that word."""
    shared = "_shared_engine" if request.param == "accelerator" else "_python_engine"
    engine = request.getfixturevalue(shared)
    yield engine, request.param
    engine.stop_all()
