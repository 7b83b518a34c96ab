"""Where Spark writes a plan's nodes in its own way, and the run as its relations.

All row rules share one scan, which also picks out the rows that may be duplicates or orphans. Those are the `suspects`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ruleroute.model.check_plan import Check, CheckPlan, DuplicateCheck, KeyCheck, OrphanCheck, RowCheck, RowChecks
from ruleroute.model.conditions import NotNull, Predicate, expressions_of, with_expressions
from ruleroute.model.expression import Expression
from ruleroute.model.row_steps import FindCopies
from ruleroute.sql.duplicates import Judged, KeyTerms
from ruleroute.sql.emulation.graph import EmulatingGraph, EmulatingRenderer
from ruleroute.sql.graph.findings import Arriving
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.helper_columns import ROW, RULE
from ruleroute.sql.renderer import PARENT, Parents
from ruleroute.sql.syntax import SortKey, only_if, where
from ruleroute_spark.checks.descent import descend
from ruleroute_spark.checks.duplicates import duplicated, shared_hashes
from ruleroute_spark.checks.rows import SparkRows
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.language.types import has_order, storage_of
from ruleroute_spark.relations import Relations
from ruleroute_spark.sql.syntax import SparkSyntax
from ruleroute_spark.sql.text import any_of, unguarded

# Of a suspect: the numbers of the row rules that it breaks, among NULLs.
_BROKEN = "ruleroute_broken"


@dataclass(frozen=True)
class SparkRenderer(EmulatingRenderer[SparkTable]):
    @property
    def input_count(self) -> str:
        return f"SELECT {self.table.made.count(self.table.source.relation)}L"

    @property
    def input_rows(self) -> str:
        """They have been counted, and another scan would take as long as that of the rules."""
        return f"FROM range({self.table.made.count(self.table.source.relation)})"

    # Errors

    def has_raised(self, check: Check) -> str | None:
        """A test for the rows on which a translation would raise an error, where they can be set apart."""
        if not check.can_isolate:
            return None
        order = check.order if isinstance(check, DuplicateCheck) else ()
        parts = [*expressions_of(check.rule.condition), *(term.value for term in order)]
        raises = any_of(unguarded(self.seen(part).sql)[0] for part in parts)
        if check.rule.where:
            raises_first, applies = unguarded(self.seen(check.rule.where).sql)
            raises = any_of([raises_first, raises and f"({applies}) AND ({raises})"])
        return raises and " AND ".join([*self.table.has_values(check.needs), f"({raises}) IS TRUE"])

    def _harmless(self, check: Check, expression: Expression) -> Expression:
        return replace(expression, sql=unguarded(expression.sql)[1]) if check.can_isolate else expression

    def where_of(self, check: Check) -> Expression | None:
        applies = super().where_of(check)
        return applies and self._harmless(check, applies)

    def condition(self, check: Check) -> NotNull | Predicate:
        condition = super().condition(check)
        if isinstance(condition, NotNull):
            return condition
        return replace(condition, expression=self._harmless(check, condition.expression))

    def row_check(self, check: Check) -> str:
        return any_of([self.has_raised(check), super().row_check(check)]) or "false"

    def key_terms(self, check: KeyCheck) -> KeyTerms:
        """Spark may compute a key for a row that a join is yet to leave out, so none of them raises."""
        harmless = partial(self._harmless, check)
        check = replace(check, rule=replace(check.rule, condition=with_expressions(check.rule.condition, harmless)))
        if not (isinstance(check, DuplicateCheck) and check.order):
            return super().key_terms(check)
        order = tuple(replace(term, value=harmless(term.value)) for term in check.order)
        terms = super().key_terms(replace(check, order=order))
        ties = {f"t{at}": SortKey(value, "") for at, value in enumerate(self.table.ties)}
        return replace(terms, order=terms.order | ties)

    # The scan

    def is_screened(self, check: Check) -> bool:
        """A key only where no row of a target counts; a reference only to a few rows, which each task can hold."""
        table = self.table
        if isinstance(check, RowCheck):
            return True
        if (
            check.is_isolated
            or check.rule.where
            or table.plan.merges
            or (table.check.staged and not table.is_described)
        ):
            return False
        if isinstance(check, OrphanCheck):
            is_circular = table.plan.cascade is not None and check in table.plan.cascade.references
            parent = self.scope.tables.get(check.key.parent) if check.parent_is_loaded and not is_circular else None
            return parent is not None and parent.is_described and parent.is_small
        if not (isinstance(check, DuplicateCheck) and check.compares and check.key.columns and table.check.target):
            return False
        storages = [storage_of(table.check.target.columns[name]) for name in check.key.columns]
        return all(has_order(storage) and "COLLATE" not in storage for storage in storages)

    def found(self, name: str, arriving: Arriving) -> Iterator[Relation]:
        table = self.table
        screened = [check for check in table.plan.checks if self.is_screened(check)]
        flags = {check.number: self.row_check(check) for check in screened if isinstance(check, RowCheck)}
        tests = list(flags.values())
        keys = [check for check in screened if isinstance(check, DuplicateCheck)]
        if keys:
            yield from shared_hashes(table, self.rows, [self._hash(key) for key in keys])
        for key in keys:
            tests += [f"{table.column(name)} IS NULL" for name in key.required]
            tests.append(f"{self._hash(key)} IN (SELECT hash FROM {table['shared']})")
        for check in screened:
            if isinstance(check, OrphanCheck):
                tests.append(" AND ".join(self.orphan_check(check, arriving[check.key.parent])))
        broken = ", ".join(only_if(flag, str(number)) for number, flag in flags.items())
        query = f"SELECT *, CAST(array({broken}) AS ARRAY<INT>) AS {_BROKEN} FROM {self.rows}"
        yield Relation(table["suspects"], f"{query}\nWHERE {any_of(tests) or 'false'}")
        yield from super().found(name, arriving)

    def _hash(self, check: DuplicateCheck) -> str:
        keys = self.key_terms(check).keys.values()
        value = f"xxhash64({check.number}, {', '.join(keys)})"
        return value if check.key.nulls_equal else only_if(self.syntax.none_null(keys), value)

    def row_checks(self, node: RowChecks) -> list[str]:
        each = f"SELECT {ROW}, explode({_BROKEN}) AS {RULE} FROM {self.table['suspects']}"
        return [f"SELECT * FROM ({each}) WHERE {RULE} IS NOT NULL"]

    def has_parent(self, check: OrphanCheck, among: Parents) -> str:
        """A column of the parent's that is called as the child table is would hide that."""
        key = self.syntax.quote_all(dict.fromkeys(check.key.parent_columns))
        narrow = f"(SELECT {key} FROM {among.relation} AS {PARENT}{where(among.tests)})"
        return super().has_parent(check, Parents(narrow))

    # What the standard does with a window or with recursion

    def duplicate_check(self, check: DuplicateCheck, is_spoilt: str) -> Judged:
        terms = self.key_terms(check)
        return duplicated(self.syntax, check, terms, self.members(check, terms, is_spoilt))

    def after_first(self, group: Sequence[str], rows: str) -> str:
        firsts = f"SELECT min({ROW}) AS {ROW} FROM {rows} GROUP BY {', '.join(group)}"
        return f"SELECT {ROW} FROM (SELECT {ROW} FROM {rows}) AS a LEFT ANTI JOIN ({firsts}) AS b USING ({ROW})"

    def below_highest(self, group: Sequence[str], value: str, rows: str) -> str:
        each = f"SELECT {ROW}, struct({', '.join(group)}) AS k, {value} AS v FROM {rows}"
        highest = f"SELECT k, max(v) AS v FROM ({each}) GROUP BY k"
        return f"SELECT {ROW} FROM ({each}) AS a JOIN ({highest}) AS b ON a.k = b.k AND a.v < b.v"

    def descend(self, seeds: Sequence[str]) -> Iterator[Relation]:
        return descend(self.table, seeds)

    def as_rows(self, aggregates: Sequence[str], first: int) -> list[str]:
        """From one pass."""
        listed = ", ".join(f"CAST({value} AS BIGINT)" for value in aggregates)
        values = f"SELECT posexplode(measured) FROM (SELECT array({listed}) AS measured FROM {self.rows})"
        return [f"SELECT {self.table.plan.number}, {first} - pos, col FROM ({values})"]


class SparkGraph(EmulatingGraph[SparkTable]):
    def __init__(self, plan: CheckPlan, syntax: SparkSyntax, made: Relations, default_schema: str) -> None:
        super().__init__(plan, partial(SparkTable, syntax=syntax, made=made))
        self.made = made
        self.syntax = syntax
        self.default_schema = default_schema

    def renderer(self, table: SparkTable) -> SparkRenderer:
        return SparkRenderer(table, self)

    def prepared(self, table: SparkTable) -> Iterator[Relation]:
        """The copies are found by a join, since in a subquery a column called r would hide the row."""
        node = next((step for step in table.plan.rows if isinstance(step, FindCopies)), None)
        for relation in super().prepared(table):
            if node and relation.name == table["copies"] and not table.is_described:
                columns = table.syntax.quote_all([ROW, *table.check.match_reads], "r.")
                is_copy = f"{table.same_row('t', 'r')} AND {self.renderer(table).find_copies(node)}"
                rows = f"{table['rows']} AS r LEFT SEMI JOIN {table.target} AS t ON {is_copy}"
                relation = Relation(relation.name, f"SELECT {columns} FROM {rows}")
            yield relation

    def rows_builder(self, table: SparkTable) -> SparkRows:
        return SparkRows(self.renderer(table))
