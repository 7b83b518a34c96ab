"""Lays a plan out as a sequence of named queries. checks.sql, --no-store and stored runs all run these.

For table number n, `ruleroute_n_...` is:

    rows        the source's rows, as the target would store them
    copies      those of them that the target has already, unchanged
    others      the target's rows that have no such copy
    standing    the rows, but a copy with the target's values in the columns that the source lacks
    found       a row for each finding
    rejected    the ids of the rows with an E finding
    passing     the rows without one
    new         those of them that a load inserts
    with_batch  the target with all of the batch, for the subqueries of its own rules
    after       the target after the load, for the subqueries of later tables
"""

from collections.abc import Iterator, Sequence

from ruleroute.model.checks import COUNTERS
from ruleroute.model.conditions import ForeignKey, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.rules import Severity
from ruleroute_postgres.conditions import joins
from ruleroute_postgres.pipeline.findings import Finder, Numbered
from ruleroute_postgres.pipeline.rows import ROW, RULE, address, prepared_rows
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject
from ruleroute_postgres.text import bracketed, qualified, quote, quote_all

# In a tally, these stand where a rule's number would.
INPUT, REJECTED, UNSETTLED = -1, -2, -3

_HASHABLE = ("int2", "int4", "int8", "numeric", "text", "varchar", "bpchar", "uuid", "date")


def relations(scope: Scope, *, portable: bool = False) -> Iterator[Relation]:
    """With `portable`, nothing is assumed about what kind of relation a source is."""
    passing: dict[int, str] = {}
    for checks in scope.plan.groups:
        group = [scope.subjects[check.name] for check in checks]
        for subject in group:
            yield from _inputs(subject, scope, portable=portable)
        if any(circular_references(subject, scope) for subject in group):
            yield from _found_in_cycle(group, scope, passing)
        else:
            yield from (Relation(s["found"], Finder(s, scope).findings(numbered(s), passing)) for s in group)
        for subject in group:
            yield from _outputs(subject, scope)
            passing[subject.number] = subject["passing"]


def numbered(subject: Subject) -> list[Numbered]:
    return list(enumerate(subject.check.rules, 1))


def tally(subject: Subject, scope: Scope) -> str:
    """Rows of (table number, rule number, count)."""
    counts = {INPUT: subject["rows"], REJECTED: subject["rejected"]}
    if circular_references(subject, scope):
        counts[UNSETTLED] = f"{subject['settled']} JOIN {subject['rejected']} USING ({ROW})"
    return "\nUNION ALL ".join(
        [
            f"SELECT {subject.number}, {RULE}, count(*) FROM {subject['found']} GROUP BY {RULE}",
            *(f"SELECT {subject.number}, {kind}, count(*) FROM {rows}" for kind, rows in counts.items()),
        ]
    )


def as_one_query(parts: Sequence[Relation], query: str) -> str:
    ctes = (f"{r.name} AS {'' if r.materialized else 'NOT '}MATERIALIZED {bracketed(r.sql)}" for r in parts)
    return "WITH\n" + ",\n".join(ctes) + "\n" + query


def rejects(subject: Subject, found: str) -> str:
    """Whether a row of `found` is an E finding: of an E rule that is beyond its tolerance."""
    errors = [(number, rule) for number, rule in numbered(subject) if rule.rule.severity is Severity.ERROR]
    strict = ", ".join(str(number) for number, rule in errors if not rule.rule.tolerate)
    tests = [f"{RULE} IN ({strict})"] if strict else []
    tests += (f"{RULE} = {n} AND {_is_strict(subject, found, (n, rule))}" for n, rule in errors if rule.rule.tolerate)
    return f"({' OR '.join(tests)})" if tests else "false"


def _is_strict(subject: Subject, found: str, numbered_rule: Numbered) -> str:
    """Whether the rule's findings reject their rows."""
    number, rule = numbered_rule[0], numbered_rule[1].rule
    if rule.severity is not Severity.ERROR or not rule.tolerate:
        return "true" if rule.severity is Severity.ERROR else "false"
    count, limit = f"(SELECT count(*) FROM {found} WHERE {RULE} = {number})", f"{rule.tolerate.amount:f}"
    if rule.tolerate.percent:
        return f"{count} * 100 > {limit} * (SELECT count(*) FROM {subject['rows']})"
    return f"{count} > {limit}"


def _without(rows: str, ids: str, test: str = "") -> str:
    return f"SELECT * FROM {rows} AS r\nWHERE NOT EXISTS (SELECT FROM {ids} AS x WHERE x.{ROW} = r.{ROW}{test})"


def _inputs(subject: Subject, scope: Scope, *, portable: bool) -> Iterator[Relation]:
    check = subject.check
    row_id = address(check.source, "s") if check.source and not portable else None
    # A source that this run loads into must be read as it was.
    loaded_into = check.staged and scope.incoming(subject, check.table.source) is not None
    yield Relation(subject["rows"], prepared_rows(check, row_id or "row_number() OVER ()"), not row_id or loaded_into)
    if not check.staged:
        return
    same_key = " AND ".join(f"t.{quote(column)} = r.{quote(column)}" for column in check.match) or "false"
    if check.target:
        # As text, because not every type has an equality.
        compared = [column for column in check.loaded if column not in COUNTERS]
        identical = f"ROW({quote_all(compared, 't.')})::text = ROW({quote_all(compared, 'r.')})::text"
    else:
        identical = "to_jsonb(t.*) = to_jsonb(jsonb_populate_record(t.*, to_jsonb(r.*)))"
    yield Relation(
        subject["copies"],
        f"SELECT {quote_all([ROW, *check.match])} FROM {subject['rows']} AS r\n"
        f"WHERE EXISTS (SELECT FROM {subject.target} AS t WHERE {same_key}\n    AND {identical})",
    )
    yield Relation(
        subject["others"],
        f"SELECT * FROM {subject.target} AS t\n"
        f"WHERE NOT EXISTS (SELECT FROM {subject['copies']} AS r WHERE {same_key})",
        materialized=False,
    )
    if check.target and len(check.loaded) < len(check.target.columns):
        columns = check.target.columns
        yield Relation(
            subject["standing"],
            f"SELECT {quote_all([ROW, *columns])} FROM {bracketed(_without(subject['rows'], subject['copies']))} AS r\n"
            f"UNION ALL\nSELECT r.{ROW}, {quote_all(columns, 't.')}\n"
            f"FROM {subject['copies']} AS r JOIN {subject.target} AS t ON {same_key}",
            materialized=False,
        )
    yield from _as_table(subject, scope, "with_batch", subject["others"], subject["rows"])


def _outputs(subject: Subject, scope: Scope) -> Iterator[Relation]:
    errors = f"{ROW} IS NOT NULL AND {rejects(subject, subject['found'])}"
    yield Relation(subject["rejected"], f"SELECT DISTINCT {ROW} FROM {subject['found']}\nWHERE {errors}")
    if subject.check.staged:
        yield Relation(subject["passing"], _without(subject["rows"], subject["rejected"]), materialized=False)
        yield Relation(subject["new"], _without(subject["passing"], subject["copies"]), materialized=False)
        yield from _as_table(subject, scope, "after", qualified(subject.check.name), subject["new"])


def _as_table(subject: Subject, scope: Scope, part: str, old: str, new: str) -> Iterator[Relation]:
    """Old and new rows under the target's columns, if any subquery is going to read them."""
    name, target = subject.check.name, subject.check.target
    readers = [s for s in scope.subjects.values() if (s.group == subject.group) == (part == "with_batch")]
    trees = [
        expression.tree
        for rule in (rule for reader in readers if reader.check.staged for rule in reader.check.rules)
        if rule.reads.subquery and name in rule.reads.tables
        for expression in filter(None, [*expressions_of(rule.condition), rule.where])
    ]
    nodes = [node for tree in trees for node in tree.walk()]
    if not any(node.op is Op.TABLE and TableName(*node.name) == name for node in nodes):
        return
    if target is None:
        shaped = f"SELECT t.* FROM {new} AS r, jsonb_populate_record(NULL::{qualified(name)}, to_jsonb(r.*)) AS t"
        joined = set()
    else:
        shaped = f"SELECT {quote_all(target.columns)} FROM {new}"
        equated = {arg.text for node in nodes if node.name == ("=",) for arg in node.args if arg.op is Op.INNER}
        joined = {
            column.name for column in target.columns.values() if column.name in equated and column.type in _HASHABLE
        }
    yield Relation(subject[f"{part}_rows"], shaped, indexes=tuple(sorted(joined)))
    yield Relation(
        subject[part], f"SELECT * FROM {old}\nUNION ALL\nSELECT * FROM {subject[f'{part}_rows']}", materialized=False
    )


def circular_references(subject: Subject, scope: Scope) -> list[tuple[Numbered, ForeignKey, Subject]]:
    """The references whose parents are judged together with this table's rows, each with its parent."""
    return [
        ((number, rule), rule.condition, parent)
        for number, rule in numbered(subject)
        if isinstance(rule.condition, ForeignKey)
        and (parent := scope.incoming(subject, rule.condition.parent))
        and parent.group == subject.group
    ]


def _found_in_cycle(group: list[Subject], scope: Scope, passing: dict[int, str]) -> Iterator[Relation]:
    """A rejected row takes its descendants with it, so the references inside a cycle are judged last.

    `candidates` pass all other rules, `orphans` have no parent among those, `fallen` are the orphans and
    their descendants, and `settled` is what remains.
    """
    circular = {subject.number: circular_references(subject, scope) for subject in group}
    for subject in group:
        late = {number for (number, _), _, _ in circular[subject.number]}
        rules = [(number, rule) for number, rule in numbered(subject) if number not in late]
        yield Relation(subject["early"], Finder(subject, scope).findings(rules, passing))
        errors = f" AND {rejects(subject, subject['early'])}"
        yield Relation(subject["candidates"], _without(subject["rows"], subject["early"], errors), materialized=False)
    seeds, edges = [], []
    candidates = {subject.number: subject["candidates"] for subject in group}
    for subject in (subject for subject in group if circular[subject.number]):
        finder, orphans = Finder(subject, scope), subject["orphans"]
        yield Relation(
            orphans, finder.findings([rule for rule, _, _ in circular[subject.number]], candidates, scan=False)
        )
        seeds.append(f"SELECT '{subject.number} ' || {ROW} AS id FROM {orphans} WHERE {rejects(subject, orphans)}")
        for rule, key, parent in circular[subject.number]:
            strict = _is_strict(subject, orphans, rule)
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
