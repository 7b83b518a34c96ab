"""Judges the references among tables that depend on each other, or within one table."""

from collections.abc import Iterator

from ruleroute.model.conditions import ForeignKey
from ruleroute_postgres.conditions import joins
from ruleroute_postgres.pipeline.findings import Finder
from ruleroute_postgres.pipeline.helper_columns import ROW, STATE
from ruleroute_postgres.pipeline.rows import without
from ruleroute_postgres.pipeline.scope import Numbered, Relation, Scope, Subject
from ruleroute_postgres.pipeline.verdicts import is_strict, rejects
from ruleroute_postgres.text import bracketed


def circular_references(subject: Subject, scope: Scope) -> list[tuple[Numbered, ForeignKey, Subject]]:
    """The references whose parents are judged together with this table's rows, each with its parent."""
    return [
        ((number, rule), rule.condition, parent)
        for number, rule in subject.rules
        if isinstance(rule.condition, ForeignKey)
        and (parent := scope.incoming(subject, rule.condition.parent))
        and parent.group == subject.group
    ]


def found_in_cycle(group: list[Subject], scope: Scope, passing: dict[int, str]) -> Iterator[Relation]:
    """A rejected row takes its descendants with it, so the references inside a cycle are judged last.

    `candidates` pass all other rules, `orphans` have no parent among those, `fallen` are the orphans and
    their descendants, and `settled` is what remains.
    """
    circular = {subject.number: circular_references(subject, scope) for subject in group}
    for subject in group:
        late = {number for (number, _), _, _ in circular[subject.number]}
        rules = [(number, rule) for number, rule in subject.rules if number not in late]
        yield from Finder(subject, scope).relations(subject["early"], rules, passing)
        errors = f" AND {rejects(subject, subject['early'])}"
        current = f" AND {STATE} <> 'stale'" * (subject.check.staged and subject.check.table.spec.upsert)
        yield Relation(
            subject["candidates"], without(subject["rows"], subject["early"], errors) + current, materialized=False
        )
    seeds, edges = [], []
    candidates = {subject.number: subject["candidates"] for subject in group}
    for subject in (subject for subject in group if circular[subject.number]):
        finder, orphans = Finder(subject, scope), subject["orphans"]
        yield Relation(
            orphans, finder.findings([rule for rule, _, _ in circular[subject.number]], candidates, scan=False)
        )
        seeds.append(f"SELECT '{subject.number} ' || {ROW} AS id FROM {orphans} WHERE {rejects(subject, orphans)}")
        for rule, key, parent in circular[subject.number]:
            strict = is_strict(subject, orphans, rule)
            tests = " AND ".join([strict, *finder.applies(rule[1]), *finder.orphaned(key, {})])
            edges.append(
                f"SELECT '{subject.number} ' || c.{ROW} AS child, min('{parent.number} ' || p.{ROW}) AS parent\n"
                f"FROM {bracketed(f'SELECT * FROM {finder.rows} WHERE {tests}')} AS c\n"
                f"JOIN {parent['candidates']} AS p ON {joins(key, subject.check.name, scope.plan.schema, 'c', 'p')}\n"
                f"GROUP BY c.{ROW} HAVING count(*) = 1"
            )
    lead = group[0]
    yield Relation(lead["edges"], "\nUNION ALL\n".join(edges), indexes=("parent",))
    descent = "\nUNION\n".join([*seeds, f"SELECT child FROM {lead['edges']} JOIN fallen ON parent = id"])
    yield Relation(lead["fallen"], f"WITH RECURSIVE fallen AS {bracketed(descent)}\nSELECT id FROM fallen")
    for subject in group:
        stands = f"NOT EXISTS (SELECT FROM {lead['fallen']} AS x WHERE x.id = '{subject.number} ' || r.{ROW})"
        yield Relation(
            subject["settled"], f"SELECT * FROM {subject['candidates']} AS r\nWHERE {stands}", materialized=False
        )
    settled = {subject.number: subject["settled"] for subject in group}
    for subject in group:
        last = Finder(subject, scope).findings([rule for rule, _, _ in circular[subject.number]], settled, scan=False)
        yield Relation(
            subject["found"], "\nUNION ALL\n".join(filter(None, [f"SELECT * FROM {subject['early']}", last]))
        )
