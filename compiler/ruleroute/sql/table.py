"""One table while a run is under way: the names of its relations, and the tests on one of its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ruleroute.model import stamps
from ruleroute.model.check_plan import KeyCheck, TablePlan
from ruleroute.model.conventions import TextColumn
from ruleroute.model.expression import Op
from ruleroute.model.gate_rules import Bond
from ruleroute.model.inputs import Inputs
from ruleroute.model.row_steps import PASSED_OVER, Convert, Needs, State
from ruleroute.model.schema import Schema
from ruleroute.model.tally import Measured, Tally
from ruleroute.sql.helper_columns import MALFORMED, ROW, STATE
from ruleroute.sql.syntax import ALWAYS, NEVER, Syntax


class Compared(NamedTuple):
    column: str
    old: str
    new: str


def listed(states: Iterable[State]) -> str:
    return "(" + ", ".join(f"'{state}'" for state in states) + ")"


def is_written_or_there(state: str = STATE) -> str:
    """Whether the target will have the row, if that passes."""
    return f"{state} NOT IN {listed(PASSED_OVER)}"


class RunTable:
    """A `row` is the alias of a relation. Where it is left out, columns stand bare."""

    syntax: Syntax
    # The `who` of the target's rows, which none of the batch has.
    nobody = "0"

    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        # It is made again if a rule raises an error.
        self.plan = plan
        self.check = plan.check
        self.schema = schema
        # The run learns the following as it reads the source.
        self.conventions = plan.check.conventions
        self.inputs = Inputs()
        # How many of a replay's rows are closed, and so are not judged.
        self.closed = 0
        # Whether the batch is a snapshot in which every record has a key, so that it stands for all earlier ones.
        self.is_complete = False
        # For {{run}}. A run that is not stored has none.
        self.run_id = 0

    def __getitem__(self, part: str) -> str:
        """The name of one of its relations."""
        return f"ruleroute_{self.plan.number}_{part}"

    @property
    def alias(self) -> str:
        """Predicates call the row under test by the target's name."""
        return self.syntax.quote(self.check.name.name)

    @property
    def target(self) -> str:
        """The rows that a new one can repeat or collide with, also where a view hides them. It needs an alias."""
        syntax = self.syntax
        target = self.check.target
        if not (self.check.staged and target and target.base and target.base.hides_rows):
            return syntax.own_rows(self.check.name, target)
        values = {name: f"CAST(NULL AS {syntax.storage(column)})" for name, column in target.columns.items()}
        values |= {name: syntax.quote(own) for name, own in target.base.names.items()}
        columns = ", ".join(f"{value} AS {syntax.quote(name)}" for name, value in values.items())
        return f"(SELECT {columns} FROM {syntax.own_rows(target.base.table.name, target.base.table)})"

    @property
    def origin(self) -> str:
        """For reading the columns of a feed."""
        return self["origin"]

    @property
    def repeats_input(self) -> bool:
        return bool(self.inputs.repeated)

    @property
    def texts(self) -> tuple[TextColumn, ...]:
        """The source's texts that stand for dates and numbers."""
        for step in self.plan.rows:
            if isinstance(step, Convert):
                return step.texts
        return ()

    @property
    def can_miss_rows(self) -> bool:
        """Whether rows that an earlier run has loaded are to be looked for in the target."""
        recognise = self.plan.scan.recognise
        return self.repeats_input and recognise is not None and recognise.target_is_visible

    @property
    def helper_columns(self) -> list[str]:
        """Those that `has_values` and `is_absent` read."""
        return []

    def tally(self, by_rule: Mapping[int, int], totals: Mapping[str, int], measured: Sequence[Any]) -> Tally:
        """`totals` are fields of Tally. `measured` has the rows and the value of each Measure in turn."""
        findings = {routed.rule.name: by_rule.get(number, 0) for number, routed in enumerate(self.check.rules, 1)}
        measures = {}
        for at, node in enumerate(self.plan.measures):
            measures[node.rule.rule.name] = Measured(rows=measured[2 * at], value=measured[2 * at + 1])
        tally = Tally(findings, measures=measures, inputs=self.inputs.all, **totals)
        return replace(tally, input=tally.input + self.closed, stale=tally.stale + self.closed)

    @property
    def passing_rows(self) -> str:
        """Once all rows are judged, a FROM item with those that the target will have. It needs an alias."""
        return self["passing"]

    @property
    def rejected_rows(self) -> str:
        return f"(SELECT * FROM {self['rows']} WHERE {ROW} IN (SELECT {ROW} FROM {self['rejected']}))"

    def is_current(self, row: str) -> list[str]:
        """The tests for a row that is not stale."""
        return [f"{row}.{STATE} <> '{State.STALE}'"] if self.plan.merges else []

    def column(self, name: str, row: str = "") -> str:
        quoted = self.syntax.quote(name)
        return f"{row}.{quoted}" if row else quoted

    @property
    def added_stamps(self) -> str:
        """For the end of a SELECT list of the source's rows: the stamps that those do not bring, if any is read."""
        values = {} if self.check.feed else {stamps.FILE: "NULL", stamps.LINE: "NULL"}
        values[stamps.RUN] = str(self.run_id)
        columns = (column for name, column in self.check.stamps.items() if name in values)
        return "".join(f", CAST({values[c.name]} AS {self.syntax.storage(c)}) AS {c.name}" for c in columns)

    # Rows that a snapshot has marked as missing

    def marks(self) -> dict[str, str]:
        snapshot = self.check.table.spec.snapshot
        marks = {}
        for name, mark in snapshot.marks.items() if snapshot else ():
            marks[name] = f"({mark.sql})"
            if stamps.stamps_in(mark):
                marks[name] = f"(SELECT {mark.sql} FROM (SELECT {self.run_id} AS {stamps.RUN}) AS s)"
        return marks

    def is_marked(self, row: str, among: Collection[str]) -> str:
        """The constants among these marks tell. Without any, it is enough that the columns have values."""
        snapshot = self.check.table.spec.snapshot
        assert snapshot
        tests = []
        for name in filter(among.__contains__, snapshot.constants):
            mark = snapshot.marks[name]
            tests.append(f"{self.column(name, row)} {'IS NULL' if mark.tree.op is Op.NULL else f'= ({mark.sql})'}")
        has_values = self.syntax.none_null(self.column(name, row) for name in among)
        return self.syntax.is_surely_true(" AND ".join(tests) or has_values)

    def is_back(self, row: str) -> str:
        """Of the target's row that one of the batch has met: whether it has marks that the batch cannot undo."""
        tests = (self.is_marked(row, among) for among in (self.marks(), self.check.unmarked))
        return " AND ".join(dict.fromkeys(tests))

    # Values that a row lacks

    def is_absent(self, column: str, row: str = "") -> str:
        """TRUE for a row that has no key or field for anything that this omissible column is made from."""
        raise self.syntax.unsupported("rows that leave out a column")

    def is_given(self, column: str, row: str = "") -> str:
        return f"NOT ({self.is_absent(column, row)})"

    def is_left_to_target(self, column: str, row: str = "") -> str:
        return f"{self.column(column, row)} IS NULL AND {self.is_absent(column, row)}"

    def fault(self, column: str) -> str:
        """The text of a value that did not convert, or else NULL."""
        raise self.syntax.unsupported(f"the conversion of {column}")

    def has_fault(self, column: str) -> str:
        return f"{self.fault(column)} IS NOT NULL"

    def is_malformed(self) -> str:
        return f"{MALFORMED} IS NOT NULL"

    def has_values(self, needs: Needs) -> list[str]:
        tests = [f"{self.fault(column)} IS NULL" for column in needs.converted]
        if needs.well_formed:
            tests.append(f"{MALFORMED} IS NULL")
        return tests + [f"NOT ({self.is_left_to_target(column)})" for column in needs.given]

    def lacks_values(self, needs: Needs) -> list[str]:
        """Any one of these is the opposite of `has_values`."""
        tests = [self.has_fault(column) for column in needs.converted]
        if needs.well_formed:
            tests.append(self.is_malformed())
        return tests + [self.is_left_to_target(column) for column in needs.given]

    # Whether two rows are the same

    def match_parts(self, row: str) -> list[str]:
        if self.check.match_key is None:
            return [self.match_column(name, row) for name in self.check.match]
        return [self.match_part(part.column, part.sql, row) for part in self.check.match_key.key.keys]

    def match_part(self, column: str | None, sql: str, row: str) -> str:
        return self.syntax.of_row(sql, row) if column is None else self.match_column(column, row)

    def match_column(self, name: str, row: str) -> str:
        value = self.column(name, row)
        target = self.check.target
        return self.syntax.comparable(value, target.columns[name]) if target else value

    def equal_parts(self, ones: Sequence[str], others: Sequence[str]) -> list[str]:
        pairs = zip(ones, others, strict=True)
        if self.check.match_key and self.check.match_key.key.nulls_equal:
            return [self.syntax.equal_or_both_null(one, other) for one, other in pairs]
        return [f"{one} = {other}" for one, other in pairs]

    def same_row(self, one: str, other: str) -> str:
        tests = self.equal_parts(self.match_parts(one), self.match_parts(other))
        if self.check.match_key and (applies := self.check.match_key.where):
            tests += [self.syntax.of_row(applies.sql, one), self.syntax.of_row(applies.sql, other)]
        return " AND ".join(tests) or NEVER

    def has_key(self, row: str) -> str:
        """Whether the row would find itself in the target if it came again. Never UNKNOWN."""
        check = self.check
        if check.target is None or not set(check.volatile).isdisjoint(check.match):
            return NEVER
        tests = [self.syntax.is_surely_true(self.same_row(row, row))]
        for name in check.match:
            # A default, unlike NULL, can be new each time.
            if name in check.omissible and check.target.columns[name].default:
                tests.append(self.is_given(name, row))
        return " AND ".join(tests)

    def who(self, check: KeyCheck) -> str:
        """Equal for the rows of which at most one passes anyway."""
        if not check.one_per:
            return ROW
        is_complete = self.syntax.none_null(map(self.column, check.one_per))
        first = f"MIN({ROW}) OVER (PARTITION BY {self.syntax.quote_all(check.one_per)})"
        return f"CASE WHEN {is_complete} THEN {first} ELSE {ROW} END"

    def bond_id(self, bond: Bond, bond_count: int, row: str) -> str:
        """Equal for the rows of one set, and for no others in the run."""
        order = ", ".join(self.match_column(name, row) for name in bond.columns)
        return f"DENSE_RANK() OVER (ORDER BY {order}) * {bond_count} + {bond.number}"

    def exact(self, value: str, column: str) -> str:
        """In a form that is equal only for the very same values."""
        return value

    def identical(self, columns: Sequence[str]) -> str:
        """Of the target's row `t` and the batch's `r`. A column that `r` leaves out does not count."""
        compared = []
        for name in columns:
            old = self.exact(self.column(name, "t"), name)
            new = self.exact(self.column(name, "r"), name)
            if name in self.check.omissible:
                new = f"CASE WHEN {self.is_absent(name, 'r')} THEN {old} ELSE {new} END"
            compared.append(Compared(name, old, new))
        return self.all_equal(compared)

    def all_equal(self, compared: Sequence[Compared]) -> str:
        if not compared:
            return ALWAYS
        return f"NOT {self.syntax.differ([pair.old for pair in compared], [pair.new for pair in compared])}"

    def image(self, values: dict[str, str]) -> list[str]:
        """What to group the rows `r` by, so that a group has the very same values, faults and absent columns."""
        return list(values.values())

    def shown(self, column: str, value: str, fault: str | None, has_any_fault: str | None) -> str:
        """A value's text as a finding has it: as it came if it did not convert, and masked if it may be PII."""
        check = self.check
        masked = self.syntax.masked
        if fault:
            value = self.fault_or(masked(fault) if check.hides_faults else fault, value)
        if check.hides(column):
            return masked(value)
        if has_any_fault and check.hides_beside_fault(column):
            return f"CASE WHEN {has_any_fault} THEN {masked(value)} ELSE {value} END"
        return value

    def fault_or(self, fault: str, value: str) -> str:
        return f"COALESCE({fault}, {value})"
