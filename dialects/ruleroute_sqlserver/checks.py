"""Writes the checks as T-SQL that counts each rule's findings."""

from ruleroute.model.checks import CheckPlan, TableCheck
from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.routes import RoutedRule
from ruleroute_sqlserver.conditions import key_sql, violation
from ruleroute_sqlserver.text import comment, literal, qualified, quote

_HEADER = """\
-- checks.sql, written by ruleroute: counts each rule's findings, and changes nothing.
-- Run it with sqlcmd -b -f 65001 -i. Values are judged as the source holds them, and a parent
-- counts if it is in its target or anywhere in its source.

SET NOCOUNT, QUOTED_IDENTIFIER ON;
GO"""


def checks_script(plan: CheckPlan) -> str:
    sources = {check.name: check.table.source for check in plan.tables if check.staged}
    batches = []
    for check in (check for check in plan.tables if check.rules):
        local = [rule for rule in check.rules if _is_row_local(rule)]
        queries = [_scan(check, local)] if local else []
        for rule in (rule for rule in check.rules if not _is_row_local(rule)):
            parents = []
            if isinstance(key := rule.condition, ForeignKey):
                parents = [key.parent, *([sources[key.parent]] if check.staged and key.parent in sources else [])]
            counted = _count(check, rule, [qualified(parent) for parent in parents])
            queries.append(f"{comment(rule.rule.name)}\nSELECT {_labels(check, rule)}, ({counted})")
        body = "\nUNION ALL\n".join(queries)
        columns = "table_name, [rule], severity, findings"
        batches.append(f"{comment(str(check.name))}\nSELECT * FROM (\n{body}\n) AS result ({columns});\nGO")
    return "\n\n".join([_HEADER, *batches]) + "\n"


def _is_row_local(rule: RoutedRule) -> bool:
    """SQL Server allows no subquery inside an aggregate, so such a rule is counted apart."""
    reads = rule.reads
    return isinstance(rule.condition, NotNull | Predicate) and not (
        reads.subquery or reads.window or reads.behaviour.aggregate
    )


def _rows(check: TableCheck) -> str:
    return f"{qualified(check.table.source)} AS {quote(check.name.name)}"


def _labels(check: TableCheck, rule: RoutedRule) -> str:
    return f"{literal(str(check.name))}, {literal(rule.rule.name)}, '{rule.rule.severity}'"


def _scan(check: TableCheck, rules: list[RoutedRule]) -> str:
    counts, rows = [], []
    for number, rule in enumerate(rules, 1):
        assert isinstance(rule.condition, NotNull | Predicate)
        test = violation(rule.condition, rule.where)
        counts.append(f"    {comment(rule.rule.name)}\n    COUNT_BIG(CASE WHEN {test} THEN 1 END) AS r{number}")
        rows.append(f"    ({_labels(check, rule)}, scan.r{number})")
    return (
        "SELECT v.* FROM (SELECT\n" + ",\n".join(counts) + f"\n    FROM {_rows(check)}\n) AS scan\n"
        "CROSS APPLY (VALUES\n" + ",\n".join(rows) + "\n) AS v (table_name, [rule], severity, findings)"
    )


def _count(check: TableCheck, rule: RoutedRule, parents: list[str]) -> str:
    alias, condition = quote(check.name.name), rule.condition
    tests = [f"({rule.where.sql})"] if rule.where else []
    if isinstance(condition, ForeignKey):
        pairs = zip(condition.columns, condition.parent_columns, strict=True)
        joined = " AND ".join(f"ruleroute_parent.{quote(theirs)} = {alias}.{quote(own)}" for own, theirs in pairs)
        present = [f"{quote(column)} IS NOT NULL" for column in condition.columns if column not in condition.flags_null]
        tests += [f"({' OR '.join(present)})"] if condition.match_full else present
        tests += (f"NOT EXISTS (SELECT 1 FROM {parent} AS ruleroute_parent WHERE {joined})" for parent in parents)
        return f"SELECT COUNT_BIG(*) FROM {_rows(check)}{_where(tests)}"
    if isinstance(condition, Unique):
        return _duplicates(check, condition, tests)
    assert isinstance(condition, NotNull | Predicate)
    judged = f"SELECT CASE WHEN {violation(condition, None)} THEN 1 END AS broken FROM {_rows(check)}{_where(tests)}"
    return f"SELECT COUNT_BIG(broken) FROM (\n    {judged}\n) AS judged"


def _duplicates(check: TableCheck, key: Unique, tests: list[str]) -> str:
    parts = [key_sql(part) for part in key.keys]
    names = [f"k{number}" for number in range(1, len(parts) + 1)]
    if not key.nulls_equal and not key.primary:
        tests = [*tests, *(f"{part} IS NOT NULL" for part in parts)]
    origins = [(1, _rows(check)), *([(0, qualified(check.name))] if check.staged else [])]
    members = "\n    UNION ALL ".join(
        f"SELECT {n}, {', '.join(parts)} FROM {rows}{_where(tests)}" for n, rows in origins
    )
    bad = [f"COUNT_BIG(*) > {key.max_occurrence}", *(f"{name} IS NULL" for name in names if key.primary)]
    return (
        f"SELECT COALESCE(SUM(size), 0) FROM (SELECT SUM(CAST(incoming AS bigint)) AS size FROM (\n    {members}\n"
        f") AS members (incoming, {', '.join(names)}) GROUP BY {', '.join(names)} HAVING {' OR '.join(bad)}) AS bad"
    )


def _where(tests: list[str]) -> str:
    return "\n    WHERE " + "\n      AND ".join(tests) if tests else ""
