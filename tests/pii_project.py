"""A project in which raw.customer.mail and .dx are approved PII, and mart.v is a protected model."""

from dataclasses import dataclass

import yaml

import ruleroute
from support import Workspace

APPROVED = {"classification_status": "approved", "approved_by": "dpo"}
CLEAR = {"pii": False, **APPROVED}
MAIL = {"pii": True, "pii_category": "email", "sensitivity": "confidential", "masking_policy": "m", **APPROVED}
DX = MAIL | {"pii_category": "health", "sensitivity": "restricted"}
DDL = """CREATE SCHEMA raw; CREATE SCHEMA mart; CREATE SCHEMA util;
CREATE TABLE raw.customer (id int PRIMARY KEY, country text, mail text, dx text);
CREATE TABLE raw.disease (code text, label text);
"""
ADDRESS = "zq7marked@example.org"
ROWS = f"INSERT INTO raw.customer VALUES (7, 'AT', '{ADDRESS}', 'HIV');"


@dataclass
class PiiProject:
    work: Workspace

    def start(self, sql, ddl="", **top):
        tables = {
            "raw.customer": {"owner": "crm", "columns": {"id": CLEAR, "country": CLEAR, "mail": MAIL, "dx": DX}},
            "raw.disease": {"columns": {"code": CLEAR, "label": CLEAR}},
            "mart.v": {"owner": "bi", "protected": True},
        }
        self.work.write("schema.sql", DDL + ddl)
        self.work.tables(tables, ddl="schema.sql", pii={"models": "models", **top})
        self.model(sql)
        return self

    def model(self, sql):
        self.work.write("models/v.sql", sql)

    def entry(self, table="mart.v"):
        return yaml.safe_load((self.work.path / "ruleroute.yml").read_text())["tables"][table]

    def edit(self, *path, **values):
        """Sets keys of the mapping at that path. None takes one out."""
        whole = inner = yaml.safe_load((self.work.path / "ruleroute.yml").read_text())
        for key in path:
            inner = inner[key] if isinstance(key, int) else inner.setdefault(key, {})
        inner.update(values)
        for key in [key for key, value in values.items() if value is None]:
            del inner[key]
        self.work.write("ruleroute.yml", yaml.safe_dump(whole))

    def mark(self, column, **values):
        table, _, name = column.rpartition(".")
        self.edit("tables", table, "columns", name, **values)

    def columns(self, table="mart.v", **options):
        return {c.column: c for c in ruleroute.pii_propagate(**options).columns if c.table == table}

    def problems(self, **options):
        return [(problem.code, problem.column) for problem in ruleroute.pii_validate(**options).problems]
