"""A new protocol's driver is found by the name of its module, as docs/contributing.md says."""

import sys
from types import SimpleNamespace

import pytest

from workers.load import drivers


@pytest.mark.parametrize("kind", ["redis", "redis_inline", "modbus_tcp"])
def test_the_module_named_for_the_whole_type_serves_the_node(monkeypatch, tmp_path, kind):
    (tmp_path / f"{kind}.py").write_text("def DRIVER(node, setting): return __name__")
    monkeypatch.setattr(drivers, "__path__", [*drivers.__path__, str(tmp_path)])
    name = f"{drivers.__name__}.{kind}"
    try:
        assert drivers.driver_for(SimpleNamespace(type=kind), None) == name
    finally:
        sys.modules.pop(name, None)
        vars(drivers).pop(kind, None)
