"""`run_experiment` with `trace`."""

from tests.engines import document
from tests.workers.protocols.calls import http
from tests.workers.protocols.servers import http_server

TOKEN = "Vb83kQ1xPz77LmN0"


def test_a_model_sees_each_request_and_answer_masked(lab):
    with http_server(lambda _: (418, {}, "no coffee")) as server:
        node = http(f"{server.url}/pot", auth={"scheme": "bearer", "token": TOKEN})
        result = lab.call("run_experiment", document=document(node), trace=True)
    (traced,) = result["trace"]
    assert (traced["status"], traced["answer"]["body"]) == ("418", "no coffee")
    assert f"> GET {server.url}/pot\n" in result.text
    assert "> Authorization: Bearer ••••\n" in result.text
    assert TOKEN not in result.text + str(traced)
