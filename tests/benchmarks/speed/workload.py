"""A dirty table and its rules, in a form that belongs to no tool. The data is a pure function of the number of rows."""

import json
from dataclasses import dataclass


def rule(name, severity, kind, column, dirt, **args):
    """`dirt` is the SQL value planted in `column` to break the rule. A key may have `more` columns."""
    return {"name": name, "severity": severity, "kind": kind, "column": column, "dirt": dirt, "more": [], **args}


def key_of(r):
    return [r["column"], *r["more"]]


def is_row_local(r):
    return r["kind"] not in ("unique", "reference")


def violation(r):
    """SQL that is true for a row breaking a row-local rule. NULL breaks only not_null."""
    c, kind = r["column"], r["kind"]
    if kind == "not_null":
        return f"{c} IS NULL"
    if kind == "enum":
        return f"{c} NOT IN ({', '.join(map(repr, r['values']))})"
    if kind == "regex":
        return f"{c} !~ '{r['pattern']}'"
    if kind == "compare":
        return f"{c} < {r['at_least']}"
    bounds = {"min": "< {}", "max": "> {}", "min_days": "< current_date + {}", "max_days": "> current_date + {}"}
    return " OR ".join(f"{c} {test.format(r[k])}" for k, test in bounds.items() if k in r)


@dataclass(frozen=True)
class Workload:
    name: str
    # By name: the type, and the clean value of row g.
    columns: dict
    rules: list
    parents: str

    @property
    def table(self):
        return f"staging.{self.name}"

    @property
    def names(self):
        return ", ".join(["row_id", *self.columns])

    def bad_rows(self, r):
        """FROM and WHERE. Every member of a group of duplicates counts."""
        key = ", ".join(key_of(r))
        if r["kind"] == "unique":
            where = f"({key}) IN (SELECT {key} FROM {self.table} GROUP BY {key} HAVING count(*) > 1)"
        elif r["kind"] == "reference":
            pairs = " AND ".join(f"p.{k} = o.{c}" for k, c in zip(r["key"].split(", "), key_of(r), strict=True))
            where = f"({key}) IS NOT NULL AND NOT EXISTS (SELECT FROM ref.{r['table']} p WHERE {pairs})"
        else:
            where = violation(r)
        return f"FROM {self.table} o WHERE {where}"

    def rows_sql(self, rows, of_hex="('x' || {})::bit(28)::int"):
        """1% of the rows get one planted defect, and a fifth of those a second one."""

        def value(column):
            kind, clean = self.columns[column]
            dirt = " ".join(
                f"WHEN {i} IN (d1, d2) THEN {r['dirt']}" for i, r in enumerate(self.rules) if r["column"] == column
            )
            return f"(CASE WHEN d1 IS NULL THEN {clean} {dirt} ELSE {clean} END)::{kind} AS {column}"

        count = len(self.rules)
        hashed = of_hex.format("left(md5(g::text), 7)")
        return f"""
        WITH hashed AS MATERIALIZED (
            SELECT g, {hashed} AS h FROM generate_series(1::bigint, {rows}) AS s (g)
        ), defects AS (
            SELECT g, CASE WHEN h % 100 = 0 THEN h / 100 % {count + 1} % {count} END AS d1,
                      CASE WHEN h % 500 = 0 THEN h / {100 * (count + 1)} % {count} END AS d2 FROM hashed
        )
        SELECT g AS row_id, {", ".join(map(value, self.columns))} FROM defects"""

    def setup_sql(self, rows):
        return f"""
        CREATE SCHEMA ref; CREATE SCHEMA staging; CREATE SCHEMA core; CREATE SCHEMA dq; {self.parents};
        CREATE TABLE {self.table} AS
        SELECT *, 0 AS sys_error, 0 AS sys_warning, 0 AS sys_info FROM ({self.rows_sql(rows)}) AS drawn;
        ALTER TABLE {self.table} ADD PRIMARY KEY (row_id);
        CREATE TABLE core.{self.name} AS SELECT {self.names} FROM {self.table} WITH NO DATA;
        ALTER TABLE core.{self.name} ADD PRIMARY KEY (row_id);
        CREATE TABLE dq.finding (rule text, severity char(1), row_id bigint, bad_value text)"""

    def rule_file(self, path, *, source=None, table=None, more=()):
        """Without a `source`, the staging table or another `table` is checked where it stands."""

        def body(r):
            if r["kind"] in ("not_null", "unique"):
                return {r["kind"]: key_of(r)}
            if r["kind"] == "reference":
                return {"foreign_key": key_of(r), "references": f"ref.{r['table']} ({r['key']})"}
            return {"fail_when": violation(r)}

        rules = [*({"name": r["name"], "severity": r["severity"], **body(r)} for r in self.rules), *more]
        entry = {"key": "row_id", "rules": rules} | ({"source": source} if source else {})
        name = f"core.{self.name}" if source else table or self.table
        path.write_text(json.dumps({"tables": {name: entry}}, indent=1))
        return path
