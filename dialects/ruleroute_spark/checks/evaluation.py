"""Creates a run's relations, and says which rule is to blame where that fails."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ruleroute.checks.plan import isolating
from ruleroute.diagnostics import RunError, refusal
from ruleroute.model import stamps
from ruleroute.model.batch import Query
from ruleroute.model.check_plan import Check, KeyCheck, Measure, RowCheck
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import Predicate
from ruleroute.model.feeds import HOLDS_NUL, FileFeed
from ruleroute.sql.graph.relations import Relation, view, without
from ruleroute.sql.helper_columns import MALFORMED, ROW
from ruleroute.sql.syntax import only_if, where
from ruleroute.support.progress import report
from ruleroute_spark.checks.renderer import SparkGraph, SparkRenderer
from ruleroute_spark.checks.spelling import refuse_unsortable, respell
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.errors import ERRORS, OF_SQL, describe, doing, is_of_values
from ruleroute_spark.language.types import TYPE_PREFIX
from ruleroute_spark.sources.origins import PLACES, Origin, Origins
from ruleroute_spark.sql.text import any_of, literal, quote, select_list

_AS_IT_STANDS = "Spark refuses it as it stands. If a column is taken for text, give it a `type`."
_CANNOT_GUARD = "If some rows cause this, guard the expression with CASE or NULLIF, or with `where`."


def evaluate(graph: SparkGraph, origins: Origins) -> None:
    for group in graph.groups:
        for table in group:
            with doing(f"read {table.check.table.source} for {table.check.name}"):
                table.source = _read(table, origins)
                _refuse_partial(table)
                graph.made.create(_named(table))
                refuse_unsortable(table)
                respell(table)
                for relation in graph.prepared(table):
                    graph.made.create(relation)
        report(f"Checking {', '.join(str(table.check.name) for table in group)}")
        with doing("run the checks"), blaming([graph.renderer(table) for table in group]):
            for table in group:
                for relation in _isolated(graph.renderer(table)):
                    graph.made.create(relation)
            for relation in graph.checked(group):
                graph.made.create(relation)


def _read(table: SparkTable, origins: Origins) -> Origin:
    check = table.check
    if isinstance(check.feed, FileFeed):
        return origins.of_feed(check.feed)
    scan = table.plan.scan
    report(f"Reading {scan.source}")
    rows = table.made.spark.table(table.syntax.qualified(scan.source))
    if scan.batch:
        assert check.source
        storage = table.syntax.storage(check.source.columns[scan.batch.column])
        rows = rows.where(f"{quote(scan.batch.column)} = TRY_CAST({literal(scan.batch.value)} AS {storage})")
    return origins.of_table(rows, _read_columns(check))


def _refuse_partial(table: SparkTable) -> None:
    """Spark gives NULL for a column that a file lacks, where the target would keep its value or take its default."""
    check = table.check
    assert check.target
    for name in check.mapping if table.source.partial else ():
        headers = (table.source.columns[given].header for given in check.inputs_of(name))
        if (check.target.columns[name].default or table.plan.merges) and {*headers} & {*table.source.partial}:
            said = f"only some files of {check.table.source} have a column for {name}, which differs from NULL there"
            raise refusal(said, check.table.spec.place, "Check the files of each kind apart.")


def _read_columns(check: TableCheck) -> set[str] | None:
    """Of a table that is checked where it stands."""
    if check.staged or check.keeping or any(isinstance(routed.rule.batch, Query) for routed in check.all_rules):
        return None
    return {*check.key, *(name for routed in check.all_rules for name in routed.reads.columns)}


def _named(table: SparkTable) -> Relation:
    """The source's rows, with its columns under the run's names too."""
    source = table.source
    values = {ROW: ROW, **{column.name: column.name for column in source.columns.values()}}
    values |= {name: source.value(name) for name in source.columns}
    values |= {name: name if name in source.places else f"CAST(NULL AS {kind})" for name, kind in PLACES.items()}
    if has_nul := _has_nul(table):
        values[MALFORMED] = only_if(has_nul, literal(HOLDS_NUL))
    query = f"SELECT {select_list(values)}, 0L AS {stamps.RUN} FROM {source.relation}"
    # In a view, a test on many columns would cost the planner twice as much for each that is renamed.
    return Relation(table["origin"], query, materialized=has_nul is not None)


def _has_nul(table: SparkTable) -> str | None:
    """A test for the rows that no server would store, if there are any and the target is a server's."""
    source = table.source
    check = table.check
    assert check.target
    is_own = all(column.type.startswith(TYPE_PREFIX) for column in check.target.columns.values())
    if is_own or MALFORMED in source.places or not check.feed:
        return None
    texts = (c.name for name, c in source.columns.items() if c.storage == "STRING" and name in check.read_columns)
    test = any_of(f"contains({text}, {literal(chr(0))})" for text in texts)
    return test if test and table.made.rows(f"SELECT 1 FROM {source.relation} WHERE {test} LIMIT 1") else None


def _isolated(renderer: SparkRenderer) -> Iterator[Relation]:
    """The rows on which a key or a reference raises an error are its findings, and take no other part in it."""
    table = renderer.table
    numbers = []
    for check in table.plan.checks:
        if not isinstance(check, RowCheck) and (has_raised := renderer.has_raised(check)):
            numbers.append(check.number)
            raised = table[f"raised_{check.number}"]
            yield Relation(raised, f"SELECT {ROW} FROM {renderer.rows} WHERE {has_raised}")
            yield view(table[f"sound_{check.number}"], without(table["rows"], raised))
    if numbers:
        table.plan = isolating(table.plan, numbers)


@contextmanager
def blaming(renderers: Sequence[SparkRenderer]) -> Iterator[None]:
    """A query that fails does not say for which of its rules, so they are tried one at a time."""
    try:
        yield
    except ERRORS as error:
        if isinstance(error, OF_SQL) or is_of_values(error):
            for renderer in renderers:
                for check in (*renderer.table.plan.checks, *renderer.table.plan.measures):
                    _try_alone(renderer, check, runs=not isinstance(error, OF_SQL))
        raise


def _try_alone(renderer: SparkRenderer, check: Check, *, runs: bool) -> None:
    condition = check.rule.condition
    if isinstance(condition, Predicate) and not isinstance(check, Measure):
        query = f"SELECT count(*) FROM {renderer.window_check(check, 'NULL')}"
    else:
        keys = renderer.key_terms(check).keys.values() if isinstance(check, KeyCheck) else ()
        counts = ", ".join(f"count({key})" for key in (*keys, "*"))
        query = f"SELECT {counts} FROM {renderer.rows}{where(renderer.applies(check))}"
    try:
        frame = renderer.table.made.frame(query)
        (frame if runs else frame.limit(0)).collect()
    except OF_SQL as error:
        raise refusal(describe(error), check.rule.rule.place, _AS_IT_STANDS) from None
    except ERRORS as error:
        raise RunError(f"could not {check.action}: {describe(error)}\n  {_CANNOT_GUARD}") from error
