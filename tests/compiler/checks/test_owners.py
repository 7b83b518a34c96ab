"""Failures go to their owners, and to CI."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest

import ruleroute
from ruleroute.checks import notifications

pytestmark = pytest.mark.any_version

MARKUP = "<!channel> & ]]> 100%\n::error::\x01"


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
    db.connection.execute("CREATE TABLE a AS SELECT 1 AS id, %s::text AS s", [MARKUP])
    db.run("CREATE TABLE b AS TABLE a; CREATE TABLE c AS TABLE a; CREATE TABLE d AS TABLE a")
    short = {"name": "short", "check": "length(s) < 5"}
    work.tables(
        {
            "a": {
                "owner": "data-eng",
                "key": "id",
                "rules": [short, {"not_null": "id", "tags": "keys"}, {"volume": {}}],
            },
            "b": {"owner": "data-eng", "tags": ["slow"], "rules": [short | {"severity": "W"}]},
            "c": {"owner": "crm", "rules": [short | {"severity": "I"}]},
            "d": {"rules": [{"row_count": {"min": 2}}]},
        }
    )
    return lambda *options, **env: work.cli("check", "--db", db.url, *options, env=env)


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
    wording(body["blocks"][2]["text"]["text"])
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
    monkeypatch.setattr(notifications, "TIMEOUT", 0.5 if "never" in url else 30)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = check("b", "--notify", RULEROUTE_WEBHOOK_DATA_ENG=url.format(url=hook[0], closed=deaf.getsockname()[1]))
    assert (done.exit_code, "secret" in done.output, len(hook[1]) <= 1) == (0, False, True)
    wording(done.stderr)
    assert db.column("SELECT status FROM ruleroute.run") == ["done"]


def test_junit(check, work):
    done = check("--format", "junit", "--junit", "out/junit.xml")
    root = ElementTree.fromstring(done.stdout)
    assert (done.exit_code, (work.path / "out/junit.xml").read_text()) == (1, done.stdout.rstrip())
    cases = {
        (case.get("classname")[7:], case.get("name")): [child.tag for child in case] for case in root.iter("testcase")
    }
    assert {name: tags for name, tags in cases.items() if name[1] != "(gate)"} == {
        ("a", "short"): ["failure"],
        ("a", "id_not_null"): [],
        ("a", "volume"): ["skipped"],
        ("b", "short"): ["system-out"],
        ("c", "short"): ["system-out"],
        ("d", "row_count"): ["failure"],
    }
    assert (root.get("tests"), root.get("failures"), root.get("skipped")) == ("7", "3", "1")
    assert "id = 1: s = <!channel> & ]]> 100%\\n::error::\\x01" in root.find(".//failure").text


def test_github_annotations_point_at_the_rule_and_stay_one_line(check, work, wording):
    *lines, summary = check("a", "b", "c", "--format", "github").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::notice", "::warning", "::notice"]
    wording([lines[0], summary])
    line = (work.path / "ruleroute.yml").read_text().splitlines().index('     "check": "length(s) < 5"') + 1
    assert lines[0].startswith(f"::error file=ruleroute.yml,line={line},title=public.a%3A short::")
    assert "100%25\\n" in lines[0]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("--tag keys", ["a id_not_null"]),
        ("--tag slow --tag keys", ["a id_not_null", "b short"]),
        ("--rule short b c", ["b short", "c short"]),
        ("--rule row_*", ["d row_count"]),
    ],
)
def test_selection(check, options, chosen):
    done = check(*options.split(), "--format", "json")
    assert [f"{t['table'][7:]} {r['name']}" for t in json.loads(done.stdout)["tables"] for r in t["rules"]] == chosen


@pytest.mark.parametrize("options", ["--rule shrot", "--tag none"])
def test_a_selection_of_nothing_is_refused(check, wording, options):
    done = check(*options.split(), "--format", "json")
    assert done.exit_code == 2
    wording(done.stderr)


def test_a_narrowed_check_sees_the_parents_batch_and_leaves_the_counters(db, work):
    db.run("""CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (p int CONSTRAINT fk REFERENCES p, n int NOT NULL);
        CREATE TABLE sp AS SELECT 1 AS id; CREATE TABLE s AS SELECT '1' AS p, 'x' AS n, 7 AS sys_error""")
    work.tables({"p": {"source": "sp"}, "t": {"source": "s"}})
    assert (ruleroute.check(db=db.url, rule_names="fk").ok, db.column("SELECT sys_error FROM s")) == (True, [7])
    assert [r.name for r in ruleroute.check(db=db.url, rule_names="n_not_null").tables[0].rules] == ["n_type"]
