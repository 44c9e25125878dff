"""Node packages that serve as independent peers and checkers: `npm install` in this folder."""

from pathlib import Path

from bench.peers import Missing

NODE = Path(__file__).parent


def package(name):
    folder = NODE / "node_modules" / name
    if not folder.is_dir():
        raise Missing(f"{name} is not installed: run npm install --prefix tests/node")
    return folder
