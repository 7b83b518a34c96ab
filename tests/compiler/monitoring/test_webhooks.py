"""Messages reach their owners, and a webhook that fails harms no run."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from owned import MARKUP, owned_tables
from ruleroute.monitoring import webhooks

pytestmark = pytest.mark.any_version


@pytest.fixture
def hook(monkeypatch):
    """A server of the test's own. It answers with the status that the path names, or never."""
    posts = []
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            if "never" in self.path:
                done.wait()
                return
            self.send_response(int(self.path[-3:]) if self.path[-3:].isdigit() else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret", posts
        done.set()
        server.shutdown()


@pytest.fixture
def check(db, work):
    return owned_tables(db, work)


def test_each_owner_gets_one_message_with_its_own_failures(check, hook, wording):
    url, posts = hook
    urls = {"RULEROUTE_WEBHOOK_DATA_ENG": f"{url}/eng", "RULEROUTE_WEBHOOK_CRM": f"{url}/crm", "RULEROUTE_WEBHOOK": url}
    wording(check(**urls).stdout, about="data-eng:")
    assert posts == []
    done = check("--notify", "--samples", **urls)
    bodies = dict(posts)
    assert (done.exit_code, done.stderr, sorted(bodies)) == (1, "", ["/secret", "/secret/eng"])
    first, second = bodies["/secret/eng"]["tables"]
    assert first["table"] == "public.a"
    assert second["table"] == "public.b"
    assert [rule["name"] for rule in first["rules"]] == ["short"]
    assert first["rules"][0]["examples"][0]["row_key"] == {"id": "1"}
    assert first["rules"][0]["examples"][0]["value"] == {"s": MARKUP}
    assert [table["table"] for table in bodies["/secret"]["tables"]] == ["public.d"]


def test_slack_gets_plain_text(check, hook, wording):
    url, posts = hook
    done = check("a", "--notify", "--samples", RULEROUTE_WEBHOOK_DATA_ENG=f"slack+{url}")
    ((_, body),) = posts
    assert {block["text"]["type"] for block in body["blocks"]} == {"plain_text"}
    wording(done.stdout, about="data-eng:")
    wording(body["blocks"][1]["text"]["text"])
    assert ("id = 1: s = &lt;!channel&gt; &amp;" in json.dumps(body), "<" in json.dumps(body)) == (True, False)


@pytest.mark.parametrize(
    "url",
    [
        "{url}/500",
        "{url}/307",
        "{url}/never",
        "{url} with a blank",
        "http://127.0.0.1:{closed}/secret",
        "secret",
        "",
    ],
)
def test_a_dead_webhook_is_a_warning_that_keeps_its_url_secret(check, db, hook, monkeypatch, wording, url):
    monkeypatch.setattr(webhooks, "TIMEOUT", 0.5 if "never" in url else 30)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = check("b", "--notify", RULEROUTE_WEBHOOK_DATA_ENG=url.format(url=hook[0], closed=deaf.getsockname()[1]))
    assert (done.exit_code, "secret" in done.output, len(hook[1]) <= 1) == (0, False, True)
    wording(done.stderr)
    assert db.column("SELECT status FROM ruleroute.run") == ["done"]


def test_what_has_not_arrived_is_posted_by_the_next_run(check, hook):
    url, posts = hook
    for path in ("500", "ok", "again"):
        check("b", "--notify", RULEROUTE_WEBHOOK=f"{url}/{path}")
    assert [(path, body["alerts"][0]["change"]) for path, body in posts] == [
        ("/secret/500", "new"),
        ("/secret/ok", "new"),
    ]
