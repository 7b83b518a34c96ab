"""Builds `rows` from layers of subqueries: compute values, convert them, merge with the target, generate columns."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import duckdb

from ruleroute.diagnostics import refusal
from ruleroute.model.row_steps import Convert, Generate, Scan
from ruleroute.model.schema import Column
from ruleroute.sql.emulation.graph import CONVERTED, WRITTEN
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.graph.rows import RowsBuilder
from ruleroute.sql.helper_columns import ABSENT, MALFORMED, ROW
from ruleroute.sql.renderer import Renderer
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.checks.relations import Relations
from ruleroute_duckdb.checks.table import DuckDbTable
from ruleroute_duckdb.connection import OF_SQL, describe
from ruleroute_duckdb.language.types import storage_of
from ruleroute_duckdb.sql.casts import Target, as_text
from ruleroute_duckdb.sql.text import literal, quote, select_list

_BLANKS = literal(" \t\r\n")
# In characters. A longer one takes too long to plan each time.
_LONGEST_VIEW = 10_000


class _Conversion(NamedTuple):
    """As SQL on the rows `s`."""

    value: str
    # What a finding would show. NULL where there was nothing to convert.
    given: str
    # Whether blanks stand for nothing too.
    may_be_blank: bool = False
    # Whether the value has the column's type for sure.
    is_typed: bool = False


def _is_filled(text: str) -> str:
    return f"trim({text}, {_BLANKS}) <> ''"


def _conversion(given: str, storage: str, target: Target) -> _Conversion:
    if storage != "VARCHAR":
        return _Conversion(target.from_value(given, storage), as_text(given, storage))
    if target.can_be_blank:
        return _Conversion(target.from_text(given), given)
    return _Conversion(target.from_text(given) if target.is_judged else only_if(_is_filled(given), given), given, True)


class DuckDbRows(RowsBuilder[DuckDbTable]):
    def __init__(self, renderer: Renderer[DuckDbTable], relations: Relations) -> None:
        super().__init__(renderer)
        self.made = relations
        self.check = self.table.check

    def finished(self, part: str) -> Relation:
        """To convert a column again costs less than to keep all of them. What is computed might come out otherwise."""
        is_computed = self.check.generated_from or not all(value.column for value in self.check.mapping.values())
        is_kept = is_computed or self.table.plan.merges or len(self.query) > _LONGEST_VIEW
        return Relation(self.table[part], self.query, materialized=bool(is_kept))

    def scan(self, node: Scan) -> None:
        self.query = f"SELECT * FROM {self.table['origin']}"

    def convert(self, node: Convert) -> Iterator[Relation]:
        check = self.check
        assert check.target
        if not check.staged:
            return iter(())
        computed = {
            name: self.table.respelled(name, value) for name, value in check.mapping.items() if not value.column
        }
        conversions, rows = self._computed(self.table.with_spellings, computed)
        conversions |= {name: self._copied(name, value.column) for name, value in check.mapping.items() if value.column}
        others = {
            name: f"s.{quote(name)}" for name in (ROW, *check.carried, *((MALFORMED, ABSENT) if check.feed else ()))
        }
        for name, column in check.target.columns.items():
            if name not in conversions and not column.generated:
                others[name] = self._default(column)
        self._converting(rows, conversions, others)
        return iter(())

    def _computed(self, rows: str, formulas: Mapping[str, str]) -> tuple[dict[str, _Conversion], str]:
        """Gives the rows with their results too. In a list, so that NULL differs from an error."""
        assert self.check.target
        conversions = {}
        results = {}
        for at, (name, sql) in enumerate(formulas.items()):
            result = f"ruleroute_result_{at}"
            storage = self._type_of(name, sql, rows)
            results[result] = f"TRY([{sql}])"
            try:
                self.made.type_of(results[result], rows)
            except duckdb.BinderException:  # it has a subquery, or is volatile
                results[result] = f"[{sql}]"
            conversion = _conversion(f"{result}[1]", storage, Target.of(self.check.target.columns[name]))
            inputs = self.check.generated_from.get(name) or (
                self.check.inputs_of(name) if name in self.check.mapping else ()
            )
            texts = ", ".join(f"CAST(s.{quote(given)} AS VARCHAR)" for given in inputs) or "NULL"
            given = f"CASE WHEN {result} IS NULL THEN 'from ' || concat_ws(', ', {texts}) ELSE {conversion.given} END"
            conversions[name] = conversion._replace(given=given)
        if results:
            rows += f",\nLATERAL (SELECT {select_list(results)}) AS results"
        return conversions, rows

    def _type_of(self, name: str, sql: str, rows: str) -> str:
        try:
            return self.made.type_of(sql, rows)
        except OF_SQL as error:
            place = self.check.mapping[name].place if name in self.check.mapping else None
            remedy = "The columns of a text file are text, so cast them, as in CAST(amount AS decimal(12, 2))."
            raise refusal(describe(error), place, remedy) from None

    def _copied(self, name: str, source: str) -> _Conversion:
        assert self.check.target
        given = f"s.{quote(source)}"
        storage = self.check.readable.columns[source].storage
        column = self.check.target.columns[name]
        target = Target.of(column)
        conversion = _conversion(given, storage, target)
        if storage == storage_of(column) and target.takes_all(self.check.readable.columns[source]) and target.is_exact:
            return conversion._replace(value=given, is_typed=True)
        text = next((text for text in self.table.texts if text.target == name), None)
        if text is None:
            return conversion
        value = target.from_plain(given)
        if spelled := self.table.spellings.get(text):
            value = f"CASE WHEN {spelled}.{WRITTEN} IS NULL THEN {value} ELSE {spelled}.{CONVERTED} END"
        return conversion._replace(value=value)

    def _default(self, column: Column) -> str:
        """A check must not use up values of the target's sequence."""
        if not column.default or column.sequenced:
            return f"CAST(NULL AS {storage_of(column)})"
        default = f"({column.default})"
        if self.made.type_of(default, "(SELECT 1)") == "VARCHAR":
            default = Target.of(column).from_text(default)
        return f"TRY_CAST({default} AS {storage_of(column)})"

    def _converting(self, rows: str, conversions: Mapping[str, _Conversion], others: Mapping[str, str]) -> None:
        """Two layers, so that a value is converted once and then tested."""
        assert self.check.target
        inner = dict(others)
        outer = {}
        for name, conversion in conversions.items():
            column = self.check.target.columns[name]
            inner[name] = (
                conversion.value if conversion.is_typed else f"CAST({conversion.value} AS {storage_of(column)})"
            )
            if column.collation and not self.table.is_described:
                inner[name] += f" COLLATE {column.collation}"
            if name in self.check.omissible:
                outer[name] = (
                    f"CASE WHEN {self.table.is_absent(name)} THEN {self._default(column)} ELSE {quote(name)} END"
                )
            if fault := self.table.faults.get(name):
                inner[fault] = conversion.given
                given = only_if(_is_filled(fault), fault) if conversion.may_be_blank else fault
                outer[fault] = only_if(f"{quote(name)} IS NULL", given)
        self.columns = list(inner)
        self.query = f"SELECT {select_list(inner)}\nFROM {rows}"
        if outer:
            self.query = f"SELECT * REPLACE ({select_list(outer)})\nFROM ({self.query})"

    def generate(self, node: Generate) -> None:
        assert self.check.target
        formulas = {name: self.check.target.columns[name].generated or "" for name in node.columns}
        conversions, rows = self._computed(f"({self.query}) AS s", formulas)
        self._converting(rows, conversions, {name: f"s.{quote(name)}" for name in self.columns})
