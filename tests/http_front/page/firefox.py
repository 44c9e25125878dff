"""Debian's Firefox, driven by WebDriver BiDi. Playwright needs commands that it lacks."""

import itertools
import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from bench.peers import program
from tests.engines import PATIENCE_S, eventually

TAB, ENTER, END, BACKSPACE = "\ue004", "\ue007", "\ue010", "\ue003"

#: It looks up no name and reports nothing, and it starts as few processes as it can.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "intl.accept_languages": "de-DE, de",
}


class Firefox:
    """One tab, with German as its language."""

    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()
        self._call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._tab = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def back(self):
        self._call("browsingContext.traverseHistory", context=self._tab, delta=-1)

    def type(self, keys):
        """Press these keys, wherever the focus is."""
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": presses}
        self._call("input.performActions", context=self._tab, actions=[keyboard])

    def evaluate(self, expression):
        """The expression's value, or None if it fails, as it does while a page loads."""
        script = {"expression": f"JSON.stringify({expression} ?? null)", "awaitPromise": False}
        try:
            done = self._call("script.evaluate", target={"context": self._tab}, **script)
        except RuntimeError:
            return None
        return json.loads(done["result"]["value"]) if done["type"] == "success" else None

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv(PATIENCE_S * 3))  # It has subscribed to no events.
        if answer["type"] != "success":
            raise RuntimeError(answer)
        return answer["result"]


@contextmanager
def firefox(folder):
    """Give a Firefox that keeps its profile and its log in `folder`."""
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (folder / "user.js").write_text("\n".join(lines))
    flags = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen([program("firefox-esr"), *flags], stdout=output, stderr=output)
    try:
        url = eventually(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()))[1]
        with connect(f"{url}/session", proxy=None, open_timeout=PATIENCE_S) as socket:
            yield Firefox(socket)
    finally:
        process.terminate()
        process.wait(PATIENCE_S)
