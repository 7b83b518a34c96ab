"""Helpers that the tests share."""

import json
import os
import re
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg
from click.testing import CliRunner

import ruleroute
from ruleroute.cli import cli
from ruleroute.diagnostics import Diagnostics
from ruleroute.sources.files.reader import FileOptions, open_data_files
from ruleroute_postgres.server import Server

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"


@dataclass
class Database:
    server: Server
    name: str
    connection: psycopg.Connection

    @property
    def url(self):
        return self.server.url(self.name)

    @property
    def version(self):
        return self.connection.info.server_version // 10000

    def run(self, sql):
        self.connection.execute(sql)

    def rows(self, sql):
        return self.connection.execute(sql).fetchall()

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def refuses(self, sql):
        """Whether a constraint refuses the statement. It leaves no trace either way."""
        try:
            with self.connection.transaction(force_rollback=True):
                self.run(sql)
        except psycopg.IntegrityError:
            return True
        return False

    def psql(self, *args):
        return self.server.psql(self.url, *args)

    def script(self, *paths):
        """Run scripts that must succeed; give what they print, as rows of fields."""
        done = self.psql("-At", "-v", "ON_ERROR_STOP=1", *(arg for path in paths for arg in ("-f", path)))
        assert done.returncode == 0, done.stderr
        return [line.split("|") for line in done.stdout.splitlines()]

    def script_error(self, path):
        """Run a script that must stop; give its error, without the place in the script and the server's context."""
        done = self.psql("-f", path)
        assert done.returncode == 3, done.stderr
        return "\n".join(re.findall(r"\b(?:ERROR|HINT):  (.*)", done.stderr))

    def constraints(self, table):
        """Definitions by name, without the rows that PostgreSQL 18 keeps for NOT NULL."""
        query = "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = %s::regclass"
        return dict(self.connection.execute(f"{query} AND contype <> 'n'", [table]).fetchall())

    def not_null(self, table):
        query = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND attnotnull"
        return {name for (name,) in self.connection.execute(query, [table])}

    def dump(self):
        command = [self.server.bin / "pg_dump", "--schema-only", self.url]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return "\n".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))

    def findings(self, column="id"):
        """The last run's findings: for each rule, the sorted values of one key column."""
        found = {}
        latest = "run_id = (SELECT max(run_id) FROM ruleroute.run)"
        for rule, key in self.rows(f"SELECT rule, row_key FROM ruleroute.finding WHERE {latest}"):
            found.setdefault(rule, []).append(int(key[column]) if key.get(column) else None)
        return {rule: sorted(keys, key=lambda key: key or 0) for rule, keys in found.items()}


@dataclass
class Workspace:
    """The current folder."""

    path: Path

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return self.path / name

    def tables(self, tables, **top):
        self.write("ruleroute.yml", json.dumps({"version": 1, **top, "tables": tables}, indent=1))

    def rules(self, *rules, table="t", **settings):
        self.tables({table: {**settings, "rules": rules}})

    def routed(self, *rules, ddl=None, **options):
        """How rules on the table t are routed."""
        self.rules(*rules)
        return ruleroute.explain(ddl=self.write("schema.sql", ddl) if ddl else (), **options).rules

    def cli(self, *args, **options):
        return CliRunner().invoke(cli, [str(arg) for arg in args], catch_exceptions=False, **options)

    def refusal(self, *args, **options):
        """Run a command that must be refused as wrong input; give what it says."""
        done = self.cli(*args, **options)
        assert done.exit_code == 2, done.output
        return done.stderr

    def roll_out(self, db, /, out="out", **options):
        ruleroute.compile(out=out, **options)
        db.script(f"{out}/constraints.sql", f"{out}/validate.sql")


def wait_for(db, query):
    for _ in range(600):
        if db.rows(query):
            return
        time.sleep(0.05)
    raise AssertionError(f"never true: {query}")


def everything_stored(db):
    """But for the quarantine."""
    names = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'ruleroute' AND tablename <> 'quarantine'")
    return str([db.rows(f"TABLE ruleroute.{name}") for name in names])


def everything_shown(db, work, *commands, stored=True, **options):
    """What the commands print, the files out* and the store, in lower case."""
    results = [work.cli(*command.split(), "--db", db.url, **options) for command in commands]
    assert [result.stderr for result in results if result.exit_code > 1] == []
    shown = [result.output for result in results]
    shown += [path.read_text() for path in work.path.glob("out*") if path.is_file()]
    if stored:
        shown.append(everything_stored(db))
    return "\n".join(shown).lower()


def counts(run, table=0):
    return {rule.name: rule.findings for rule in run.tables[table].rules}


def assert_golden(path, text):
    """With UPDATE_GOLDEN=1 the file is rewritten; read the diff before committing it."""
    if os.environ.get("UPDATE_GOLDEN"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")


def opened(paths, kinds, scanner=None, **options):
    """The feed of data files for a table t."""
    return open_data_files(paths, FileOptions(**options), kinds, "t", Diagnostics(), scanner)
