"""Independent servers that benchmarks and tests start on loopback, and stop by their own pid."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BODY = "Hello, World!\r\n"

_NGINX = """
daemon off;
worker_processes 1;
worker_rlimit_nofile 20000;
pid {folder}/nginx.pid;
events {{ worker_connections 16384; }}
http {{
    log_format plain escape=none '$remote_addr $request_method $request_uri $status';
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    keepalive_requests 1000000000;
    {http}
    server {{
        listen {host}:{port} backlog=4096 {tls};
        access_log {log};
        location / {{ return 200 "Hello, World!\\r\\n"; }}
        {server}
    }}
}}
"""


class Missing(Exception):
    """An outside program is not installed."""


def program(name: str) -> str:
    """The path of an outside program, also where only root's PATH has it."""
    found = shutil.which(name, path=os.pathsep.join((os.environ.get("PATH", ""), "/usr/sbin")))
    if found is None:
        raise Missing(f"{name} is not installed")
    return found


def on_core(core: int | None) -> list[str]:
    """What to put before a command to pin it to one core."""
    return [] if core is None else [program("taskset"), "-c", str(core)]


@dataclass
class Nginx:
    url: str
    port: int
    process: subprocess.Popen[bytes]
    folder: Path

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait()

    def requests(self) -> list[str]:
        """Stop it, which flushes its log, and give `address method uri status` of each request."""
        self.stop()
        return (self.folder / "access.log").read_text().splitlines()


@contextmanager
def nginx(
    *,
    server: str = "",
    http: str = "",
    host: str = "127.0.0.1",
    certificate: Path | None = None,
    listen: str = "",
    log: bool = False,
    prefix: Sequence[str] = (),
) -> Iterator[Nginx]:
    """One nginx worker that answers BODY at `/`. `server` and `http` add to those blocks.

    `certificate` is a PEM file with the key and the chain, and `listen` adds to that directive, as
    `http2` does. nginx inherits a socket that already listens, so there is no race for the port
    and no wait for it to start.
    """
    command = [*prefix, program("nginx")]
    with (
        tempfile.TemporaryDirectory(prefix="nginx-") as name,
        socket.create_server((host, 0), backlog=4096) as listener,
    ):
        folder, port = Path(name), listener.getsockname()[1]
        folder.chmod(0o755)
        if certificate:
            server += f"ssl_certificate {certificate}; ssl_certificate_key {certificate};"
        config = _NGINX.format(
            folder=folder,
            host=host,
            port=port,
            tls=f"ssl {listen}" if certificate else listen,
            log=f"{folder}/access.log plain buffer=256k" if log else "off",
            server=server,
            http=http,
        )
        (folder / "nginx.conf").write_text(config)
        listener.setblocking(False)
        process = subprocess.Popen(
            [*command, "-p", name, "-e", f"{folder}/error.log", "-c", f"{folder}/nginx.conf"],
            env=os.environ | {"NGINX": f"{listener.fileno()};"},
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        listener.close()
        started = Nginx(f"http{'s' if certificate else ''}://{host}:{port}", port, process, folder)
        try:
            yield started
        finally:
            started.stop()


@contextmanager
def mosquitto(
    *, users: dict[str, str] | None = None, config: str = "", prefix: Sequence[str] = ()
) -> Iterator[int]:
    """A mosquitto broker on 127.0.0.1; gives its port. Without `users`, anyone may connect."""
    command = [*prefix, program("mosquitto")]
    with tempfile.TemporaryDirectory(prefix="mosquitto-") as name, socket.socket() as holder:
        folder = Path(name)
        folder.chmod(0o755)
        # It cannot inherit a socket. Bound but not listening, this one keeps the port for it.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        lines = [f"listener {port} 127.0.0.1", f"allow_anonymous {str(not users).lower()}"]
        lines += ["log_dest stderr", "connection_messages false", "set_tcp_nodelay true", config]
        if users:
            passwords = folder / "passwords"
            passwords.write_text("".join(f"{user}:{word}\n" for user, word in users.items()))
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
            passwords.chmod(0o644)
            lines.append(f"password_file {passwords}")
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        with subprocess.Popen(
            [*command, "-c", folder / "mosquitto.conf"], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert process.stderr
                if not any(line.rstrip().endswith("running") for line in process.stderr):
                    raise RuntimeError("mosquitto did not start")
                yield port
            finally:
                process.kill()  # It can miss a SIGTERM that comes just after its start.
