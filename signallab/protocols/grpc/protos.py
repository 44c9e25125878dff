"""Message types that a user gives as a `.proto` file or a descriptor set."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from signallab.documents.attachments import MAX_FILE_BYTES, File
from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.text import cut

_COMPILE_S = 60


def require_grpc(*modules: str) -> None:
    """Refuse clearly where the `grpc` extra is not installed."""
    if not all(map(find_spec, modules)):
        raise LabError("grpc.not_installed")


class ProtoFile(File):
    """A .proto file or a descriptor set. Once it is read, its content is a descriptor set."""

    @classmethod
    def read(cls, path: Path) -> dict[str, Any]:
        content = read_bytes(path, MAX_FILE_BYTES)
        return {"base64": _compiled(path) if path.suffix.lower() == ".proto" else content}


def _compiled(path: Path) -> bytes:
    """Compile a .proto file. Its imports are looked for beside it, and in each folder above."""
    require_grpc("grpc_tools")
    source = path.expanduser().absolute()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "descriptors")
        # Relative paths, because protoc would split a folder's name at a colon or an equals sign.
        roots = [f"-I{'../' * depth or '.'}" for depth in range(len(source.parents))]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *roots, "--include_imports"]
        command += [f"--descriptor_set_out={output}", f"./{source.name}"]
        try:
            ended = subprocess.run(
                command,
                cwd=source.parent,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_COMPILE_S,
            )
        except subprocess.TimeoutExpired as error:
            raise LabError("grpc.proto_invalid", path=str(path), detail=str(error)) from None
        if ended.returncode:
            complaint = cut(" ".join(ended.stderr.decode(errors="replace").split()), 500)
            raise LabError("grpc.proto_invalid", path=str(path), detail=complaint)
        return output.read_bytes()
