"""Finds the rows that break an exclusion, without holding each against all others.

Ranges are sorted, and a sweep parts them into islands, in each of which every range overlaps another. For any other
operator, the keys get a work table with an index.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ruleroute.model.check_plan import Check, ExclusionCheck
from ruleroute.model.expression import Expression, Op
from ruleroute.sql.graph.relations import Relation, union, view
from ruleroute_postgres.checks.members import KeyRows
from ruleroute_postgres.checks.table import PostgresTable
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.language.overloads import category
from ruleroute_postgres.sql.text import bracketed, dollar_quoted

# Their bounds sort as their types do.
_RANGES = ("int4range", "int8range", "numrange", "daterange", "tsrange", "tstzrange")
_ORDERED_CATEGORIES = ("N", "S", "D", "T", "B", "E", "I")
# With fewer rows, all pairs are tried sooner than an index is built.
FEWEST_INDEXED = 1000


def needs_index(table: PostgresTable, check: Check) -> bool:
    if not isinstance(check, ExclusionCheck) or table.size < FEWEST_INDEXED:
        return False
    return _swept(table, check) is None and not set(check.exclusion.operators) <= {"=", "<>"}


def _can_be_sorted(table: PostgresTable, check: ExclusionCheck) -> bool:
    """By the keys that must be equal. Boxes have that operator too, but no order."""
    target = table.check.target
    library = library_of(table.schema)
    pairs = zip(check.exclusion.keys, check.exclusion.operators, strict=True)
    for key in (key for key, operator in pairs if operator == "="):
        kind = library.base(target.columns[key.column].type) if target and key.column else None
        if kind is None or not (kind == "uuid" or category(library, kind) in _ORDERED_CATEGORIES):
            return False
    return True


def _swept(table: PostgresTable, check: ExclusionCheck) -> int | None:
    """The place of the first key that is a range, and must not overlap."""
    for at, (key, operator) in enumerate(zip(check.exclusion.keys, check.exclusion.operators, strict=True)):
        if operator == "&&" and _is_range(table, key) and _can_be_sorted(table, check):
            return at
    return None


def _is_range(table: PostgresTable, key: Expression) -> bool:
    target = table.check.target
    if key.column is None:
        return key.tree.op is Op.CALL and key.tree.name in [(name,) for name in _RANGES]
    return target is not None and library_of(table.schema).base(target.columns[key.column].type) in _RANGES


@dataclass(frozen=True)
class Conflicts:
    rows: KeyRows
    check: ExclusionCheck
    may_create: bool

    @property
    def _operators(self) -> dict[str, str]:
        return dict(zip(self.rows.terms.keys, self.check.exclusion.operators, strict=True))

    @property
    def _is_enforced(self) -> bool:
        """Then the target has an index for it, and is better asked through that than read whole."""
        check = self.rows.table.check
        return check.staged and self.check.rule.rule.is_strict and self.check.rule not in check.unenforced_keys

    @property
    def _members(self) -> str:
        is_alone = self._is_enforced or not self.rows.table.check.staged
        return self.rows.of_batch() if is_alone else union([self.rows.of_batch(), self.rows.of_target()])

    @property
    def _is_indexed(self) -> bool:
        return self.may_create and needs_index(self.rows.table, self.check)

    @property
    def _name(self) -> str:
        return f"keys_{self.check.number}"

    def relations(self) -> Iterator[Relation]:
        """Not every type has every kind of index, so they are tried in turn."""
        if not self._is_indexed:
            return
        table = self.rows.table
        yield Relation(table[self._name], self._members)
        sought = [name for name, operator in self._operators.items() if operator != "<>"]
        first = next(name for name in sought if self._operators[name] != "=")
        block = "NULL;"
        for index in (f"spgist ({first})", f"gist ({first})", f"gist ({', '.join(sought)})"):
            create = f"CREATE INDEX ON {table[self._name]} USING {index}"
            block = f"BEGIN {create}; EXCEPTION WHEN undefined_object OR program_limit_exceeded THEN {block} END;"
        indexed = view(table[f"indexed_{self._name}"], f"SELECT * FROM {table[self._name]}")
        yield replace(indexed, setup=(f"DO {dollar_quoted(block)}",))

    def ids(self) -> str:
        """A query for those of the bad rows."""
        queries = [self._among_members()]
        if self._is_enforced:
            queries.append(
                self._pairs(bracketed(self.rows.of_batch()), bracketed(self.rows.of_target()), is_target=True)
            )
        # The planner would expect one id, and read the whole table for it, and again for each of the others.
        return f"SELECT unnest(ARRAY{bracketed(union(queries))})"

    def _among_members(self) -> str:
        if self._is_indexed:
            indexed = self.rows.table[f"indexed_{self._name}"]
            return self._pairs(indexed, indexed)
        others = [name for name, operator in self._operators.items() if operator != "="]
        if (at := _swept(self.rows.table, self.check)) is not None:
            involved = self._overlapping(list(self._operators)[at])
        elif others and self._operators[others[0]] == "<>" and _can_be_sorted(self.rows.table, self.check):
            involved = self._differing(others[0])
        else:
            return self._pairs(bracketed(self._members), bracketed(self._members))
        if len(others) == 1 and not (self.check.one_per or self.rows.table.plan.merges):
            return f"SELECT id FROM {bracketed(involved)} AS involved"
        pairs = self._pairs("ruleroute_involved", "ruleroute_involved", "a.island = b.island")
        return bracketed(f"WITH ruleroute_involved AS MATERIALIZED {bracketed(involved)}\n{pairs}")

    def _pairs(self, ones: str, others: str, *more: str, is_target: bool = False) -> str:
        tests = [*more, *(f"a.{name} {operator} b.{name}" for name, operator in self._operators.items())]
        if not is_target:
            tests.append("a.who <> b.who" if self.check.one_per else "a.id IS DISTINCT FROM b.id")
        if self.rows.table.plan.merges:
            tests.append("(a.owner = b.owner) IS NOT TRUE")
        conflict = f"SELECT FROM {others} AS b WHERE {' AND '.join(tests)}"
        return f"SELECT a.id FROM {ones} AS a\nWHERE a.id IS NOT NULL AND EXISTS ({conflict})"

    @property
    def _by_equal_keys(self) -> str:
        equal = [name for name, operator in self._operators.items() if operator == "="]
        return f"PARTITION BY {', '.join(equal)}" if equal else ""

    def _complete(self, *tests: str) -> str:
        """The FROM and WHERE of the members that can conflict at all."""
        listed = " AND ".join([f"num_nulls({', '.join(self._operators)}) = 0", *tests])
        return f"FROM {bracketed(self._members)} AS members WHERE {listed}"

    def _overlapping(self, key: str) -> str:
        """The members whose range overlaps another's. Sorted by their starts, each reaches back or starts an island."""
        upper = f"upper({key})"
        reaches_back = (
            f"count(*) OVER earlier > 0 AND (lower_inf({key}) OR bool_or(upper_inf({key})) OVER earlier\n"
            f"    OR lower({key}) < max({upper}) OVER earlier\n"
            f"    OR lower_inc({key}) AND lower({key}) = max({upper}) FILTER (WHERE upper_inc({key})) OVER earlier)"
        )
        swept = (
            f"SELECT *, row_number() OVER earlier AS place, ({reaches_back}) IS TRUE AS reaches_back\n"
            f"{self._complete(f'NOT isempty({key})')}\n"
            f"WINDOW earlier AS ({self._by_equal_keys} ORDER BY {key} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        )
        islands = (
            "SELECT *, count(*) FILTER (WHERE NOT reaches_back) OVER placed AS island,\n"
            "    reaches_back OR lead(reaches_back) OVER placed AS is_involved\n"
            f"FROM {bracketed(swept)} AS swept\n"
            f"WINDOW placed AS ({self._by_equal_keys} ORDER BY place ROWS UNBOUNDED PRECEDING)"
        )
        return f"SELECT * FROM {bracketed(islands)} AS islands WHERE is_involved"

    def _differing(self, key: str) -> str:
        """The members among whose equals this key has several values."""
        firsts = f"SELECT *, first_value({key}) OVER ({self._by_equal_keys}) AS first {self._complete()}"
        judged = f"SELECT *, 0 AS island, bool_or({key} <> first) OVER ({self._by_equal_keys}) AS is_involved"
        return f"SELECT * FROM ({judged} FROM {bracketed(firsts)} AS firsts) AS judged WHERE is_involved"
