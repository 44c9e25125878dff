import pytest

from signallab.documents.fields import rendered
from signallab.documents.rendering import renderer, varying_texts
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.templating import Scope
from tests.engines import document

HEADERS = {"X-A": "{{p}}", "X-{{p}}": "{{uuid}}"}
REQUEST = {"url": "http://a/{{uuid}}", "headers": HEADERS, "body": {"n": "{{counter}}"}}
HTTP = {"type": "http", "request": REQUEST}
TCP = {"type": "tcp", "host": "{{p}}", "port": "{{counter * 30000}}"}


def read(node):
    return validate(document(node, params={"p": "one"})).experiment.nodes[1]


def is_generated(use):
    return use.kind == "generated"


@pytest.mark.parametrize("written", [HTTP, TCP])
def test_a_renderer_gives_what_rendering_afresh_would(written):
    node, scope = read(written), Scope({"p": "one"})
    render = renderer(node, scope, is_generated)
    for counter in (1, 2):
        scope.begin(counter)
        quick = render(scope)
        scope.begin(counter)
        assert quick == rendered(node, scope) != node


def test_what_varies_is_named_and_checked_each_time():
    node, scope = read(TCP), Scope({"p": "one"})
    assert [text.path for text in varying_texts(node, is_generated)] == [("port",)]
    scope.begin(3)
    with pytest.raises(LabError) as caught:
        renderer(node, scope, is_generated)(scope)
    assert (caught.value.code, str(caught.value.problem.field)) == ("node.range", "port")
