import pytest

from signallab.experiments.validation import validate
from signallab.load.feeding import Feeder
from signallab.templating import Scope
from tests.engines import document

READ = [{"type": "log", "message": "{{row}}"}]


def feeder(order, count, shard=0, shards=1, **more):
    data = {"row": {"rows": list(range(count)), "order": order}}
    node = {"type": "journey", "data": data, "steps": READ, **more}
    return Feeder(validate(document(node)).experiment.nodes[1], shard, shards)


def rows_of(fed, user, passes, seed=0):
    scope, rows = Scope({}, seed=seed, user=user), []
    assert fed.start_user(scope)
    for number in range(1, passes + 1):
        scope.begin_pass(number)
        if not fed.start_pass(scope):
            break
        rows.append(scope.variables["row"])
    return rows


def test_cycle_goes_round_and_per_user_stays():
    cycling, own = feeder("cycle", 3), feeder("per_user", 3)
    assert [rows_of(cycling, user, 2) for user in (1, 2)] == [[0, 1], [2, 0]]
    assert [rows_of(own, user, 2) for user in (2, 4)] == [[1, 1], [0, 0]]


@pytest.mark.parametrize("shards", [1, 2, 3, 12])
def test_unique_gives_each_row_once_across_shards(shards):
    feeders = [feeder("unique", 10, shard, shards) for shard in range(shards)]
    assert sorted(row for each in feeders for row in rows_of(each, 1, 99)) == list(range(10))
    assert {each.exhausted for each in feeders} == {"row"}


def test_the_row_that_setup_reads_also_serves_the_first_pass():
    fed, scope = feeder("unique", 4, setup=READ), Scope({}, user=1)
    assert fed.start_user(scope)
    assert scope.variables == {"row": 0}
    assert rows_of(fed, 2, 9) == [1, 2, 3]
    assert not fed.start_user(scope)


def test_random_rows_depend_on_seed_and_user_but_not_on_the_shard():
    rows = rows_of(feeder("random", 4), 7, 400)
    assert all(70 < rows.count(row) < 130 for row in range(4))
    assert rows == rows_of(feeder("random", 4, 2, 3), 7, 400)
    assert rows != rows_of(feeder("random", 4), 8, 400)
    assert rows != rows_of(feeder("random", 4), 7, 400, seed=1)
