"""Builds `rows` from layers of subqueries: compute values, convert them, merge with the target, generate columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ruleroute.diagnostics import refusal
from ruleroute.model.row_steps import Convert, Generate, Scan
from ruleroute.model.schema import Column
from ruleroute.sql.emulation.graph import CONVERTED, WRITTEN
from ruleroute.sql.graph.relations import Relation
from ruleroute.sql.graph.rows import RowsBuilder
from ruleroute.sql.helper_columns import ABSENT, MALFORMED, ROW
from ruleroute.sql.syntax import only_if
from ruleroute_spark.checks.table import SparkTable
from ruleroute_spark.errors import OF_SQL, describe
from ruleroute_spark.language.types import storage_of
from ruleroute_spark.schema.columns import type_name
from ruleroute_spark.sql.casts import Target, as_text, trimmed
from ruleroute_spark.sql.text import quote, select_list, unguarded


class _Conversion(NamedTuple):
    """As SQL on the rows `s`."""

    value: str
    # What a finding would show. NULL where there was nothing to convert.
    given: str


def _conversion(given: str, storage: str, target: Target) -> _Conversion:
    if storage != "STRING":
        return _Conversion(target.from_value(given, storage), as_text(given, storage))
    filled = given if target.keeps_blanks else only_if(f"{trimmed(given)} <> ''", given)
    return _Conversion(target.from_text(given) if target.is_judged else filled, filled)


class SparkRows(RowsBuilder[SparkTable]):
    def finished(self, part: str) -> Relation:
        """Spark would repeat a conversion in each test that reads it. What is computed might come out otherwise."""
        check = self.table.check
        defaults = check.target and any(c.default for c in check.target.columns.values() if c.name not in check.mapping)
        is_kept = check.staged and bool(check.fallible or defaults or self.table.plan.merges)
        is_made = part == "rows" and self.table.plan.collapses and not (self.table.plan.merges or check.generated_from)
        return Relation(self.table[part], self.query, materialized=is_kept and not is_made)

    def scan(self, node: Scan) -> None:
        self.query = f"SELECT * FROM {self.table['origin']}"

    def convert(self, node: Convert) -> Iterator[Relation]:
        table = self.table
        check = table.check
        assert check.target
        if not check.staged:
            return iter(())
        conversions = {}
        for name, value in check.mapping.items():
            if value.column:
                conversions[name] = self._copied(name, value.column)
            else:
                sql = table.respelled(name, value)
                conversions[name] = self._computed(name, sql, check.inputs_of(name), table.with_spellings)
        carried = (ROW, *check.carried, *table.carried_along, *((MALFORMED, ABSENT) if check.feed else ()))
        others = {name: f"s.{quote(name)}" for name in carried}
        for name, column in check.target.columns.items():
            if name not in conversions and not column.generated:
                others[name] = self._default(column)
        self._converting(table.with_spellings, conversions, others)
        return iter(())

    def generate(self, node: Generate) -> None:
        check = self.table.check
        assert check.target
        rows = f"({self.query}) AS s"
        conversions = {
            name: self._computed(name, check.target.columns[name].generated or "", check.generated_from[name], rows)
            for name in node.columns
        }
        self._converting(rows, conversions, {name: f"s.{quote(name)}" for name in self.columns})

    def _target(self, name: str) -> Target:
        assert self.table.check.target
        return Target.of(self.table.check.target.columns[name])

    def _computed(self, name: str, sql: str, inputs: Sequence[str], rows: str) -> _Conversion:
        raises, value = unguarded(sql)
        conversion = _conversion(f"({value})", self._type_of(name, value, rows), self._target(name))
        if raises is None:
            return conversion
        texts = ", ".join(f"TRY_CAST(s.{quote(given)} AS STRING)" for given in inputs) or "NULL"
        given = f"IF({raises}, 'from ' || concat_ws(', ', {texts}), {conversion.given})"
        return _Conversion(f"IF({raises}, NULL, {conversion.value})", given)

    def _type_of(self, name: str, sql: str, rows: str) -> str:
        try:
            return type_name(self.table.made.frame(f"SELECT ({sql}) FROM {rows}").schema[0].dataType)
        except OF_SQL as error:
            mapping = self.table.check.mapping
            remedy = "The columns of a text file are text, so cast them, as in CAST(amount AS decimal(12, 2))."
            raise refusal(describe(error), mapping[name].place if name in mapping else None, remedy) from None

    def _copied(self, name: str, source: str) -> _Conversion:
        given = f"s.{quote(source)}"
        column = self.table.check.readable.columns[source]
        storage = storage_of(column)
        target = self._target(name)
        conversion = _conversion(given, storage, target)
        if storage == target.own:
            return conversion._replace(value=given)
        text = next((text for text in self.table.texts if text.target == name), None)
        if text is None:
            return conversion
        value = target.from_plain(given)
        if spelled := self.table.spellings.get(text):
            value = f"IF({spelled}.{WRITTEN} IS NULL, {value}, {spelled}.{CONVERTED})"
        return conversion._replace(value=value)

    def _default(self, column: Column) -> str:
        if not column.default or column.sequenced:
            return f"CAST(NULL AS {storage_of(column)})"
        _, value = unguarded(column.default)
        return _conversion(f"({value})", self._type_of(column.name, value, "range(1)"), Target.of(column)).value

    def _converting(self, rows: str, conversions: Mapping[str, _Conversion], others: Mapping[str, str]) -> None:
        """Two layers, so that a value is converted once and then tested."""
        table = self.table
        assert table.check.target
        inner = dict(others)
        outer = {}
        for name, conversion in conversions.items():
            inner[name] = conversion.value
            if name in table.check.omissible:
                default = self._default(table.check.target.columns[name])
                outer[name] = f"IF({table.is_absent(name)}, {default}, {quote(name)})"
            if fault := table.faults.get(name):
                inner[fault] = conversion.given
                outer[fault] = only_if(f"{quote(name)} IS NULL", fault)
        self.columns = list(inner)
        self.query = f"SELECT {select_list(inner)}\nFROM {rows}"
        if outer:
            self.query = (
                f"SELECT {select_list({name: outer.get(name, quote(name)) for name in inner})}\nFROM ({self.query})"
            )
