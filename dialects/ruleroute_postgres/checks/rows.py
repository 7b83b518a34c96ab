"""Builds `rows` from layers of subqueries: test the values, convert them, merge with the target, generate columns."""

from collections.abc import Iterator, Mapping, Sequence

from ruleroute.model.row_steps import Convert, Generate, MergeWithTarget, Scan, State
from ruleroute.model.schema import Column
from ruleroute.sql.graph.relations import Relation, union
from ruleroute.sql.graph.rows import RowsBuilder
from ruleroute.sql.helper_columns import ABSENT, FAULTS, MALFORMED, ROW, STATE
from ruleroute_postgres.checks.conversions import ALWAYS, Conversion, collated, uncut
from ruleroute_postgres.checks.origins import NUMBERING, Origin, address, origin
from ruleroute_postgres.checks.prefilter import SUSPECT, suspects
from ruleroute_postgres.checks.renderer import PostgresRenderer
from ruleroute_postgres.checks.respelling import plain_conversions
from ruleroute_postgres.checks.table import OWNER, WHOLE_RECORD, PostgresTable
from ruleroute_postgres.checks.trials import trial
from ruleroute_postgres.sql.json_values import json_object
from ruleroute_postgres.sql.text import bracketed, quote

_OWN_ID = f"s.{ROW}"


class PostgresRows(RowsBuilder[PostgresTable]):
    renderer: PostgresRenderer

    def __init__(self, renderer: PostgresRenderer) -> None:
        super().__init__(renderer)
        table = self.table
        self.check = table.check
        self.origin = Origin(_OWN_ID, table["respelled"]) if table.respellings else origin(table)
        self.conversions = plain_conversions(table)
        # Those of the query so far, but for the id and FAULTS.
        self.columns: list[str] = []
        self.has_faults = False
        self.is_prefiltered = False
        # Whether the query only reads what has been converted already.
        self.is_stored = False
        # By the target's column, its value in the rows that COPY has converted.
        self.typed = {column.target.name: f"s.{column.name}" for column in table.typed.values()}
        # The functions that the query calls, and how many of them an earlier relation has created.
        self.setup: list[str] = []
        self.created = 0

    def finished(self, part: str) -> Relation:
        plan = self.table.plan
        # Rows that are only passed through cost nothing to read again.
        converts = self.table.has_faults and not self.is_stored
        is_costly = converts or plan.merges or plan.collapses or self.origin.row_id == NUMBERING
        setup = tuple(self.setup[self.created :])
        self.created = len(self.setup)
        if part == "rows" and self.table.lacks_texts and self.table.shows_order:  # the lines came in two lots
            return Relation(self.table[part], f"SELECT * FROM {bracketed(self.query)} AS r ORDER BY {ROW}", setup=setup)
        return Relation(self.table[part], self.query, materialized=is_costly, setup=setup)

    def scan(self, node: Scan) -> None:
        self.query = f"SELECT {_with_id(self.origin.row_id)}s.*\n{self.origin.rows}"

    def convert(self, node: Convert) -> Iterator[Relation]:
        table = self.table
        check = self.check
        source = self.origin
        assert check.target
        given = [conversion for conversion in self.conversions if not conversion.column.generated]
        tried = [conversion for conversion in given if conversion.column.name in table.tried_columns]
        has_address = source.row_id == "s.ctid" or (source.row_id == _OWN_ID and not table.is_wide)
        rows = source.rows
        if tried and has_address:
            self.is_prefiltered = True
            yield suspects(table["suspects"], source, tried)
            rows = f"FROM {source.relation} AS s LEFT JOIN {table['suspects']} ON {SUSPECT} = s.ctid{source.chosen}"
        stored = [column for column in check.target.columns.values() if column.name not in check.generated_from]
        values = {column.name: self._copied(column) for column in stored}
        values |= {name: f"s.{quote(name)}" for name in check.carried}
        if check.omissible:
            values[ABSENT] = f"s.{ABSENT}"
        defaults = {}
        for name in check.omissible:
            defaults[name] = f"CASE WHEN {table.is_absent(name, 's')} THEN {_default(check.target.columns[name])} END"
        faults = {WHOLE_RECORD: MALFORMED} if check.feed else {}
        self.columns = list(values)
        self.query = self._converting(source.row_id, rows, values, given, faults, defaults)
        if table.has_typed_rows:
            yield self.finished("converted")
            values |= {name: collated(value, check.target.columns[name]) for name, value in self.typed.items()}
            typed = f"SELECT {', '.join([_OWN_ID, *values.values()])}, NULL::jsonb FROM {table['typed']} AS s"
            self.query = union([f"SELECT * FROM {table['converted']}", typed])
            self.is_stored = True

    def merge_with_target(self, node: MergeWithTarget) -> None:
        table = self.table
        is_new = "t.ctid IS NULL"
        assert self.check.target
        taken_over = self.renderer.taken_over(node)
        items = [f"r.{ROW}"]
        for name in self.columns:
            own = table.column(name, "r")
            if name in taken_over:
                items.append(f"CASE WHEN {is_new} THEN {own} ELSE {taken_over[name]} END AS {quote(name)}")
            else:
                items.append(own)
        if self.has_faults:
            items.append(f"r.{FAULTS}")
        state = f"WHEN {is_new} THEN '{State.NEW}' ELSE {self.renderer.merge_with_target(node)}"
        if table.repeats_input:
            state = f"WHEN {self.renderer.is_seen()} THEN '{State.SEEN}' {state}"
        items += [f"{address(self.check.target, 't')} AS {OWNER}", f"CASE {state} END AS {STATE}"]
        self.columns += [OWNER, STATE]
        joined = f"FROM {bracketed(self.query)} AS r\nLEFT JOIN {table.target} AS t ON {table.same_row('t', 'r')}"
        self.query = "SELECT " + ",\n    ".join(items) + f"\n{joined}"

    def generate(self, node: Generate) -> None:
        generated = [conversion for conversion in self.conversions if conversion.column.name in node.columns]
        values = {name: f"s.{quote(name)}" for name in self.columns}
        self.is_stored = False
        self.query = self._converting(_OWN_ID, f"FROM {bracketed(self.query)} AS s", values, generated, {}, {})

    def _copied(self, column: Column) -> str:
        if not self.check.staged:
            return f"s.{quote(column.name)}"
        expression = self.check.mapping.get(column.name)
        if expression is None or expression.column is None:
            return _default(column)
        value = f"s.{quote(expression.column)}"
        if self.check.readable.columns[expression.column].collation == column.collation:
            return value
        return collated(value, column)

    def _converting(
        self,
        row_id: str,
        rows: str,
        values: Mapping[str, str],
        conversions: Sequence[Conversion],
        faults: dict[str, str],
        defaults: Mapping[str, str],
    ) -> str:
        values = dict(values)
        tests: list[str] = []
        for conversion in conversions:
            column = conversion.column
            value = conversion.cast
            if conversion.test != ALWAYS:
                faults[column.name] = self._fault_name(len(tests))
                tests.append(self._fault(conversion))
                if conversion.plain_test or conversion.exact or column.name in self.table.tried_columns:
                    value = f"CASE WHEN {faults[column.name]} IS NULL THEN {conversion.stored} END"
            if column.name in self.typed and not self.table.has_typed_rows:
                value = f"coalesce({self.typed[column.name]}, {value})"
            values[column.name] = collated(value, column)
        for name, default in defaults.items():
            values[name] = f"coalesce({values[name]}, {default})"
        if tests:
            rows = f"FROM {bracketed(self._tested(row_id, rows, tests))} AS s"
            row_id = _OWN_ID
        if faults:
            values[FAULTS] = self._all_faults(faults)
            self.has_faults = True
        elif self.has_faults:
            values[FAULTS] = f"s.{FAULTS}"
        items = [sql if sql == f"s.{quote(name)}" else f"{sql} AS {quote(name)}" for name, sql in values.items()]
        return f"SELECT {row_id} AS {ROW},\n    " + ",\n    ".join(items) + f"\n{rows}"

    def _fault_name(self, at: int) -> str:
        return f"ruleroute_fault[{at + 1}]" if self.table.is_wide else f"ruleroute_fault_{at}"

    def _tested(self, row_id: str, rows: str, tests: Sequence[str]) -> str:
        """OFFSET keeps each test from being copied to wherever its result is used."""
        if self.table.is_wide:  # a query has 1,664 columns at most
            named = [f"ARRAY[{', '.join(tests)}] AS ruleroute_fault"]
        else:
            named = [f"{test} AS {self._fault_name(at)}" for at, test in enumerate(tests)]
        return f"SELECT {_with_id(row_id)}s.*,\n    " + ",\n    ".join(named) + f"\n{rows}\nOFFSET 0"

    def _all_faults(self, faults: Mapping[str, str]) -> str:
        earlier = "NULL"
        found = f"jsonb_strip_nulls({json_object(list(faults.items()))})"
        if self.has_faults:
            earlier = f"s.{FAULTS}"
            found = f"coalesce({earlier}, '{{}}') || {found}"
        return f"CASE WHEN coalesce({', '.join(faults.values())}) IS NULL THEN {earlier}\n        ELSE {found} END"

    def _fault(self, conversion: Conversion) -> str:
        """The value's text if it does not convert."""
        cases = []
        if conversion.column.name in self.table.tried_columns:
            cases.append(f"WHEN {self._raises(conversion)} THEN {conversion.shown}")
        elif conversion.plain_test:
            cases.append(f"WHEN NOT ({conversion.plain_test}) THEN {conversion.sql}::text")
        if conversion.exact:
            cases.append(f"WHEN NOT ({conversion.exact}) THEN {conversion.sql}::text")
        return f"CASE {' '.join(cases)} END" if cases else "NULL::text"

    def _raises(self, conversion: Conversion) -> str:
        column = conversion.column
        name = self.table[f"converts_{len(self.setup)}"]
        tried = trial(name, conversion.inputs, "s", conversion.cast, column.storage, reads_text=not conversion.computed)
        self.setup.append(tried.create)
        tests = []
        if self.is_prefiltered and not column.generated:
            tests.append(f"{SUSPECT} IS NOT NULL")
        if not conversion.computed:
            tests.append(f"num_nulls({conversion.sql}) = 0")
        return " AND ".join([*tests, f"{tried.call} IS NOT NULL"])


def _with_id(row_id: str) -> str:
    """What comes before `s.*` in a SELECT list."""
    return "" if row_id == _OWN_ID else f"{row_id} AS {ROW}, "


def _default(column: Column) -> str:
    """A check must not use up values of the target's sequence."""
    value = f"({column.default})" if column.default and not column.sequenced else "NULL"
    default = uncut(value, column)
    return collated(default, column) if column.collation else default
