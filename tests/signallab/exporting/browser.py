"""A page as headless Chromium shows it, with no network."""

import os
import subprocess
import tempfile

from bench.peers import program

#: These keep Chromium from contacting anything by itself.
QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)
FLAGS = ("--headless", *QUIET, "--host-resolver-rules=MAP * ~NOTFOUND", "--hide-scrollbars")


def open_page(page, screenshot, size=(1100, 1500)):
    """Save a screenshot, and give the document as the browser holds it once loaded."""
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [f"--user-data-dir={profile}", "--window-size={},{}".format(*size), "--dump-dom"]
        command = [program("chromium"), *FLAGS, *as_root, *options, f"--screenshot={screenshot}"]
        done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout
