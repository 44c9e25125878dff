"""The same mappings and request give WireMock's answer, or the import warns of that mapping."""

import json
import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

import pytest

from bench.peers import Missing
from signallab.importing import ImportOptions
from signallab.importing.formats import import_file
from tests.engines import PATIENCE_S, eventually
from tests.node import package
from tests.signallab.importing.wiremock_cases import Ask, Case

#: WIREMOCK_SEED=1000 tries other cases.
FIRST_SEED = int(os.environ.get("WIREMOCK_SEED", "0"))
#: These describe the connection or the server, and not the mapping's answer.
UNCOMPARED = re.compile("date|connection|content-length|transfer-encoding|matched-stub-.*")
#: Without it, WireMock takes long to explain each miss.
LAST_RESORT = {"priority": 99, "request": {}, "response": {"status": 404}}


@pytest.fixture
def wiremock(tmp_path):
    """The port of a WireMock that serves `tmp_path`."""
    (jar,) = (package("wiremock") / "build").glob("*.jar")
    if not shutil.which("java"):
        raise Missing("java is not installed: apt-get install default-jre-headless")
    for folder in ("mappings", "__files"):
        (tmp_path / folder).mkdir()
    (tmp_path / "__files/page.html").write_text("<p>{{é}}</p>\n")
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", jar]
    options = ["--port=0", "--bind-address=127.0.0.1", "--no-request-journal"]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen([*java, *options], cwd=tmp_path, stdout=log, stderr=log) as server,
    ):
        try:
            started = re.compile(r"^port:\s*([0-9]+)\n", re.MULTILINE)
            yield int(eventually(lambda: started.search((tmp_path / "log").read_text()))[1])
        finally:
            server.kill()


def answer(connection, ask):
    connection.putrequest(ask.method, ask.target, skip_accept_encoding=True)
    for name, value in [*ask.headers, ("Content-Length", len(ask.body))]:
        connection.putheader(name, value)
    connection.endheaders(ask.body)
    got = connection.getresponse()
    headers = [(name.lower(), value) for name, value in got.getheaders()]
    kept = [pair for pair in headers if not UNCOMPARED.fullmatch(pair[0])]
    return got.status, sorted(kept, key=lambda pair: pair[0]), got.read()


def test_200_seeded_cases(wiremock, lab, tmp_path):
    counts, differences = Counter(), []
    with (
        lab.start_emulator({"protocol": "http", "bind": "127.0.0.1:0"}) as mock,
        closing(HTTPConnection("127.0.0.1", wiremock, timeout=PATIENCE_S)) as theirs,
        closing(HTTPConnection(mock.url.removeprefix("http://"), timeout=PATIENCE_S)) as ours,
    ):
        for seed in range(FIRST_SEED, FIRST_SEED + 200):
            case = Case(seed)
            written = json.dumps({"mappings": [*case.mappings, LAST_RESORT]})
            (tmp_path / "mappings/case.json").write_text(f"// Case {seed}\n{written}")
            for what in ("mappings", "scenarios"):
                reset = answer(theirs, Ask("POST", f"/__admin/{what}/reset", [], b""))
                assert reset[0] == 200, (seed, reset)
            result = import_file(tmp_path, ImportOptions())
            mock.update(result.document | {"bind": "127.0.0.1:0"})
            mock.reset_state()
            places = (re.search(r"\[(\d)\]", each.params["place"]) for each in result.warnings)
            warned = {place[1] for place in places if place}
            for ask in case.asks:
                theirs.close()  # Its server would spell a header as the last request on it did.
                expected, found = answer(theirs, ask), answer(ours, ask)
                answering = {dict(each[1]).get("x-mapping") for each in (expected, found)}
                if found == expected:
                    counts["unmatched" if answering == {None} else "same"] += 1
                elif b"java.lang.NullPointerException" in expected[2]:
                    counts["crashed"] += 1  # As WireMock does where `$..name` finds a null.
                elif answering & warned:
                    counts["warned"] += 1
                else:
                    mappings = [case.mappings[int(at)] for at in answering - {None}]
                    differences.append(f"{seed}: {mappings}\n{ask}\n{expected}\n{found}"[:1500])
    print(counts)
    assert not differences, "\n\n".join(differences)
    # Else missing everything, or warning of everything, would pass.
    assert counts["same"] > 600
    assert counts["unmatched"] > 300
    assert counts["warned"] + counts["crashed"] < 100
