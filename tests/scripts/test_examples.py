"""The examples that have code, against the real servers that they are written for."""

import asyncio
from pathlib import Path

import asyncpg
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from redis import Redis

from tests import databases
from tests.engines import eventually, fixed_port
from tests.workers.protocols.servers import http_server

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_shop(lab, secrets):
    (secrets / "PASSWORD").write_text("open-sesame")
    with lab.start_emulator(EXAMPLES / "shop-api.yaml", bind="127.0.0.1:0") as api:
        given = {"data": EXAMPLES / "accounts.csv", "params": {"base": api.url}}
        result = lab.load(EXAMPLES / "shop_journey.py", users=4, count=8, **given)
    assert result.loads["load"].statuses == {"200": 12, "201": 8}


def test_postgresql_commits_as_many_statements_as_we_count(lab):
    async def committed(dsn):
        connection = await asyncpg.connect(dsn)
        query = "SELECT xact_commit FROM pg_stat_database WHERE datname = 'postgres'"
        try:
            return await connection.fetchval(query)
        finally:
            await connection.close()

    with databases.postgres() as dsn:
        result = lab.load(EXAMPLES / "postgres_orders.py", users=4, count=200, params={"dsn": dsn})
        assert result.passed, result.error
        assert 400 <= eventually(lambda: (n := asyncio.run(committed(dsn))) >= 400 and n) < 450
    steps = {each.step: (each.sent, each.failed) for each in result.loads["load"].steps}
    assert steps == {"connect": (4, 0), "insert": (200, 0), "select": (200, 0)}


def test_redis_fails_during_the_outage_and_recovers(lab):
    with databases.redis() as address, Redis.from_url(f"redis://{address}") as server:
        params = {"redis": address, "relay": f"127.0.0.1:{fixed_port()}"}
        result = lab.run(EXAMPLES / "redis-outage.yaml", params=params)
        counted = int(server.get("signallab:visits"))
    load = result.loads["counter"]
    assert load.failed and load.ok <= counted <= load.sent, result.error
    assert load.metrics["visits"].max == counted
    mended_s = (result.impairments[0].phases[-1].from_ms) / 1000
    assert all(each.last_s < mended_s + 0.6 for each in load.failures)
    last = [each for each in load.seconds if each.sent][-1]  # Late answers may add a second.
    assert load.seconds[3].sent and not last.failed


def test_botocore_arrives_at_the_same_signatures(lab, secrets):
    (secrets / "AWS_ACCESS_KEY_ID").write_text("AKIDEXAMPLE")
    (secrets / "AWS_SECRET_ACCESS_KEY").write_text("example/secret+key")
    signer = S3SigV4Auth(Credentials("AKIDEXAMPLE", "example/secret+key"), "s3", "us-east-1")

    def check(got):
        said = dict(each.split("=") for each in got.headers["Authorization"].split(", ")[1:])
        headers = {name: got.headers[name] for name in said["SignedHeaders"].split(";")}
        request = AWSRequest(got.command, server.url + got.path, headers, got.body.encode())
        request.context["timestamp"] = got.headers["X-Amz-Date"]
        text = signer.string_to_sign(request, signer.canonical_request(request))
        is_whole = signer.payload(request) == got.headers["X-Amz-Content-SHA256"]
        return (
            200 if is_whole and signer.signature(text, request) == said["Signature"] else 403,
            {},
            "",
        )

    with http_server(check) as server:
        params = {"bucket": f"{server.url}/test"}
        result = lab.run(EXAMPLES / "signed-upload.yaml", params=params)
        assert result.loads["uploads"].statuses == {"200": 20}
        wrong = lab.run(EXAMPLES / "signed-upload.yaml", params=params | {"region": "a"}, once=True)
    assert wrong.error.params["status"] == 403
