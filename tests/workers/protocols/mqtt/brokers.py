"""mosquitto behind TLS and WebSocket."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench.peers import mosquitto
from tests.engines import fixed_port


@contextmanager
def mosquitto_at(scheme, certificates):
    """The URL of a listener for that scheme, and the port of a plain one."""
    port = fixed_port()
    with tempfile.TemporaryDirectory() as folder:
        # As root, mosquitto changes to a user who cannot enter pytest's folders.
        Path(folder).chmod(0o755)
        pem = shutil.copyfile(certificates.server, f"{folder}/server.pem")
        Path(pem).chmod(0o644)
        lines = [f"listener {port} 127.0.0.1", "socket_domain ipv4"]
        if scheme in ("ws", "wss"):
            lines.append("protocol websockets")
        if scheme in ("mqtts", "wss"):
            lines += [f"certfile {pem}", f"keyfile {pem}"]
        with mosquitto(config="\n".join(lines)) as plain:
            yield f"{scheme}://127.0.0.1:{port}" + ("/mqtt" if "ws" in scheme else ""), plain
