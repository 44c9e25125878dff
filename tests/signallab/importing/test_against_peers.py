"""Seeded sources, run by curl and newman themselves and through `import`.

The server must receive the same from both, unless the import warned of that case. To try other
seeds, set FIRST_SEED.
"""

import json
import os
import re
import subprocess
from itertools import zip_longest
from pathlib import Path

from bench.peers import program
from tests.node import package
from tests.signallab.importing.comparing import imported_with_secrets, receiver, run_together
from tests.signallab.importing.curl_lines import FILES, OUTSIDE, curl_line
from tests.signallab.importing.postman_items import postman_files

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + 200)


def assert_same(theirs, ours, warned, source_of):
    differing = [seed for seed in SEEDS if seed not in warned and theirs[seed] != ours[seed]]
    for seed in differing:
        print(source_of(seed))
        for one, other in zip_longest(theirs[seed], ours[seed], fillvalue={}):
            for key in one | other:
                if one.get(key) != other.get(key):
                    print(f"  theirs {key}: {one.get(key)!r}\n  ours   {key}: {other.get(key)!r}")
    assert not differing
    same = [seed for seed in SEEDS if theirs[seed] and theirs[seed] == ours[seed]]
    print(f"same {len(same)}, warned {len(warned)}")
    assert len(same) >= 0.75 * len(SEEDS)  # Warning of everything would not do.


def test_curl_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    path = os.pathsep.join(str(Path(program(each)).parent) for each in ("curl", "jq", "cat"))
    with receiver() as server:
        lines = {seed: curl_line(seed, server.host) for seed in SEEDS}
        subprocess.run(
            [program("bash"), "-c", "".join(f"(\n{line}\n)\n" for line in lines.values())],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={"PATH": path, "LANG": "C.UTF-8", "HOME": str(tmp_path), **OUTSIDE},
            check=False,
        )
        theirs, imports = server.take(), list(map(imported_with_secrets, lines.values()))
        for _, secrets in imports:
            secrets |= {name: OUTSIDE[name] for name in secrets if secrets[name] == f"${name}"}
        run_together(imports, tmp_path)
        warned = {seed for seed, (result, _) in zip(SEEDS, imports, strict=True) if result.warnings}
        assert_same(theirs, server.take(), warned, lines.get)


def test_postman_requests(tmp_path):
    newman = package("newman") / "bin" / "newman.js"
    with receiver() as server:
        collection, environment = postman_files(SEEDS, server.host)
        (tmp_path / "collection.json").write_text(json.dumps(collection))
        (tmp_path / "env.json").write_text(json.dumps(environment))
        command = [program("node"), newman, "run", "collection.json", "-e", "env.json", "--silent"]
        subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, check=False)
        theirs = server.take()
        result, secrets = imported_with_secrets(collection, env=str(tmp_path / "env.json"))
        run_together([(result, secrets)], tmp_path)
        warned = {int(re.match("c([0-9]+)", each.params["place"])[1]) for each in result.warnings}
        folders = dict(zip(SEEDS, collection["item"], strict=True))
        assert_same(theirs, server.take(), warned, lambda seed: json.dumps(folders[seed]))
