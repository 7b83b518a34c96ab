"""Creates a run's relations. Where a value makes a rule raise an error, those rows are set apart as its findings."""

from collections.abc import Iterator

import duckdb

from ruleroute.checks.plan import isolating
from ruleroute.diagnostics import RulerouteError, RunError, refusal
from ruleroute.model.check_plan import AggregateCheck, Check, DuplicateCheck, WindowCheck
from ruleroute.model.conditions import NotNull, Predicate, expressions_of
from ruleroute.model.feeds import FileFeed
from ruleroute.model.rules import Origin
from ruleroute.sql.graph.relations import Relation, view, without
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import only_if
from ruleroute.support.progress import report
from ruleroute_duckdb.checks.renderer import DuckDbGraph, DuckDbRenderer
from ruleroute_duckdb.checks.spelling import refuse_unsortable, respell
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.connection import OF_SQL, OF_VALUES, describe, doing
from ruleroute_duckdb.sources.shapes import Shapes
from ruleroute_duckdb.sql.text import literal, quote

_AS_IT_STANDS = "DuckDB refuses it as it stands. If a column is taken for text, give it a `type`."
_CANNOT_GUARD = "If some rows cause this, guard the expression with CASE or NULLIF, or with `where`."


def _fallible_part(renderer: DuckDbRenderer, check: Check) -> str | None:
    """An expression that evaluates all of the rule that can raise on a row."""
    condition = check.rule.condition
    if isinstance(condition, Predicate) or (isinstance(condition, NotNull) and check.rule.where):
        return renderer.row_check(check)
    parts = list(expressions_of(condition))
    if isinstance(check, DuplicateCheck):
        parts += [term.value for term in check.order]
    computed = [f"({renderer.seen(part).sql})" for part in parts if not part.column]
    scoped = renderer.scoped(check)
    if not (computed or scoped):
        return None
    value = f"hash({', '.join(computed) or 0})"
    for tests in (scoped, renderer.table.has_values(check.needs)):
        value = only_if(" AND ".join(tests), value) if tests else value
    return value


class Evaluation:
    def __init__(self, graph: DuckDbGraph, shapes: Shapes) -> None:
        self.graph = graph
        self.shapes = shapes
        self.made = graph.made

    def run(self) -> None:
        for group in self.graph.groups:
            for table in group:
                source = table.check.table.source
                report(f"Converting the values of {source}")
                with doing(f"read {source} for {table.check.name}"):
                    self.made.create(self._origin(table))
                    refuse_unsortable(self.made, table)
                    respell(self.made, table, self.shapes)
                    for relation in self.graph.prepared(table):
                        self.made.create(relation)
            report(f"Checking {', '.join(str(table.check.name) for table in group)}")
            with doing("run the checks"):
                for table in group:
                    self._require_conditions(table)
                self._check(group)

    def _origin(self, table: DuckDbTable) -> Relation:
        check = table.check
        if isinstance(check.feed, FileFeed):
            query = self.shapes.origins.query(check.feed)
            return view(table["origin"], f"SELECT *{table.added_stamps} FROM ({query})" if check.stamps else query)
        assert check.source
        scan = table.plan.scan
        # A view's rows have no id that lasts from one query to the next.
        has_id = check.source.kind == "table" and "rowid" not in map(str.lower, check.source.columns)
        query = f"SELECT {'rowid + 1' if has_id else 'row_number() OVER ()'} AS {ROW}, *{table.added_stamps}"
        query += f" FROM {table.syntax.qualified(scan.source)}"
        if scan.batch:
            query += f" WHERE {quote(scan.batch.column)} = {literal(scan.batch.value)}"
        return Relation(table["origin"], query, materialized=not has_id)

    def _require_conditions(self, table: DuckDbTable) -> None:
        """DuckDB would take any number or text for a truth value. A translation has been typed already."""
        renderer = self.graph.renderer(table)
        for check in (*table.plan.checks, *table.plan.measures):
            rule = check.rule
            tests = [rule.where] if rule.where else []
            if isinstance(rule.condition, Predicate) and rule.rule.origin is Origin.WRITTEN and not rule.rule.batch:
                tests.append(rule.condition.expression)
            for test in tests:
                if not table.syntax.is_own(test):
                    continue
                try:
                    storage = self.made.type_of(f"({renderer.seen(test).sql})", renderer.rows)
                except (*OF_SQL, *OF_VALUES) as error:
                    raise refusal(describe(error), test.place, _AS_IT_STANDS) from None
                if storage != "BOOLEAN":
                    raise refusal(f"this is a value of type {storage}, not a condition", test.place, "Compare it.")

    def _check(self, group: list[DuckDbTable]) -> None:
        try:
            with self.made.all_or_none():
                self._create(group)
        except (*OF_VALUES, *OF_SQL):
            raising = {table: list(self._raising(table)) for table in group}
            if not any(raising.values()):
                raise
            for table, checks in raising.items():
                for check in checks:
                    self._isolate(table, check)
                table.plan = isolating(table.plan, [check.number for check in checks])
            self._create(group)

    def _create(self, group: list[DuckDbTable]) -> None:
        for relation in self.graph.checked(group):
            self.made.create(relation)

    def _raising(self, table: DuckDbTable) -> Iterator[Check]:
        """A failed scan does not say which of its rules raised, so they are tried one at a time."""
        renderer = self.graph.renderer(table)
        for check in table.plan.checks:
            if isinstance(check, WindowCheck | AggregateCheck):
                query = f"SELECT count(*) FROM ({renderer.findings_of(check, {})})"
            elif part := _fallible_part(renderer, check):
                query = f"SELECT max({part}) FROM {renderer.rows}"
            else:
                continue
            try:
                self.made.rows(query)
            except (*OF_VALUES, *OF_SQL) as error:
                if not (isinstance(error, OF_VALUES) and check.can_isolate):
                    raise _blamed(check, error) from error
                yield check

    def _isolate(self, table: DuckDbTable, check: Check) -> None:
        renderer = self.graph.renderer(table)
        part = _fallible_part(renderer, check)
        raised = table[f"raised_{check.number}"]
        try:
            self.made.create(Relation(raised, f"SELECT {ROW} FROM {renderer.rows} WHERE TRY([{part}]) IS NULL"))
        except duckdb.BinderException:  # TRY takes no subquery, and nothing volatile
            ((first, last),) = self.made.rows(f"SELECT min({ROW}), max({ROW}) FROM {renderer.rows}")
            ids = ", ".join(map(str, self._halving(table, f"{part}", first, last)))
            self.made.create(Relation(raised, f"SELECT unnest(CAST([{ids}] AS BIGINT[])) AS {ROW}"))
        sound = " AND ".join([without(table["rows"], raised), *table.has_values(check.needs)])
        self.made.create(Relation(table[f"sound_{check.number}"], sound))

    def _halving(self, table: DuckDbTable, part: str, first: int, last: int) -> Iterator[int]:
        """The ids of the rows on which it raises."""
        some = f"SELECT * FROM {table['rows']} WHERE {ROW} BETWEEN {first} AND {last}"
        try:
            self.made.rows(
                f"WITH some_rows AS MATERIALIZED ({some}) SELECT max({part}) FROM some_rows AS {table.alias}"
            )
        except OF_VALUES:
            if first == last:
                yield first
                return
            middle = (first + last) // 2
            yield from self._halving(table, part, first, middle)
            yield from self._halving(table, part, middle + 1, last)


def _blamed(check: Check, error: duckdb.Error) -> RulerouteError:
    if isinstance(error, OF_SQL):
        return refusal(describe(error), check.rule.rule.place, _AS_IT_STANDS)
    return RunError(f"could not {check.action}: {describe(error)}\n  {_CANNOT_GUARD}")
