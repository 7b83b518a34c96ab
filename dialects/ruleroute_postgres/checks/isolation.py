"""Sets apart the rows on which a rule raises an error. For rule number n, a table then has two more relations:

raised_n  the ids of those rows, each with its error
sound_n   the other rows that have the rule's values
"""

from collections.abc import Iterator, Sequence

from ruleroute.model.check_plan import AggregateCheck, Check, DuplicateCheck, KeyCheck, RowCheck, WindowCheck
from ruleroute.model.conditions import NotNull, Predicate, expressions_of
from ruleroute.model.expression import Op
from ruleroute.sql.graph.findings import GraphRenderer
from ruleroute.sql.graph.relations import Relation, without
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import where
from ruleroute_postgres.checks.prefilter import raising_rows
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.checks.trials import trial
from ruleroute_postgres.sql.text import bracketed, quote_all

ERROR = "ruleroute_error"


def probe(renderer: GraphRenderer[PostgresTable], check: Check) -> str | None:
    """A query that raises if the rule does."""
    if isinstance(check, WindowCheck | AggregateCheck):
        return f"SELECT count(*) FROM {bracketed(renderer.findings_of(check, {}))} AS findings"
    fallible = _fallible_part(renderer, check)
    if fallible is None:
        return None
    return f"SELECT count({fallible}) FROM {renderer.rows}{where(renderer.table.has_values(check.needs))}"


def probe_of_all(renderer: GraphRenderer[PostgresTable], checks: Sequence[RowCheck]) -> str:
    return f"SELECT count(ARRAY[{', '.join(map(renderer.row_check, checks))}]) FROM {renderer.rows}"


def probe_of_target(renderer: GraphRenderer[PostgresTable], check: Check) -> str | None:
    """A query that raises if a key does on the rows that the target has already."""
    table = renderer.table
    if not (isinstance(check, KeyCheck) and table.check.staged):
        return None
    terms = renderer.key_terms(check)
    parts = ", ".join(terms.keys.values())
    return f"SELECT sum(num_nulls({parts})) FROM {table.target} AS {table.alias}{where(terms.scoped)}"


def isolated(renderer: GraphRenderer[PostgresTable], check: Check) -> Iterator[Relation]:
    table = renderer.table
    number = check.number
    assert table.check.source
    assert table.check.target
    names = set(check.rule.reads.columns)
    if isinstance(check, DuplicateCheck):
        for term in check.order:
            names.update(node.text for node in term.value.tree.walk() if node.op is Op.OWN)
    columns = {**table.check.source.columns, **table.check.target.columns}
    inputs = [column for column in columns.values() if column.name in names]
    fallible = _fallible_part(renderer, check) or "true"
    tried = trial(table[f"raises_{number}"], inputs, table.alias, fallible, "boolean")
    has_values = table.has_values(check.needs)
    given = f"SELECT {quote_all([ROW, *(column.name for column in inputs)])} FROM {renderer.rows}{where(has_values)}"
    narrowed = raising_rows(table[f"tried_{number}"], given, table.alias, fallible)
    errors = f"SELECT {ROW}, {tried.call} AS {ERROR} FROM {bracketed(narrowed.sql)} AS {table.alias} OFFSET 0"
    raised = f"SELECT * FROM {bracketed(errors)} AS tried WHERE {ERROR} IS NOT NULL"
    yield Relation(table[f"raised_{number}"], raised, setup=(*narrowed.setup, tried.create))
    others = without(table["rows"], table[f"raised_{number}"])
    yield Relation(table[f"sound_{number}"], " AND ".join([others, *has_values]))


def _fallible_part(renderer: GraphRenderer[PostgresTable], check: Check) -> str | None:
    """An expression that evaluates all of the rule that can raise on a row."""
    condition = check.rule.condition
    applies = renderer.where_of(check)
    if isinstance(condition, NotNull) and applies is None:
        return None
    if isinstance(condition, NotNull | Predicate):
        return renderer.syntax.violation(renderer.condition(check), applies, renderer.table.check.target)
    parts = list(expressions_of(condition))
    if isinstance(check, DuplicateCheck):
        parts += [term.value for term in check.order]
    computed = [f"({renderer.seen(part).sql})" for part in parts if not part.column]
    scoped = renderer.scoped(check)
    if not computed:
        return scoped[0] if scoped else None
    test = renderer.syntax.none_null(computed)
    return f"CASE WHEN {scoped[0]} THEN {test} END" if scoped else test
