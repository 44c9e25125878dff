import json
import re
from functools import partial

import pytest

from bench import senders
from bench.cliffs import features
from bench.cliffs.drawing import draw
from bench.cliffs.floors import Floors
from bench.cliffs.site import site
from bench.harness import DEFAULT_SEED
from bench.machine import CHECKOUT
from bench.suites.cliffs import JOURNEYS, Look
from signallab.documents.attaching import attach
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import validate

DRAWN = draw(DEFAULT_SEED, JOURNEYS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("cliffs")
    features.write_files(path, unique_rows=10)
    return path


@pytest.fixture(scope="module")
def servers(folder):
    with site(folder) as started:
        yield started


def section(page, heading):
    text = (CHECKOUT / "docs" / page).read_text()
    return text.split(f"# {heading}\n")[1].split("\n#")[0]


def test_every_drawn_document_is_valid(folder, servers):
    for journey in DRAWN:
        validate(attach(journey.document, Experiment, folder), secret=lambda _: "a secret")


def test_the_seed_alone_decides_what_is_drawn():
    assert draw(DEFAULT_SEED, 10) == DRAWN[:10]
    both = [*DRAWN, *draw(DEFAULT_SEED + 1, JOURNEYS)]
    assert len({json.dumps(each.document["nodes"]) for each in both}) == 2 * JOURNEYS


@pytest.mark.parametrize("seed", [DEFAULT_SEED, 2, 3])
def test_every_feature_is_drawn(seed):
    tables = [
        table
        for name, table in vars(features).items()
        if re.fullmatch("[A-Z][A-Z_]+", name) and isinstance(table, dict)
        if name not in ("PARAMS", "SECRETS")
    ]
    drawn = {name for journey in draw(seed, JOURNEYS) for name in journey.features}
    assert drawn == set().union(*tables) - {""}


def test_the_features_have_every_documented_function_and_request_field():
    documented = section("reference.md", "Expressions") + section("experiments.md", "Templates")
    functions = set(re.findall(r"(\w+)\(", documented))
    fields = set(re.findall(r"`request\.(\w+)", section("reference.md", "`http`")))
    assert {"hmac_sha256", "wave", "json_escape"} < functions and {"form", "stream"} < fields
    written = json.dumps([each.document for each in DRAWN])
    assert {name for name in functions if f"{name}(" not in written} == set()
    assert {name for name in fields if f'"{name}":' not in written} == set()


def test_all_work_has_a_floor_and_a_large_answer_has_a_higher_one(servers):
    floors = Floors(servers.plain)
    works = {work for journey in DRAWN for step in journey.work.values() for work in step}
    assert min(floors.cpu_us(works).values()) > 0
    small, large = (features.Work("inflate", path=f"/gzip/{kb}/json/200/") for kb in (1, 50))
    cpu_us = floors.cpu_us([small, large])
    assert cpu_us[large] > cpu_us[small]


def test_the_net_ratio_leaves_out_the_floor():
    look = Look(ours=100, floor=60, wrk=20)
    assert (look.raw, look.net) == (0.2, 0.5)


def test_a_client_whose_requests_fail_gives_no_figure(servers):
    refused = f"{servers.plain.server.url}/length/1/json/200/?login=Basic"
    with pytest.raises(senders.RequestsFailed):
        servers.plain.cost(partial(senders.wrk, refused), window_s=0.01)
