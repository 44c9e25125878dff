import base64
import json
import re

import httpx
import pytest

from signallab.templating.markup import find_css
from signallab.templating.matching import search
from tests.signallab.importing.bank import PASSWORD, bank
from tests.signallab.importing.conftest import imported, requests_of, steps_of, warned
from tests.workers.protocols.servers import http_server

TOKEN = "k3Xb9+Qm72/LpZ4aa0=="


def entry(url, answer="", *, status=200, at=0, sent=None, body=None, headers=None, **request):
    def listed(pairs):
        return [{"name": name, "value": value} for name, value in (pairs or {}).items()]

    method, _, url = url.rpartition(" ")
    post = {"postData": {"mimeType": body[0], "text": body[1]}} if body else {}
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return {
        "startedDateTime": f"2024-01-01T00:00:{at:06.3f}Z",
        "time": 50,
        "request": {
            "method": method or "GET",
            "url": url if "://" in url else f"https://shop.test{url}",
            "headers": listed(sent),
            **post,
            **request,
        },
        "response": {"status": status, "headers": listed(headers), "content": {"text": text}},
    }


def har(*entries, **options):
    return imported({"log": {"entries": entries}}, **options)


def extracts(result):
    return {s["variable"]: s["expr"] for s in steps_of(result) if s["type"] == "extract"}


def test_pauses_stay_and_assets_other_sites_and_the_recordings_headers_go():
    sent = {":authority": "shop.test", "Content-Length": "0", "If-None-Match": "x", "Accept": "a/b"}
    result = har(
        entry("/", sent=sent | {"Accept-Encoding": "gzip, br, zstd", "Cookie": "_ga=1"}),
        entry("/app.js", at=0.06),
        entry("POST https://tracker.test/hit", at=0.07),
        entry("/lost", status=0, at=0.08),
        entry("https://api.shop.test/cart", status=304, at=2.11),
    )
    assert [step.get("ms") or step["request"]["url"] for step in steps_of(result)] == [
        "{{base}}/",
        2010,
        "{{base_2}}/cart",
    ]
    assert requests_of(result)[0]["headers"] == {
        "Accept": "a/b",
        "Accept-Encoding": "gzip, br, zstd",
    }
    codes = [code for code, _, _ in warned(result)]
    assert codes == ["import.unanswered", "import.other_host", "import.other_origin"]


def outline(steps):
    """Each request's path, an asset group's list, and a tuple for what runs side by side."""
    return [
        step.get("each") or tuple(outline(step["steps"]))
        if step["type"] == "group"
        else step.get("ms") or step["request"]["url"].removeprefix("{{base}}")
        for step in steps
        if step["type"] in ("group", "http", "delay")
    ]


def test_assets_and_overlapping_requests_run_side_by_side():
    result = har(
        entry("/", headers={"Content-Type": "text/html"}),
        entry("/app.js", at=0.03),
        entry("/logo.png?v=2", at=0.04),
        entry("/cached.css", at=0.04) | {"_fromCache": "disk"},
        entry("/known.css", status=304, at=0.04),
        entry(f"/signed.png?token={TOKEN}", at=0.04),
        entry("/app.js", at=0.05),
        entry("/me", {"id": "u-8f3a91c2d7"}, at=0.06),
        entry("POST /search", at=0.07),
        entry("/users/u-8f3a91c2d7", at=0.08),
        entry("/news", headers={"Set-Cookie": "seen=1"}, at=1.13),
        entry("/more", sent={"Cookie": "seen=1"}, at=1.14),
        entry("POST /cart", at=1.3),
        entry("/cart", at=1.3),
        assets=True,
    )
    assert outline(steps_of(result)) == [
        "/",
        (["app.js", "logo.png?v=2"], "/me", "/search"),
        "/users/{{urlencode(user_id)}}",
        1000,
        "/news",
        "/more",
        110,
        "/cart",
        "/cart",
    ]


def test_an_imported_page_fetches_its_assets(lab):
    with http_server() as server:
        paths = ["/", "/a.js?x=1&y=%2F", "/b/{{c}}.png"]
        result = har(
            *(entry(path, at=at / 10) for at, path in enumerate(paths)),
            base_url=server.url,
            assets=True,
        )
        assert lab.run(result.document).passed
    assert sorted(each.path for each in server.seen) == ["/", paths[1], "/b/%7B%7Bc%7D%7D.png"]


def test_tokens_and_ids_become_extracts_and_a_login_becomes_the_setup():
    login = ("application/json", '{"name":"ann12345","password":"hunter1"}')
    result = har(
        entry("POST /login", {"token": TOKEN, "user": {"id": 1, "name": "ann12345"}}, body=login),
        entry("/orders", [{"id": 5}, {"id": 1}], sent={"Authorization": f"Bearer {TOKEN}"}),
        entry("PUT /orders/1", body=("application/json", '{"userId":1,"count":1,"by":"ann12345"}')),
    )
    assert TOKEN not in str(result)
    assert "hunter" not in str(result)
    assert extracts(result) == {"token": "$.token", "userId": "$.user.id", "order_id": "$[1].id"}
    assert requests_of(result)[2]["url"] == "{{base}}/orders/{{urlencode(order_id)}}"
    assert requests_of(result)[2]["body"] == '{"userId":{{userId}},"count":1,"by":"ann12345"}'
    assert [step["type"] for step in result.document["nodes"][0]["setup"]] == [
        "http",
        "extract",
        "extract",
    ]


@pytest.mark.parametrize(
    "page",
    [
        '<input name="next" value="/"><input type="hidden" name="_csrf" value="TOKEN">',
        "<input value='/home' name='next'>\n<input value='TOKEN' name='_csrf'>",
        '<meta name="csrf-token" content="TOKEN" />',
        '<script nonce="n0nce1">window.app = {build: "b1", csrf: "TOKEN"};</script>',
    ],
)
def test_a_token_in_a_page_is_found_again_when_it_differs(page):
    form = ("application/x-www-form-urlencoded", "_csrf=k3Xb9%2BQm72%2FLpZ4aa0%3D%3D&a=b+c")
    result = har(entry("/", page.replace("TOKEN", TOKEN)), entry("POST /", body=form))
    assert requests_of(result)[1]["body"] == "_csrf={{urlencode(csrf)}}&a=b+c"
    step, later = steps_of(result)[1], page.replace("TOKEN", "other").replace("1", "2")
    if step["from"] == "css":
        assert find_css(later.encode(), step["expr"], step["attribute"], only_first=True) == [
            "other"
        ]
    else:
        assert search(step["expr"], later) == "other"


@pytest.mark.parametrize(
    ("page", "recorded", "later"),
    [
        ('<input type="hidden" name="state" value="TOKEN">', "Ab&#x2B;d12345", "Xy&#43;z&amp;"),
        ('<input type="hidden" name="state" value="TOKEN">', "Ab+d12345", "Xy&#x2B;z&amp;"),
        ('<a href="/go?a=1&amp;state=TOKEN&amp;b=2">', "Ab%2Bd12345", "Xy%2bz%26"),
        ('<script>app = {"state": "TOKEN"}</script>', "Ab\\u002Bd12345", "Xy\\u002bz\\u0026"),
    ],
)
def test_each_user_posts_a_pages_value_as_a_browser_reads_it(page, recorded, later, lab):
    form = ("application/x-www-form-urlencoded", "state=Ab%2Bd12345")
    with http_server(lambda _: (200, {}, page.replace("TOKEN", later))) as server:
        entries = entry("/", page.replace("TOKEN", recorded)), entry("POST /", body=form, at=0.06)
        assert lab.run(har(*entries, base_url=server.url).document).passed
    assert server.seen[1].body == "state=Xy%2Bz%26"


def test_a_redirects_follow_up_is_sent_once_and_to_where_it_then_leads():
    result = har(
        entry("POST /orders", status=303, headers={"Location": "/orders/81"}),
        entry("/orders/81"),
        entry("POST /orders/81/pay"),
    )
    create, show, pay = requests_of(result)
    assert create["follow_redirects"] is False
    assert steps_of(result)[1] == {"type": "assert_status", "status": 303}
    assert (show["url"], pay["url"]) == ("{{base}}{{location}}", "{{base}}{{location}}/pay")


def test_a_multipart_body_is_as_recorded_unless_it_holds_a_credential():
    def upload(name):
        text = (
            f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\nhunter1\r\n--b\r\n'
            'Content-Disposition: form-data; name="f"; filename="a"\r\n\r\n\xff\x00\r\n--b--\r\n'
        )
        body = ("multipart/form-data; boundary=b", text)
        return text, requests_of(har(entry("POST /", body=body, bodySize=len(text))))[0]

    text, request = upload("title")
    assert base64.b64decode(request["body_file"]["base64"]) == text.encode("latin-1")
    assert upload("password")[1]["multipart"] == [
        {"name": "password", "value": "{{secret.PASSWORD}}"},
        {"name": "f", "file": {"name": "a", "base64": "/wA="}},
    ]


def test_a_session_from_before_the_recording_is_a_secret():
    result = har(entry("/", sent={"Cookie": "theme=dark; sessionid=hunter1"}))
    assert requests_of(result)[0]["headers"] == {"Cookie": "{{secret.COOKIE}}"}


def test_an_emulator_gives_the_recorded_answers_without_their_credentials(lab):
    recording = {
        "Content-Encoding": "br",
        "Content-Length": "3",
        "Set-Cookie": "sid=hunter12; Path=/",
    }
    result = har(
        entry("/job", {"state": "busy", "token": "hunter34"}, headers=recording),
        entry("/job", "done for hunter12"),
        entry("/find?q=a", "A"),
        entry("/find?q=b", "B"),
        entry("/old", status=302, headers={"Location": "https://shop.test/find?q=a"}),
        kind="emulator",
    )
    assert "hunter" not in str(result)
    with lab.start_emulator(result.document, bind="127.0.0.1:0") as mock:
        answers = [
            lab.send_http(mock.url + path).body for path in ("/job", "/job", "/find?q=b", "/old")
        ]
    assert json.loads(answers[0])["state"] == "busy"
    assert answers[1:] == ["done for example-0001", "B", "A"]


def test_a_recorded_login_with_csrf_tokens_replays_for_fifty_users(lab, secrets_dir):
    entries = []

    def record(response):
        request = response.request
        response.read()
        body = request.read() and (request.headers["Content-Type"], request.read().decode())
        facts = {
            "status": response.status_code,
            "sent": request.headers,
            "headers": response.headers,
        }
        entries.append(entry(f"{request.method} {request.url}", response.text, body=body, **facts))

    def token(response):
        return re.search(r'(?:value|content)="(.*?)"', response.text)[1]

    with bank() as app, httpx.Client(base_url=app.url, event_hooks={"response": [record]}) as user:
        form = {"name": "ann", "password": PASSWORD, "csrf": token(user.get("/login"))}
        home = user.post("/login", data=form, follow_redirects=True)
        made = user.post("/payments", headers={"X-CSRF-Token": token(home)}, json={"sum": 1})
        user.get(f"/payments/{made.json()['id']}")
        document = har(*entries, users=50).document
        document["nodes"][0]["load"] |= {"count": 200}  # It ends by a count, and not by a clock.
        (secrets_dir / "PASSWORD").write_text(PASSWORD)
        load = lab.run(document).loads["journey"]
    assert (load.failed, load.journeys.completed) == (0, 200)
    assert (set(app.statuses), app.statuses[303], len(app.payments)) == ({200, 201, 303}, 51, 201)


def test_a_cookie_that_a_script_sends_back_in_a_header_is_extracted():
    result = har(
        entry("/", headers={"Set-Cookie": "XSRF-TOKEN=eyJpdiI6Ik9%3D; Path=/"}),
        entry("POST /", sent={"X-XSRF-TOKEN": "eyJpdiI6Ik9="}),
    )
    assert (steps_of(result)[1]["from"], steps_of(result)[1]["expr"]) == ("cookie", "XSRF-TOKEN")
    assert requests_of(result)[1]["headers"] == {"X-XSRF-TOKEN": "{{urldecode(X_XSRF_TOKEN)}}"}


@pytest.mark.parametrize(
    ("first", "second", "is_one_site"),
    [
        ("www.abc.de", "api.abc.de", True),
        ("www.shop.co.uk", "api.shop.co.uk", True),
        ("shop.test", "api.shop.test", True),
        ("shop.co.uk", "other.co.uk", False),
        ("shop.herokuapp.com", "other.herokuapp.com", False),
        ("10.0.0.1", "10.1.0.1", False),
    ],
)
def test_a_site_ends_at_its_public_suffix(first, second, is_one_site):
    entries = [
        {"request": {"url": f"https://{host}/"}, "response": {"status": 200}}
        for host in (first, second)
    ]
    assert len(requests_of(imported({"log": {"entries": entries}}))) == 1 + is_one_site
