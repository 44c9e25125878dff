"""A browser's recording of a real Django admin behind nginx with TLS, replayed for fifty users."""

import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright

from bench.peers import nginx, program
from tests.signallab.exporting.browser import QUIET
from tests.signallab.importing.conftest import requests_of

pytestmark = pytest.mark.xdist_group("browser")

USERS = 50
PASSWORD = "correct horse & battery"

#: Django's settings are global, so it gets a process of its own. It answers one request at a
#: time, which spares SQLite from writers that wait for each other.
SITE = """
import socket, sys
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application

database, password, listener = sys.argv[1:]
apps = ("admin", "auth", "contenttypes", "sessions", "messages")
settings.configure(
    SECRET_KEY="only for this test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="__main__",
    STATIC_URL="/static/",
    INSTALLED_APPS=[f"django.contrib.{app}" for app in apps],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[{
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": [
            "django.template.context_processors.request",
            "django.contrib.auth.context_processors.auth",
            "django.contrib.messages.context_processors.messages",
        ]},
    }],
    DATABASES={"default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": database,
        "CONN_MAX_AGE": None,
        "OPTIONS": {"init_command": "PRAGMA synchronous=OFF"},
    }},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    SECURE_PROXY_SSL_HEADER=("HTTP_X_FORWARDED_PROTO", "https"),
    SESSION_COOKIE_SECURE=True,
    CSRF_COOKIE_SECURE=True,
)
application = get_wsgi_application()

from django.contrib import admin
from django.contrib.auth.models import User
from django.urls import path

urlpatterns = [path("admin/", admin.site.urls)]
call_command("migrate", verbosity=0)
User.objects.create_superuser("root", password=password)
User.objects.create_user("ada", first_name="Ada", last_name="Lovelace")

class Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass

server = WSGIServer(("127.0.0.1", 0), Quiet, bind_and_activate=False)
server.socket = socket.socket(fileno=int(listener))
server.server_name, server.server_port = server.socket.getsockname()
server.setup_environ()
server.set_app(application)
server.serve_forever()
"""


@contextmanager
def django_admin(database, certificate):
    """Gives the nginx in front of it, which keeps a log."""
    static = Path(find_spec("django").origin).parent / "contrib/admin/static"
    with socket.create_server(("127.0.0.1", 0), backlog=4 * USERS) as listener:
        locations = f"""
            location /static/ {{ alias {static}/; types {{ text/css css; text/javascript js; }} }}
            location /admin/ {{
                proxy_pass http://127.0.0.1:{listener.getsockname()[1]};
                proxy_set_header Host $http_host;
                proxy_set_header X-Forwarded-Proto https;
            }}
        """
        command = [sys.executable, "-c", SITE, database, PASSWORD, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as django:
            listener.close()
            try:
                with nginx(server=locations, certificate=certificate, log=True) as front:
                    yield front
            finally:
                django.kill()


def record_an_edit(url, path):
    flags = [*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=flags) as browser,
        browser.new_context(record_har_path=path, ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        page.goto(f"{url}/admin/auth/user/")
        page.fill("[name=username]", "root")
        page.fill("[name=password]", PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.fill("#searchbar", "Ada Lovelace")
        page.press("#searchbar", "Enter")
        page.get_by_text("1 result").wait_for()
        page.get_by_role("link", name="ada", exact=True).click()
        page.fill("[name=first_name]", "Ada Augustá")
        page.click("[name=_save]")
        page.get_by_text("was changed successfully").wait_for()


@pytest.mark.timeout(300)
def test_a_recorded_edit_replays_for_fifty_users_and_nginx_counts_the_same(
    lab, secrets_dir, certificates, tmp_path
):
    database, recording = tmp_path / "site.sqlite", tmp_path / "admin.har"
    with django_admin(database, certificates.server) as front:
        record_an_edit(front.url, recording)
        result = lab.import_document(recording, users=USERS, seconds=90)
        assert (result.secrets, result.warnings) == (["PASSWORD"], [])
        (secrets_dir / "PASSWORD").write_text(PASSWORD)
        result.document["nodes"][0]["load"]["count"] = USERS  # It ends by a count, not by a clock.
        for request in requests_of(result):  # It may have to wait for those of all other users.
            request["timeout_ms"] = 60_000
        httpx.get(f"{front.url}/end-of-recording", verify=False, trust_env=False)
        load = lab.run(result.document).loads["journey"]
        log = [tuple(line.split()[1:]) for line in front.requests()]

    assert (load.failed, load.failures, load.journeys.completed) == (0, [], USERS)
    assert load.generator.engine == "accelerator"
    # The importer makes each hop of a redirect a step, so every line of the log is a request.
    replayed = log[log.index(("GET", "/end-of-recording", "200")) + 1 :]
    assert load.sent == len(replayed)
    assert load.statuses == Counter(status for _, _, status in replayed)
    # Each user asked for just what the browser did, apart from scripts and styles.
    recorded = log[: log.index(("GET", "/end-of-recording", "200"))]
    pages = [each for each in recorded if each[1].startswith("/admin/") and "jsi18n" not in each[1]]
    assert ("GET", "/admin/auth/user/?q=Ada+Lovelace", "200") in pages
    assert Counter(replayed) == Counter(pages * USERS)
    # Django took every login and every edit: the browser's, and one of each user.
    with closing(sqlite3.connect(database)) as stored:
        for table in ("django_session", "django_admin_log"):
            assert stored.execute(f"SELECT count(*) FROM {table}").fetchone() == (USERS + 1,)
        names = stored.execute("SELECT first_name FROM auth_user WHERE username = 'ada'")
        assert names.fetchall() == [("Ada Augustá",)]
