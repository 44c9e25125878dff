"""A real GraphQL server, which answers 200 even to the one query in four that fails."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import graphql
import pytest

from signallab.experiments.describe import describe
from signallab.load.quick import load_document
from tests.engines import last_step
from tests.workers.load.targets import flat_out, http_server
from tests.workers.load.test_overload import answer

SCHEMA = graphql.build_schema("type User { name: String! } type Query { user(id: ID!): User }")
QUERY = {"query": "{ user(id: 1) { name } }"}


@contextmanager
def graphql_server():
    counts = SimpleNamespace(queries=0, failed=0)

    def user(_, id):
        counts.queries += 1
        if counts.queries % 4 == 0:
            counts.failed += 1
            raise LookupError("the database is away")
        return {"name": f"user {id}"}

    async def execute(_, request, writer):
        asked = json.loads(request.partition(b"\r\n\r\n")[2])
        variables = asked.get("variables")
        result = graphql.graphql_sync(SCHEMA, asked["query"], {"user": user}, None, variables)
        writer.write(answer(200, json.dumps(result.formatted).encode()))

    with http_server(execute) as server:
        yield server.url, counts


def assert_counts_agree(run, counts, code):
    load = last_step(run, "load").load
    assert (load.sent, load.failed) == (counts.queries, counts.failed) == (40, 10)
    (failure,) = load.failures
    assert (failure.status, failure.count) == (code, 10)
    assert "the database is away" in failure.samples[0].body


@pytest.mark.parametrize(
    ("option", "code"),
    [
        ({"expect_json": "$.errors absent"}, "assert.json"),
        ({"expect_json": ["$.data.user.name == user 1"]}, "extract.path_missing"),
        ({"expect_body_without": '"errors"'}, "assert.body_has"),
    ],
)
def test_one_option_makes_a_load_of_a_url_count_the_errors(engine, option, code):
    with graphql_server() as (url, counts):
        written = load_document(url, method="POST", body=QUERY, count=40, seconds=20, **option)
        assert_counts_agree(engine.run(*written["nodes"]), counts, code)


def test_the_recipe_counts_them_in_a_journey(engine):
    with graphql_server() as (url, counts):
        query, *checks = describe("recipes.graphql")["recipes"]["graphql"]["nodes"]
        query["request"]["url"] = url
        journey = {"id": "load", "type": "journey", "steps": [query, *checks]}
        run = engine.run(journey | {"load": flat_out(20_000, count=40)})
    assert_counts_agree(run, counts, "assert.json")
