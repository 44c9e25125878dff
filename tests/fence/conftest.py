import psutil
import pytest

from tests.fence.addresses import PUBLIC


@pytest.fixture(scope="module", autouse=True)
def _only_in_the_namespace(request):
    if request.path.name.startswith("inside_"):
        up = [name for name, each in psutil.net_if_stats().items() if each.isup]
        own = {each.address for each in psutil.net_if_addrs()["lo"]}
        assert up == ["lo"] and PUBLIC in own, "run test_in_a_namespace.py instead"
