"""Plays the steps of a release's story.yml in the current folder, through the command line and the Python API alone.

| Key of a step | Does |
| --- | --- |
| `run` | Runs that command, which must exit with `exit` (0). Its JSON is the step's answer. |
| `verbatim` | Says that the answer's messages are stored ones, and so may not change either. |
| `broken` | Has fields that replace those of the release's answer, and in `by` what the changelog calls that break. |
| `file` | Then reads that file, which `has` some texts and `lacks` others. |
| `call` | Calls that function `with` arguments, among which DB stands for the database. |
| `sql`, `sql_file` | Runs SQL. A query `gives` these rows. |
| `alembic` | Runs that command of Alembic's. |
"""

import json
import re
import shlex
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

import ruleroute
from migrations import AlembicProject
from support import Workspace

OWNER_HOOK = "RULEROUTE_WEBHOOK_CRM"


def read_story(project):
    return yaml.load((project / "story.yml").read_text(encoding="utf-8"), yaml.CSafeLoader)


class Player:
    def __init__(self, db):
        self.db, self.alembic = db, AlembicProject(db)
        self.environment = {"RULEROUTE_DB": db.url}
        # Each command's JSON and each function's result, under its name.
        self.printed, self.returned = [], []

    def play(self, steps):
        """Gives the answers of the commands."""
        start = len(self.printed)
        for step in steps:
            self._step(step)
        return [answer for _, answer in self.printed[start:]]

    def _step(self, step):
        if "sql_file" in step:
            self.db.script(step["sql_file"])
        if "gives" in step:
            rows = [list(row) for row in self.db.rows(step["sql"])]
            assert rows == step["gives"], f"{step['sql']} gave {rows}"
        elif "sql" in step:
            self.db.run(step["sql"])
        if "alembic" in step:
            self.alembic.run(*step["alembic"].split())
        if "run" in step:
            self._run(step["run"], step.get("exit", 0))
        if "file" in step:
            text = Path(step["file"]).read_text(encoding="utf-8")
            assert [part for part in step["has"] if part not in text] == []
            assert [part for part in step.get("lacks", ()) if part in text] == []
        if "call" in step:
            arguments = {name: self.db.url if value == "DB" else value for name, value in step["with"].items()}
            self.returned.append((step["call"], getattr(ruleroute, step["call"])(**arguments)))

    def _run(self, command, code):
        words = shlex.split(command)
        done = Workspace(Path.cwd()).cli(*words, "--format", "json", env=self.environment)
        assert done.exit_code == code, f"ruleroute {command} exited with {done.exit_code}:\n{done.output}"
        name = " ".join(words[:2]) if words[0] == "pii" else words[0]
        self.printed.append((name, json.loads(done.stdout)))

    @contextmanager
    def listening(self):
        """Stands in for the webhooks. Gives their messages, each with the variable that named its URL."""
        messages = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                messages.append((self.path[1:], json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *args):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            for name in ("RULEROUTE_WEBHOOK", OWNER_HOOK):
                self.environment[name] = f"http://127.0.0.1:{server.server_port}/{name}"
            self.environment["no_proxy"] = "*"
            try:
                yield messages
            finally:
                server.shutdown()


def identities(rule_files):
    """Lines that say how each rule is known in a store, and each constraint in a catalog."""
    lines = []
    for options in rule_files:
        start = f"{options['rules']} {options['dialect']}"
        for rule in ruleroute.explain(**options).rules:
            lines.append(f"{start} fingerprint {rule.fingerprint} {rule.table} {rule.name}")
        script = ruleroute.compile(**options).files["constraints.sql"]
        marks = re.findall(r"(ruleroute/\d+ [0-9a-f]+) \w+ (\{.*?\})", script)
        # A field that follows those of the first release is one that it passes over.
        first = ((definition, re.sub(r', "file": .*}', "}", fields)) for definition, fields in marks)
        lines += [f"{start} mark {definition} {fields}" for definition, fields in dict.fromkeys(first)]
    return lines
