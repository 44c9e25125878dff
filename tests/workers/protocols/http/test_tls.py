import json
from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from bench.peers import nginx
from signallab.documents.attachments import File
from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.protocols.ws.commands import WsConfig, WsExchange
from tests.cli_front.terminal import signallab
from tests.engines import Engine, document
from tests.workers.load.targets import flat_out, outcome
from tests.workers.protocols.calls import http, refusal, request
from tests.workers.protocols.servers import http_server, ws_server
from workers.network.tls import tls_context


@pytest.fixture(scope="module")
def staging(tmp_path_factory):
    """nginx as staging.test, with a private authority that its clients must come from too."""
    folder, authority = tmp_path_factory.mktemp("staging"), trustme.CA()
    client = authority.issue_cert("client.test", common_name="tester")
    pems = {
        "ca": authority.cert_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "server": authority.issue_cert("staging.test").private_key_and_cert_chain_pem,
    }
    for name, pem in pems.items():
        pem.write_to_path(folder / name)
    config = f"""ssl_client_certificate {folder}/ca; ssl_verify_client on;
        location /who {{
            return 200 "$ssl_server_name $host $server_protocol $ssl_client_verify";
        }}"""
    with nginx(certificate=folder / "server", listen="http2", server=config) as server:
        texts = {name: pems[name].bytes().decode() for name in ("ca", "cert", "key")}
        url = f"https://staging.test:{server.port}/who"
        yield SimpleNamespace(folder=folder, port=server.port, url=url, tls=texts, server=server)


@pytest.mark.parametrize(("version", "spoken"), [("1.1", "1.1"), ("2", "2.0"), ("auto", "2.0")])
def test_mutual_tls_under_another_name(engine, staging, version, spoken):
    sent = request(staging.url, connect_to="127.0.0.1", tls=staging.tls, version=version)
    assert engine.call(sent).body == f"staging.test staging.test HTTP/{spoken} SUCCESS"


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_mutual_tls_under_load(engine, staging, version):
    node = http(staging.url, connect_to="127.0.0.1", tls=staging.tls, version=version)
    load = flat_out(30_000, count=50, concurrency=4, expect={"contains": "SUCCESS"})
    assert outcome(engine, node | {"id": "load", "load": load}).load.ok == 50


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_nginx_counts_the_mutual_tls_requests_of_a_journey_as_we_do(engine, staging, version):
    config = f"ssl_client_certificate {staging.folder}/ca; ssl_verify_client on;"
    certificate = staging.folder / "server"
    with nginx(certificate=certificate, listen="http2", server=config, log=True) as server:
        url = f"https://staging.test:{server.port}/"
        step = http(url, connect_to="127.0.0.1", tls=staging.tls, version=version)
        profile = {"shape": "users", "users": 4, "duration_ms": 30_000}
        load = {"profile": profile, "count": 50, "processes": 2}
        result = outcome(engine, {"id": "load", "type": "journey", "steps": [step], "load": load})
        logged = [line.split()[-1] for line in server.requests()]
    assert (result.load.statuses, logged) == ({"200": 50}, ["200"] * 50)


def test_each_option_is_needed(engine, staging):
    def send(**tls):
        return engine.call(request(f"{staging.server.url}/who", tls=tls))

    assert send(**staging.tls).cause == "tls"
    assert send(server_name="staging.test").cause == "tls"
    assert send(verify=False).status == 400
    named = send(**staging.tls, server_name="staging.test")
    assert named.body == "staging.test 127.0.0.1 HTTP/1.1 SUCCESS"


def test_a_key_may_be_a_secret_in_a_step_and_in_a_single_send(engine, staging):
    engine.set_secret("CLIENT_KEY", staging.tls["key"])
    more = {"connect_to": "127.0.0.1", "tls": staging.tls | {"key": "{{secret.CLIENT_KEY}}"}}
    assert engine.run(http(staging.url, **more), {"type": "assert_status", "status": 200}).passed
    assert engine.call(request(staging.url, **more)).status == 200


def test_the_flags_and_a_documents_files(staging):
    ca, cert, key = (str(staging.folder / name) for name in ("ca", "cert", "key"))
    flags = ("--cacert", ca, "--cert", cert, "--key", key, "--http2")
    resolve = f"--resolve=staging.test:{staging.port}:127.0.0.1"
    ended = signallab("send", "http", "GET", staging.url, resolve, *flags)
    assert ended.out == "staging.test staging.test HTTP/2.0 SUCCESS"
    tls = {"ca_file": "ca", "cert_file": "cert", "key_file": "key"}
    nodes = [
        http(staging.url, connect_to="127.0.0.1", tls=tls),
        {"type": "assert_status", "status": 200},
    ]
    (staging.folder / "check.json").write_text(json.dumps(document(*nodes)))
    data = staging.folder / "data"
    assert signallab("run", str(staging.folder / "check.json"), f"--data-dir={data}").code == 0
    (report,) = (data / "runs").glob("run-*.json")
    assert '"key_file":"key"' in report.read_text().replace(" ", "")


def test_a_websocket_has_the_same_options(engine, staging):
    with ws_server(certificate=staging.folder / "server") as server:
        url = server.url.replace("127.0.0.1", "staging.test")
        config = WsConfig(url, tls=Tls(ca=staging.tls["ca"]), connect_to="127.0.0.1")
        assert engine.call(WsExchange(config)).closed.code == 1000
        assert refusal(engine, WsExchange(WsConfig(server.url))).code == "transport.tls"


def test_connect_to_stays_inside_the_fence(tmp_path):
    with (
        http_server(host="127.0.0.2") as outside,
        Engine(tmp_path, allow_targets=["127.0.0.1"]) as fenced,
    ):
        sent = request(f"http://127.0.0.1:{outside.port}", connect_to=outside.target)
        assert refusal(fenced, sent).code == "target.not_allowed"
    assert not outside.seen


def test_http2_is_refused_clearly_where_the_server_lacks_it(engine, certificates):
    with nginx(certificate=certificates.server) as secure, nginx() as plain:
        for server in (secure, plain):
            assert engine.call(request(server.url, version="2")).problem.code == "http.not_http2"
            assert engine.call(request(server.url, version="auto")).version == "1.1"
        said = engine.call(request(plain.url, version="2")).problem.detail
    assert said.startswith("HTTP/1.1 400 Bad Request\\r\\n")


def test_a_bundle_may_have_a_byte_order_mark_comments_and_windows_line_ends(staging):
    text = "\ufeff# Főtanúsítvány\n" + staging.tls["ca"]
    file = File(name="ca", base64=text.replace("\n", "\r\n").encode())
    assert len(tls_context(Tls(ca_file=file)).get_ca_certs()) == 1


def test_what_is_wrong_with_a_key_or_a_certificate_is_named(staging):
    cert, key = staging.tls["cert"], staging.tls["key"]
    locked = serialization.load_pem_private_key(key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"word"),
    )
    for tls, code in [
        (Tls(ca="certs/ca.pem"), "tls.no_certificate"),
        (Tls(ca_file=File(name="empty", base64=b"")), "tls.no_certificate"),
        (Tls(cert=cert), "tls.no_key"),
        (Tls(cert=cert, key=locked.decode()), "tls.key_encrypted"),
        (Tls(cert=staging.tls["ca"], key=key), "tls.key_mismatch"),
    ]:
        with pytest.raises(LabError) as raised:
            tls_context(tls)
        assert raised.value.code == code
