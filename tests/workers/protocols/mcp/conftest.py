import pytest

from tests.workers.protocols.mcp.servers import python_server, typescript_server


@pytest.fixture(scope="package")
def python_process():
    with python_server() as server:
        yield server


@pytest.fixture(scope="package")
def typescript_process():
    with typescript_server() as server:
        yield server


@pytest.fixture
def python(python_process):
    return python_process.begin()


@pytest.fixture(params=["python", "typescript"])
def server(request):
    return request.getfixturevalue(f"{request.param}_process").begin()
