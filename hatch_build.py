"""Compiles the hot modules while signallab is installed. If that fails, the install goes on.

`python hatch_build.py [FLAG...]` compiles those of a checkout that have changed.
"""

import gc
import os
import runpy
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
# signallab cannot be imported before it is installed.
LOADER = runpy.run_path(str(ROOT / "signallab/runtime/accelerator.py"))

_DIRECTIVES = {
    "language_level": 3,
    # The types are in each module's .pxd. Its annotations are for mypy.
    "annotation_typing": False,
    # A None where an object is expected raises, as in Python, rather than crashing.
    "nonecheck": True,
    "binding": False,
    "auto_pickle": False,
    "emit_code_comments": False,
}


def compile_hot_modules(folder: Path, scratch: Path, flags: Sequence[str] = ()) -> None:
    """Build them into `folder`. What `scratch` holds from an earlier build is used again."""
    from Cython.Build import cythonize

    typed = sorted(
        pxd for package in ("signallab", "workers") for pxd in (ROOT / package).rglob("*.pxd")
    )
    # Only the system calls have a .pyx, which takes the place of their .py. A .pxd of inline
    # functions goes into the modules that use it.
    inlined = [pxd for pxd in typed if "cdef inline" in pxd.read_text()]
    sources = [
        pxd.with_suffix(".pyx" if pxd.with_suffix(".pyx").exists() else ".py")
        for pxd in typed
        if pxd not in inlined
    ]
    # Cython does not notice that a module depends on those.
    changed_at = max(pxd.stat().st_mtime for pxd in inlined)
    for code in scratch.rglob("*.c"):
        if code.stat().st_mtime < changed_at:
            code.unlink()
    names = [each.relative_to(ROOT).as_posix() for each in (*sources, *typed)]
    checksums = "\n".join(map(LOADER["checksum_line"], names))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / LOADER["CHECKSUMS"]).unlink(missing_ok=True)
    os.chdir(ROOT)
    gc.set_threshold(
        100_000
    )  # Cython makes so many objects that collecting is a fifth of its time.

    def link(module: Any) -> None:
        code, built = Path(module.sources[0]), folder / f"{module.name}{EXTENSION_SUFFIXES[0]}"
        if not built.exists() or built.stat().st_mtime < code.stat().st_mtime:
            built.unlink(missing_ok=True)  # A running process may have the old file mapped.
            subprocess.run([*_compiler(), *flags, str(code), "-o", str(built)], check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        # Each module goes to the C compiler while Cython works on the next.
        linking = [
            pool.submit(link, module)
            for source in names[: len(sources)]
            for module in cythonize(
                source, build_dir=str(scratch), compiler_directives=_DIRECTIVES, quiet=True
            )
        ]
        for each in linking:
            each.result()
    (folder / LOADER["CHECKSUMS"]).write_text(checksums)


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    options = [
        "-O1",  # -O2 takes nearly twice as long, and saves only 4 % of a request's instructions.
        "-shared",
        "-fPIC",
        "-fwrapv",
        "-fno-strict-aliasing",
        "-fno-plt",
        "-DNDEBUG",
        "-w",
    ]
    return [*command, *options, f"-I{sysconfig.get_path('include')}"]


class AcceleratorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if sys.platform != "linux":  # The system calls are Linux's.
            return
        scratch = Path(self._scratch.name)
        # An editable install imports from the checkout, so that is where its files must be.
        folder = LOADER["FOLDER"] if version == "editable" else scratch / "built"
        try:
            subprocess.run([*_compiler(), "-xc", os.devnull, "-o", scratch / "trial"], check=True)
            compile_hot_modules(folder, ROOT / "build" if version == "editable" else scratch)
        except Exception as error:
            self.app.display_warning(f"signallab will run uncompiled, which is slower: {error}")
            return
        if version != "editable":
            build_data["force_include"][str(folder)] = str(LOADER["FOLDER"].relative_to(ROOT))
            build_data |= {"infer_tag": True, "pure_python": False}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__" and sys.platform == "linux":
    compile_hot_modules(LOADER["FOLDER"], ROOT / "build", sys.argv[1:])
