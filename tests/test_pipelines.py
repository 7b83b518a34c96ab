"""Runs the files of docs/pipelines.md in real Airflow and Dagster, with their telemetry off. See `dev.py peers`."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import pytest

from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.any_version]

PAGE = (ROOT / "docs/pipelines.md").read_text(encoding="utf-8")
# A sequence outlasts the rollback, so only the first insert fails.
BREAK_ONCE = """
    CREATE SEQUENCE tries;
    CREATE FUNCTION break_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('tries') = 1 THEN RAISE 'the disk is full' USING ERRCODE = '53100'; END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER break_once AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION break_once()
"""
ONLY_BAD_ROWS = "UPDATE incoming SET id = -1"


class Peer:
    """It is started in another folder than the page's files are in, as a worker is."""

    def __init__(self, name, db, work, **settings):
        if not (program := os.environ.get(f"RULEROUTE_TEST_{name.upper()}")):
            pytest.skip(f"RULEROUTE_TEST_{name.upper()} does not name that program; see `dev.py peers`")
        self.program = Path(program).absolute()
        for text, file in re.findall(r"^```\w+\n(# (\w+\.\w+)\n.*?)^```$", PAGE, re.M | re.S):
            work.write(f"code/{file}", text)
        db.run(re.search(r'psql -q "\$RULEROUTE_DB" -c "(.*)"', PAGE)[1])
        db.run(BREAK_ONCE)
        path = f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(name.upper())}
        self.environment = inherited | settings | {"RULEROUTE_DB": db.url, "DO_NOT_TRACK": "1", "PATH": path}

    def run(self, *arguments, code=0, program=None):
        command = [program or self.program, *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def serving(self, *arguments):
        with Path(f"{arguments[0]}.log").open("w") as log:
            command = [self.program, *arguments]
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log, start_new_session=True)
            try:
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def eventually(question):
    deadline = time.monotonic() + 240
    while not (answer := question()):
        assert time.monotonic() < deadline, "it never happened; the logs are in the test's folder"
        time.sleep(0.5)
    return answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_airflow_retries_a_broken_load_loads_an_input_once_and_fails_on_bad_rows(db, work):
    port = free_port()
    settings = {
        "CORE__DAGS_FOLDER": str(work.path / "code"),
        "CORE__LOAD_EXAMPLES": "false",
        "CORE__PARALLELISM": "1",
        "CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "API__HOST": "127.0.0.1",
        "API__PORT": str(port),
        "API__BASE_URL": f"http://127.0.0.1:{port}",
        "USAGE_DATA_COLLECTION__ENABLED": "false",
    }
    home = work.path / "airflow"
    variables = {f"AIRFLOW__{key}": value for key, value in settings.items()}
    airflow = Peer("airflow", db, work, AIRFLOW_HOME=str(home), SCARF_ANALYTICS="false", **variables)

    def ask(path, token=""):
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            return json.load(connection.getresponse())

    def outcome(start):
        """Of the run whose id starts so: its state, its tries, and the rows that it has inserted."""
        token = ask("/auth/token")["access_token"]
        runs = "/api/v2/dags/orders/dagRuns"

        def ended():
            named = (run for run in ask(runs, token)["dag_runs"] if run["dag_run_id"].startswith(start))
            return next((run for run in named if run["state"] in ("success", "failed")), None)

        run = eventually(ended)
        task = f"{runs}/{quote(run['dag_run_id'])}/taskInstances/load"
        counts = ask(f"{task}/xcomEntries/return_value", token).get("value", {})
        return run["state"], ask(task, token)["try_number"], counts.get("inserted")

    airflow.run("db", "migrate")
    airflow.run("dags", "reserialize")
    with ExitStack() as stack:
        stack.enter_context(airflow.serving("api-server"))
        eventually(lambda: is_listening(port))
        stack.enter_context(airflow.serving("scheduler", "--skip-serve-logs"))
        airflow.run("dags", "unpause", "orders")
        assert outcome("scheduled") == ("success", 2, 1)
        airflow.run("backfill", "create", "--dag-id", "orders", "--from-date", "2025-03-01", "--to-date", "2025-03-01")
        assert outcome("backfill") == ("success", 1, 0)
        assert db.column("SELECT as_of FROM ruleroute.run ORDER BY run_id")[-1] == datetime(2025, 3, 1, tzinfo=UTC)
        db.run(ONLY_BAD_ROWS)
        airflow.run("dags", "trigger", "orders", "--run-id", "bad")
        assert outcome("bad") == ("failed", 3, None)
    assert "RulesFailed" in next(home.glob("logs/*/run_id=bad/*/attempt=3.log")).read_text()
    assert db.column("TABLE orders") == [1]


LATEST_METADATA = """
import dagster
event = dagster.DagsterInstance.get().get_latest_materialization_event(dagster.AssetKey("orders"))
print("inserted", event.asset_materialization.metadata["inserted"].value)
"""


def test_dagster_retries_a_broken_load_loads_an_input_once_and_fails_on_bad_rows(db, work):
    home = work.write("dagster/dagster.yaml", "telemetry: {enabled: false}").parent
    dagster = Peer("dagster", db, work, DAGSTER_HOME=str(home))

    def outcome(code):
        source = ("--python-file", "code/orders_assets.py", "--working-directory", str(work.path / "code"))
        log = dagster.run("asset", "materialize", "--select", "orders", *source, code=code)
        said = dagster.run("-c", LATEST_METADATA, program=dagster.program.with_name("python"))
        return log.count("STEP_UP_FOR_RETRY"), int(re.search(r"inserted (\d+)", said)[1]), "RulesFailed" in log

    assert outcome(0) == (1, 1, False)
    assert outcome(0) == (0, 0, False)
    db.run(ONLY_BAD_ROWS)
    assert outcome(1) == (2, 0, True)
    assert db.column("TABLE orders") == [1]
