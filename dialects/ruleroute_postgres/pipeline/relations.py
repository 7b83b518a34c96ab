"""Lays a plan out as a sequence of named queries. checks.sql, --no-store and stored runs all run these.

For table number n, `ruleroute_n_...` is:

    origin      the source's rows as they came, where those must be copied
    respelled   the same with plain dates and numbers, where its text has others
    seen        the ids of those that an earlier load of the same input has taken
    suspects    those of them in which a value may not convert, where only trying tells
    repeated    the ids of the copies that `repeats: collapse` leaves out
    rows        the others, as the target would store them; in an upsert, merged with its rows
    copies      those of them that the target has already, unchanged
    others      the target's rows that have no such copy; in an upsert, no newer version
    standing    the rows, but a copy with the target's values in the columns that the source lacks
    found       a row for each finding
    rejected    the ids of the rows with an E finding
    passing     the rows without one
    new         those of them that a load inserts
    changed     those of them that it updates
    with_batch  the target with all of the batch, for the subqueries of its own rules
    after       the target after the load, for the subqueries of later tables
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from ruleroute.model.conditions import ForeignKey, Unique, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute_postgres.pipeline.cycles import circular_references, found_in_cycle
from ruleroute_postgres.pipeline.findings import Finder
from ruleroute_postgres.pipeline.helper_columns import FAULTS, ROW, RULE, STATE
from ruleroute_postgres.pipeline.matching import has_key, identical, is_seen, same_row
from ruleroute_postgres.pipeline.origins import copied, origin
from ruleroute_postgres.pipeline.rows import prepared, respelled, without
from ruleroute_postgres.pipeline.scope import Relation, Scope, Subject
from ruleroute_postgres.pipeline.verdicts import rejects
from ruleroute_postgres.pipeline.whole_batch import measures
from ruleroute_postgres.text import bracketed, qualified, quote_all

_HASHABLE = ("int2", "int4", "int8", "numeric", "text", "varchar", "bpchar", "uuid", "date")


class Count(IntEnum):
    """In a tally, these stand where a rule's number would. All but the last are fields of Tally."""

    INPUT = -1
    REJECTED = -2
    REPEATED = -3
    DUPLICATES = -4
    ORPHANS = -5
    NEW = -6
    CHANGED = -7
    UNCHANGED = -8
    STALE = -9
    GONE = -10
    UNSETTLED = -11


def relations(scope: Scope, *, portable: bool = False) -> Iterator[Relation]:
    """With `portable`, nothing is assumed about what kind of relation a source is."""
    for group in scope.groups:
        for subject in group:
            yield from copied(subject, scope, portable=portable)
            yield from respelled(subject, scope)
            yield from inputs(subject, scope, portable=portable)
        yield from judgements(group, scope)


def judgements(group: list[Subject], scope: Scope) -> Iterator[Relation]:
    passing = {other.number: other["passing"] for other in scope.subjects.values() if other.group < group[0].group}
    if any(circular_references(subject, scope) for subject in group):
        yield from found_in_cycle(group, scope, passing)
    else:
        for subject in group:
            yield from Finder(subject, scope).relations(subject["found"], subject.rules, passing)
    for subject in group:
        yield from _outputs(subject, scope)


def tallies(scope: Scope, *, loading: bool) -> str:
    """Rows of (table number, rule number or Count, count)."""
    queries = []
    for subject in scope.subjects.values():
        queries.append(f"SELECT {subject.number}, {RULE}, count(*) FROM {subject['found']} GROUP BY {RULE}")
        counts = _counted(subject, scope) | (_outcomes(subject) if loading else {})
        queries += (f"SELECT {subject.number}, {kind}, count(*) {rows}" for kind, rows in counts.items())
        queries += measures(subject, scope)
    return "\nUNION ALL ".join(queries)


def _counted(subject: Subject, scope: Scope) -> dict[Count, str]:
    spec = subject.check.table.spec
    # From the source itself where a step in between could lose or double rows, so that the sum is a real test.
    source = origin(subject, scope)[1] if subject.check.staged else f"FROM {subject['rows']}"
    counts = {Count.INPUT: source, Count.REJECTED: f"FROM {subject['rejected']}"}
    if spec.collapse:
        counts[Count.REPEATED] = f"FROM {subject['repeated']}"
    if keys := [_duplicates(subject, n, r.condition) for n, r in subject.rules if isinstance(r.condition, Unique)]:
        counts[Count.DUPLICATES] = f"FROM (SELECT DISTINCT {ROW} FROM ({' UNION ALL '.join(keys)}) AS f) AS r"
    if numbers := ", ".join(str(n) for n, rule in subject.rules if isinstance(rule.condition, ForeignKey)):
        counts[Count.ORPHANS] = f"FROM (SELECT DISTINCT {ROW} FROM {subject['found']} WHERE {RULE} IN ({numbers})) AS r"
    if subject.repeats_input and (gone := _gone(subject)):
        counts[Count.GONE] = gone
    if circular_references(subject, scope):
        counts[Count.UNSETTLED] = f"FROM {subject['settled']} JOIN {subject['rejected']} USING ({ROW})"
    return counts


def _duplicates(subject: Subject, number: int, key: Unique) -> str:
    """A row with NULL in its primary key has a finding of that rule too, but is no duplicate."""
    found = f"SELECT {ROW} FROM {subject['found']} AS f WHERE {RULE} = {number}"
    columns = [name for name in key.columns or () if key.primary and name not in subject.check.drawn]
    if not columns:
        return found
    whole = f"SELECT FROM {subject['rows']} AS r WHERE r.{ROW} = f.{ROW} AND num_nulls({quote_all(columns, 'r.')}) = 0"
    return f"{found} AND EXISTS ({whole})"


def _as_given(subject: Subject) -> str:
    """Whether the target's row `t` has what the source itself gives for `r`.

    A default or a `from` can change, and a trigger can have rewritten a value.
    """
    check = subject.check
    assert check.target
    unsure = {*check.omissible, *(name for trigger in check.target.triggers for name in trigger.sets)}
    return identical(check, [name for name, value in check.mapping.items() if value.column and name not in unsure])


def _gone(subject: Subject) -> str | None:
    """There is no knowing where the rows of any but a plain view have gone."""
    target = subject.check.target
    if target is None or (target.kind == "view" and not target.base):
        return None
    stands = f"EXISTS (SELECT FROM {subject.target} AS t WHERE {_as_given(subject)})"
    return f"FROM {subject['rows']} AS r WHERE {is_seen(subject)} AND NOT {stands}"


def _outcomes(subject: Subject) -> dict[Count, str]:
    if not subject.check.table.spec.upsert:
        copies = bracketed(without(subject["copies"], subject["rejected"]))
        left_out = f"(SELECT count(DISTINCT {ROW}) FROM {_left_out(subject)} AS x)"
        return {Count.NEW: f"- {left_out} FROM {subject['rows']}", Count.UNCHANGED: f"FROM {copies} AS r"}
    states = {Count.NEW: "new", Count.CHANGED: "updated", Count.UNCHANGED: "unchanged', 'seen", Count.STALE: "stale"}
    passed = bracketed(without(subject["rows"], subject["rejected"]))
    return {kind: f"FROM {passed} AS r WHERE {STATE} IN ('{state}')" for kind, state in states.items()}


def _left_out(subject: Subject) -> str:
    """The ids of the rows that an insert passes over."""
    return f"(SELECT {ROW} FROM {subject['rejected']} UNION ALL SELECT {ROW} FROM {subject['copies']})"


def as_one_query(parts: Sequence[Relation], query: str) -> str:
    ctes = (f"{r.name} AS {'' if r.materialized else 'NOT '}MATERIALIZED {bracketed(r.sql)}" for r in parts)
    return "WITH\n" + ",\n".join(ctes) + "\n" + query


def inputs(subject: Subject, scope: Scope, *, portable: bool = False) -> Iterator[Relation]:
    check = subject.check
    yield from prepared(subject, scope, portable=portable)
    if not check.staged:
        return
    same_key = same_row(check, "t", "r")
    if check.table.spec.upsert:
        current = f"(SELECT * FROM {subject['rows']} WHERE {STATE} NOT IN ('stale', 'seen')) AS r"
        yield from _as_table(subject, scope, "with_batch", _lacking(subject, current), current)
        return
    same = (
        identical(check, [name for name in check.loaded if name not in check.minted])
        if check.target
        else "to_jsonb(t.*) = to_jsonb(jsonb_populate_record(t.*, to_jsonb(r.*)))"
    )
    whole = f"{FAULTS} IS NULL AND " * bool(subject.fallible)
    listed = f"SELECT {quote_all([ROW, *check.match_reads])} FROM {subject['rows']} AS r"
    copies = (
        f"{listed}\nWHERE EXISTS (SELECT FROM {subject.target} AS t)\n"
        f"  AND {whole}EXISTS (SELECT FROM {subject.target} AS t WHERE {same_key}\n    AND {same})"
    )
    others = _lacking(subject, f"{subject['copies']} AS r")
    if subject.repeats_input:
        copies += f" AND {has_key(check, 'r')}\nUNION ALL\n{listed} WHERE {is_seen(subject)}"
        seen = f"SELECT FROM {subject['rows']} AS r WHERE {is_seen(subject)}"
        others += f"\n  AND NOT EXISTS ({seen} AND {_as_given(subject)})"
    yield Relation(subject["copies"], copies)
    yield Relation(subject["others"], others, materialized=False)
    if check.target and check.has_unloaded:
        own = [ROW, *check.carried, *subject.helpers]
        columns, uncopied = check.target.columns, bracketed(without(subject["rows"], subject["copies"]))
        yield Relation(
            subject["standing"],
            f"SELECT {quote_all([*own, *columns])} FROM {uncopied} AS r\n"
            f"UNION ALL\nSELECT {quote_all(own, 'r.')}, {quote_all(columns, 't.')}\n"
            f"FROM {subject['rows']} AS r JOIN {subject.target} AS t ON {same_key}\n"
            f"WHERE r.{ROW} IN (SELECT {ROW} FROM {subject['copies']})",
            materialized=False,
        )
    yield from _as_table(subject, scope, "with_batch", f"SELECT * FROM {subject['others']}", f"{subject['rows']} AS r")


def _lacking(subject: Subject, rows: str) -> str:
    """The target's rows that none of these, called `r`, stands for."""
    same = same_row(subject.check, "t", "r")
    return f"SELECT * FROM {subject.target} AS t\nWHERE NOT EXISTS (SELECT FROM {rows} WHERE {same})"


def _outputs(subject: Subject, scope: Scope) -> Iterator[Relation]:
    errors = f"{ROW} IS NOT NULL AND {rejects(subject, subject['found'])}"
    yield Relation(subject["rejected"], f"SELECT DISTINCT {ROW} FROM {subject['found']}\nWHERE {errors}")
    if not subject.check.staged:
        return
    passing = without(subject["rows"], subject["rejected"])
    if not subject.check.table.spec.upsert:
        yield Relation(subject["passing"], passing, materialized=False)
        yield Relation(subject["new"], without(subject["rows"], _left_out(subject)), materialized=False)
        old = f"SELECT * FROM {qualified(subject.check.name)}"
        yield from _as_table(subject, scope, "after", old, f"{subject['new']} AS r")
        return
    yield Relation(subject["passing"], f"{passing} AND {STATE} <> 'stale'", materialized=False)
    for part, state in (("new", "new"), ("changed", "updated")):
        yield Relation(
            subject[part], f"SELECT * FROM {subject['passing']} WHERE {STATE} = '{state}'", materialized=False
        )
    current = f"(SELECT * FROM {subject['passing']} WHERE {STATE} <> 'seen') AS r"
    yield from _as_table(subject, scope, "after", _lacking(subject, current), current)


def _as_table(subject: Subject, scope: Scope, part: str, old: str, new: str) -> Iterator[Relation]:
    """Old and new rows under the target's columns, if any subquery is going to read them."""
    name, target = subject.check.name, subject.check.target
    readers = [s for s in scope.subjects.values() if (s.group == subject.group) == (part == "with_batch")]
    trees = [
        expression.tree
        for rule in (rule for reader in readers if reader.check.staged for rule in reader.check.all_rules)
        if rule.reads.subquery and name in rule.reads.tables
        for expression in filter(None, [*expressions_of(rule.condition), rule.where])
    ]
    nodes = [node for tree in trees for node in tree.walk()]
    if not any(node.op is Op.TABLE and TableName(*node.name) == name for node in nodes):
        return
    if target is None:
        shaped = f"SELECT t.* FROM {new}, jsonb_populate_record(NULL::{qualified(name)}, to_jsonb(r.*)) AS t"
        joined = set()
    else:
        shaped = f"SELECT {quote_all(target.columns)} FROM {new}"
        equated = {arg.text for node in nodes if node.name == ("=",) for arg in node.args if arg.op is Op.INNER}
        joined = {
            column.name for column in target.columns.values() if column.name in equated and column.type in _HASHABLE
        }
    yield Relation(subject[f"{part}_rows"], shaped, indexes=tuple(sorted(joined)))
    yield Relation(subject[part], f"{old}\nUNION ALL\nSELECT * FROM {subject[f'{part}_rows']}", materialized=False)
