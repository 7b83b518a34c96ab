"""Collects the statements that commands send, so that they can be parsed. It executes nothing, and proves no behaviour.

Its answers only lead each command down its longest path. The schema comes from DDL.
"""

import re
import sys
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import TextFile
from ruleroute_sqlserver import session
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.schema.catalog import read_catalog
from ruleroute_sqlserver.schema.ddl import read_ddl

_NOW = "2019-01-01 00:00:00.0000000 +00:00"
_STORED_TABLE = ("load", None, "done", _NOW, _NOW, False, 1, "dbo.t", "dbo.s", None, None, False, *[1] * 14, None)


class Refusal(Exception):
    def __init__(self, number):
        super().__init__(f"error {number}")
        self.native_error = number


def _measured(outputs):
    """For an audit: a thousand rows, two values in each column, and one row that breaks each test."""
    measures = re.split(r"(?=\b(?:COUNT_BIG|MIN|MAX)\()", outputs)[1:]
    return tuple(map(_measure, measures))


def _measure(output):
    if "DISTINCT" in output:
        return 2
    return 1 if re.search(r"NOT \(|\] IS NULL", output) else 1000


class Recorder:
    """Stands where the driver would."""

    url = "mssql+mssqlpython://nobody@nowhere/none"

    def __init__(self, patch, callers):
        self.callers = callers
        self.statements = []
        # By a pattern of the SQL: the rows to give, and the numbers of the errors to raise first.
        self.answers = {}
        self.failures = {}
        self.schema = None
        self.rows = []
        # What the statements so far have done.
        self.upserts = False
        self.has_store = False
        self.is_extended = False
        self.has_rules = False
        patch.setattr(session, "open_connection", self.connect)
        patch.setattr(session, "read_catalog", self.read_catalog)

    def describe(self, ddl):
        found = Diagnostics()
        self.schema = replace(read_ddl([TextFile("schema", ddl)], "dbo", found), origin="database")
        found.raise_errors()

    @contextmanager
    def connect(self, url):
        connection = Connection(self, SimpleNamespace(__name__="recorder", Error=Refusal, DataError=()))
        connection.prepare()
        yield connection
        connection.close()

    def read_catalog(self, connection, wanted, *, related):
        """With no DDL, the catalog is what `answers` holds."""
        if self.schema is None:
            return read_catalog(connection, wanted, related=related)
        read_catalog(connection, lambda name: True, related=related)
        return self.schema

    def run(self, sql):
        """A test's own statement."""

    def script(self, path):
        self.statements.append(Path(path).read_text(encoding="utf-8"))

    def sent(self):
        statements = self.statements
        self.statements = []
        return "".join(f"{sql}\nGO\n" for sql in statements)

    def cursor(self):
        return self

    def execute(self, sql, *values):
        frame = sys._getframe()
        while frame := frame.f_back:
            self.callers.add((frame.f_code.co_filename, frame.f_lineno))
        self.statements.append(sql.replace("OPENJSON(?)", "OPENJSON(N'[]')"))
        for pattern, errors in self.failures.items():
            if errors and re.search(pattern, sql, re.S):
                raise Refusal(errors.pop(0))
        self.upserts |= "ELSE 'changed' END" in sql
        self.has_store |= sql.startswith("\nCREATE VIEW")
        self.has_rules |= bool(re.search(r"INSERT INTO #ruleroute_\d+_found", sql))
        self.is_extended |= "ADD extended_to" in sql
        self.rows = self._answer(sql)
        self.description = [("id", int), ("n", datetime)] if self.rows else []
        return self

    def _answer(self, sql):
        for pattern, rows in (*self.answers.items(), *self._usual(sql).items()):
            if re.search(pattern, sql, re.S):
                return rows
        return []

    def _usual(self, sql):
        changed = int(self.upserts)
        rejected = int(self.has_rules)
        unplaced = [0] * (sql.count("(SELECT COUNT_BIG") + ("(SELECT 0)" in sql) > 11)
        return {
            r"SELECT (@status|@@TRANCOUNT)|^SELECT COUNT_BIG\(\*\) FROM .* AS ruleroute_child": [(0,)],
            r"^SELECT CONVERT\(varchar\(40\), SYSDATETIMEOFFSET": [(_NOW,)],
            r"^SELECT COUNT_BIG\(ruleroute_applies": [(1, 0) * sql.count("COUNT_BIG(ruleroute_applies")],
            r"^SELECT r.\[command\]": [_STORED_TABLE],
            r"^SELECT r.run_id - ": [(0, 1, _NOW, _NOW, "dbo.t")],
            r"^SELECT permission_name": [("SELECT", "reader")],
            r"^SELECT run_id, table_name FROM \(": [(1, "dbo.t")],
            r"^SELECT t.run_id, t.table_name, t.\[rule": [
                (1, "dbo.t", name, "f", "E", "temporal", "pipeline", 1, 0, 1, "failed", message, *[None] * 5)
                for name, message in (("adult", ""), ("n_type", "n does not convert to int"))
            ],
            r"^SELECT run_id, CONVERT": [(1, _NOW, "done", _NOW)],
            r"^SELECT run_id, table_name, is_open": [(1, "dbo.t", 0, 1)],
            r"SELECT TOP \(0\) \*\nFROM \(": [()],
            r"^SELECT HAS_PERMS_BY_NAME\(.*'(OBJECT|SCHEMA|DATABASE)', '(?!VIEW)": [(0,)],
            r"^SELECT USER_NAME": [("loader",)],
            r"^SELECT CONVERT.*started_at": [(_NOW,)],
            r"^SELECT OBJECT_ID": [(1 if self.has_store else None,)],
            r"^SELECT COL_LENGTH": [(4 if self.is_extended else None,)],
            r"^SELECT SCHEMA_ID": [(None,)],
            r"VIEW DEFINITION": [(1, "dbo")],
            r"^SELECT object_id, SCHEMA_NAME": [(1, "dbo", "any", "U ", False)],
            r"^SELECT (COUNT_BIG|MIN|MAX)\([^\n]*\nFROM [^\n]* AS r\b": [_measured(sql.partition("\n")[0])],
            r"^SELECT ruleroute_rule, COUNT_BIG": [(number, 1) for number in range(1, 200)],
            r"^SELECT \(SELECT COUNT_BIG": [
                (1 + rejected + changed, rejected, 1 + rejected + changed, 0, 0, 1, changed, 0, 0, 0, *unplaced, 0)
            ],
            r"^SELECT u.number.*BETWEEN 1 AND": [(0, "1,5", None, None), (0, "13.1.2024", None, None)],
            r"^SELECT name, COUNT_BIG": [("input", 1, 1)],
            r"^SELECT run_id, inputs": [(1, '{"1:1": "input"}')],
            r"^SELECT TOP \(1\) 1 FROM": [(1,)],
            r"^SELECT DISTINCT run_id, replayed_by, absent": [(1, None, None)],
            r"^SELECT DISTINCT p.kind": [(1, "[]", "1", None)],
            r"^SELECT MAX\(t.run_id": [(2,)],
            r"^WITH .*\nSELECT COUNT_BIG": [(0,)],
            r"^SELECT COALESCE\(MIN": [(1, 1)],
            r"^SELECT status": [("done",)],
            r"^SELECT DISTINCT table_name": [("dbo.t",)],
            r"^SELECT COUNT_BIG\(CASE": [(1,) * sql.count("COUNT_BIG(CASE")],
            r"ROWCOUNT_BIG\(\)$|^SELECT (MAX|COUNT_BIG)\(|OUTPUT inserted": [(1,)],
        }

    def fetchall(self):
        return self.rows

    def fetchmany(self, size):
        rows = self.rows
        self.rows = []
        return rows

    def nextset(self):
        return False

    def close(self):
        self.description = None
