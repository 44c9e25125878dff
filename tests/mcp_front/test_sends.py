"""The sending tools read the files that they name, also when a lab host does the sending."""

from bench.grpc_peer import grpc_peer
from tests.workers.protocols.servers import http_server


def test_send_http_sends_json_forms_and_files(lab, tmp_path):
    (tmp_path / "note.txt").write_text("from a file")
    file = str(tmp_path / "note.txt")
    with http_server(
        lambda seen: (200, {}, f"{seen.headers['Content-Type']}\n{seen.body}")
    ) as server:

        def echoed(**arguments):
            return lab.call("send_http", method="POST", url=server.target, **arguments)

        assert echoed(body={"a": 1})["body"] == 'application/json\n{"a":1}'
        assert echoed(form={"a": "b c"}, body="")["body"].endswith("urlencoded\na=b+c")
        assert echoed(body_file=file, tls={})["body"] == "None\nfrom a file"
        assert "\r\n\r\nfrom a file\r\n" in echoed(multipart={"f": {"file": file}})["body"]
        assert echoed(body="a\nb", stream="lines")["stream"]["events"] == 3


def test_send_grpc_gives_the_answer_as_json(embedded, remote):
    with grpc_peer() as peer:
        call = {"method": "shop.Shop/Get", "message": {"item_name": "tea"}}
        reflected = embedded.call("send_grpc", target=peer.target, **call)
        typed = remote.call(
            "send_grpc", target=peer.bare_target, proto_file=str(peer.shop_proto), **call
        )
    assert reflected["json"] == typed["json"]
    assert (typed["status"], typed["json"]["itemName"]) == ("OK", "tea")


def test_send_grpc_connects_elsewhere_and_may_expect_a_status(embedded):
    with grpc_peer() as peer:
        port = peer.target.rpartition(":")[2]
        call = {"target": f"shop.invalid:{port}", "connect_to": "127.0.0.1"}
        call["method"] = "shop.Shop/Get"
        assert embedded.call("send_grpc", **call, expect_status=["OK"])["status"] == "OK"
        failed = embedded.fail("send_grpc", **call, expect_status="NOT_FOUND")
    assert (failed["error"]["code"], failed["exit_code"]) == ("cli.status", 1)
