"""One table of a run, as temporary tables. For table number n, `#ruleroute_n_...` is:

    origin  the source's rows as they came, each with an id
    rows    the same as the target would store them, without collapsed repeats; in an upsert, merged with its rows
    found   a row for each finding

Besides, `unusual` has the dates and numbers that are not written plainly, `spellings` their plain forms, and
`seen` the ids of the rows that an earlier load of the same input has taken. `superseded` has the quarantined rows of
which a newer one has passed.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ruleroute.model.check_plan import TablePlan
from ruleroute.model.conventions import TextColumn
from ruleroute.model.feeds import FileFeed
from ruleroute.model.names import TableName
from ruleroute.model.row_steps import State
from ruleroute.model.schema import Column, Schema
from ruleroute.sql.helper_columns import ABSENT, FAULTS, STATE
from ruleroute.sql.table import Compared, RunTable
from ruleroute_sqlserver.checks.helper_columns import REJECTED, VALUES
from ruleroute_sqlserver.sql.syntax import SYNTAX
from ruleroute_sqlserver.sql.text import TEXT, quote
from ruleroute_sqlserver.sql.values import as_text, hashed, image, json_object, json_path

PARTS = ("origin", "rows", "found", "unusual", "spellings", "seen", "superseded", "members", "missing", "chosen")
# A table has at most 1,024 columns, and each long text takes up to 26 of a row's 8,060 bytes. So beyond this many,
# a feed's texts share one column, as do those that did not convert.
_WIDE = 250


class SqlServerTable(RunTable):
    syntax = SYNTAX

    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        super().__init__(plan, schema)
        # Each respelled column's number in `spellings`.
        self.respellings: dict[TextColumn, int] = {}

    def __getitem__(self, part: str) -> str:
        return f"#{super().__getitem__(part)}"

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those of `rows`; none if they are not known."""
        check = self.check
        if check.target is None or check.source is None:
            return {}
        return {**check.target.columns, **{name: check.source.columns[name] for name in check.carried}}

    @property
    def has_origin(self) -> bool:
        """A table's own rows need no conversion, and are copied once."""
        return bool(self.columns and (self.check.staged or self.check.counters))

    @cached_property
    def is_packed(self) -> bool:
        """Whether `origin` has the source's values as JSON: a file's in an array, a replay's in an object."""
        if not (self.check.feed and self.check.source):
            return False
        columns = self.check.source.columns.values()
        return len(columns) > _WIDE and all(column.storage == TEXT for column in columns)

    @property
    def origin(self) -> str:
        """For reading the source's columns."""
        stamps = self.added_stamps
        if not (self.is_packed and self.check.source):
            return f"(SELECT o.*{stamps} FROM {self['origin']} AS o)" if stamps else self["origin"]
        fields = []
        for at, name in enumerate(self.check.source.columns):
            path = f"'$[{at}]'" if isinstance(self.check.feed, FileFeed) else json_path(name)
            fields.append(f"{quote(name)} {TEXT} {path}")
        # OPENJSON gives a row for each element of an array.
        unpacked = f"OPENJSON(N'[' + o.{VALUES} + N']') WITH ({', '.join(fields)})"
        return f"(SELECT o.*, v.*{stamps} FROM {self['origin']} AS o CROSS APPLY {unpacked} AS v)"

    @property
    def passing_rows(self) -> str:
        return f"(SELECT * FROM {self['rows']} WHERE {REJECTED} = 0 AND {STATE} <> '{State.STALE}')"

    @property
    def rejected_rows(self) -> str:
        return f"(SELECT * FROM {self['rows']} WHERE {REJECTED} = 1)"

    @property
    def table_written(self) -> TableName:
        target = self.check.target
        return target.base.table.name if target and target.base else self.check.name

    @cached_property
    def faults(self) -> dict[str, str]:
        """For each fallible column, the SQL on `rows` that gives its text if that did not convert."""
        faults = {}
        for number, name in enumerate(self.check.fallible, 1):
            member = self.packed_faults.get(name)
            faults[name] = f"JSON_VALUE({FAULTS}, '$.{member}')" if member else f"ruleroute_fault_{number}"
        return faults

    @cached_property
    def packed_faults(self) -> dict[str, str]:
        """Those that have no column of their own, each with its name in the JSON."""
        mapping = self.check.mapping
        copied = [name for name in self.check.fallible if name in mapping and mapping[name].column]
        if len(copied) <= _WIDE:
            return {}
        return {name: f"f{number}" for number, name in enumerate(copied, 1)}

    def fault(self, column: str) -> str:
        return self.faults[column]

    def fault_or(self, fault: str, value: str) -> str:
        return f"COALESCE({fault} COLLATE DATABASE_DEFAULT, {value})"

    @cached_property
    def omitted(self) -> list[str]:
        """The source's columns that a row may lack. ABSENT has a digit for each: 1 if it does."""
        return sorted(self.check.feed.omitted) if self.check.feed else []

    def lacks(self, inputs: Iterable[str], row: str) -> str:
        digits = f"{row}.{ABSENT}" if row else ABSENT
        return " AND ".join(f"SUBSTRING({digits}, {self.omitted.index(name) + 1}, 1) = '1'" for name in inputs)

    def is_absent(self, column: str, row: str = "") -> str:
        return self.lacks(self.check.omissible[column], row)

    def match_part(self, column: str | None, sql: str, row: str) -> str:
        return self.syntax.of_row(sql, row)

    def exact(self, value: str, column: str) -> str:
        """`=` ignores case and blanks."""
        return as_text(value, self.columns[column])

    def all_equal(self, compared: Sequence[Compared]) -> str:
        old = json_object((pair.column, pair.old) for pair in compared)
        new = json_object((pair.column, pair.new) for pair in compared)
        return f"{hashed(old)} = {hashed(new)}"

    def image(self, values: dict[str, str]) -> list[str]:
        texts = {}
        for name, value in values.items():
            texts[name] = self.exact(value, name)
            if name in self.faults:
                texts[name] = self.fault_or(self.faults[name], texts[name])
        image = [hashed(json_object(texts.items()))]
        if self.check.omissible:
            image.append(ABSENT)
        return image

    def image_of(self, names: Iterable[str], row: str) -> str:
        return image([self.columns[name] for name in self.check.without_counters(names)], row)
