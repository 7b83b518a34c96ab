"""The statements that change users' tables: the load, and the counters."""

from collections.abc import Sequence

from ruleroute.model.checks import COUNTERS
from ruleroute.model.rules import Severity
from ruleroute_postgres.pipeline.findings import STALE
from ruleroute_postgres.pipeline.relations import numbered, rejects
from ruleroute_postgres.pipeline.rows import ROW, RULE, address
from ruleroute_postgres.pipeline.scope import Subject
from ruleroute_postgres.text import bracketed, qualified, quote, quote_all


def insert(subject: Subject) -> str:
    """Columns that the source lacks are left to the target's defaults."""
    loaded, rows = subject.check.loaded, f"{subject['new']} AS r"
    if COUNTERS.keys() & loaded:
        rows += f"\nLEFT JOIN {bracketed(_counters([subject]))} AS c USING ({ROW})"
    values = ", ".join(f"coalesce(c.{name}, 0)" if name in COUNTERS else f"r.{quote(name)}" for name in loaded)
    return (
        f"INSERT INTO {qualified(subject.check.name)} ({quote_all(loaded)}) OVERRIDING SYSTEM VALUE\n"
        f"SELECT {values}\nFROM {rows}"
    )


def insert_together(group: Sequence[Subject]) -> str:
    """Foreign keys are tested at the end of a statement, so tables in a cycle are loaded by a single one."""
    inserts = ",\n".join(f"{s['inserted']} AS {bracketed(insert(s) + ' RETURNING 1')}" for s in group)
    return f"WITH {inserts}\nSELECT " + ", ".join(f"(SELECT count(*) FROM {s['inserted']})" for s in group)


def count_unchanged(subject: Subject) -> str:
    rejected = f"SELECT FROM {subject['rejected']} AS x WHERE x.{ROW} = c.{ROW}"
    return f"SELECT count(*) FROM {subject['copies']} AS c WHERE NOT EXISTS ({rejected})"


def update_counters(readers: Sequence[Subject]) -> str:
    """For one source, over all the targets that read it. Only rows whose counters change are written."""
    check = readers[0].check
    assert check.source is not None
    return (
        f"UPDATE {qualified(check.source.name)} AS s\n"
        f"SET {', '.join(f'{name} = c.{name}' for name in check.counters)}\n"
        f"FROM {bracketed(_counters(readers))} AS c\n"
        f"WHERE {address(check.source, 's')} = c.{ROW}\n"
        f"  AND ({quote_all(check.counters, 's.')}) IS DISTINCT FROM ({quote_all(check.counters, 'c.')})"
    )


def _counters(subjects: Sequence[Subject]) -> str:
    counts = ", ".join(f"count(*) FILTER (WHERE severity = '{code}') AS {name}" for name, code in COUNTERS.items())
    findings = "\nUNION ALL\n".join(f"SELECT {ROW}, {_severity(s)} AS severity FROM {s['found']}" for s in subjects)
    return f"SELECT {ROW}, {counts}\nFROM {bracketed(findings)} AS findings\nGROUP BY {ROW}"


def _severity(subject: Subject) -> str:
    """A tolerated finding counts as a warning."""
    information = ", ".join(str(n) for n, rule in numbered(subject) if rule.rule.severity is Severity.INFO)
    return (
        f"CASE WHEN {rejects(subject, subject['found'])} THEN 'E' "
        f"WHEN {RULE} IN ({information or 'NULL'}) THEN 'I' WHEN {RULE} <> {STALE} THEN 'W' END"
    )
