"""Compiles the accelerator while signallab is installed. If that fails, the install goes on."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE = "workers.load.drivers.http._accelerator"
SOURCE = Path(__file__).parent / f"{MODULE.replace('.', '/')}.pyx"


def compile_accelerator(folder: Path, flags: Sequence[str] = ()) -> Path:
    """Build it under `folder`, in its package's place there. Gives the file."""
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    with tempfile.TemporaryDirectory() as scratch:
        extension = Extension(
            MODULE, [str(SOURCE)], extra_compile_args=list(flags), extra_link_args=list(flags)
        )
        modules = cythonize([extension], build_dir=scratch, quiet=True)
        command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
        command.build_lib, command.build_temp, command.force = str(folder), scratch, True
        command.ensure_finalized()
        command.run()
        return Path(command.get_ext_fullpath(MODULE))


class AcceleratorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if sys.platform != "linux":  # It waits with epoll.
            return
        # An editable install imports from the checkout, so that is where its file must be.
        folder = Path(self.root if version == "editable" else self._scratch.name)
        try:
            built = compile_accelerator(folder)
        except Exception as error:
            self.app.display_warning(f"Loads will run without the accelerator: {error}")
            return
        if version != "editable":
            build_data["force_include"][str(built)] = str(built.relative_to(folder))
            build_data |= {"infer_tag": True, "pure_python": False}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
