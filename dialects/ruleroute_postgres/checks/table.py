"""One table of a run. Besides the relations of `ruleroute.sql.graph.graph`, it may have these:

    origin      the source's rows as they came, where those must be copied
    respelled   the same with plain dates and numbers, where its text has others
    typed       the rows of files that COPY has read into the target's types; `origin` then has only the others
    received    the id, place and text of the rows of both
    texts       the rejected rows of files as they came, where some had no text
    seen        the ids of those that an earlier load of the same input has taken
    suspects    those of them in which a value may not convert, where only trying tells
    scanned     the findings of the rules on single rows, where they were gathered beside other queries

FAULTS is NULL for most rows, and otherwise an object with each text that did not convert. ABSENT is an array of names.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ruleroute.model.batch import Query
from ruleroute.model.check_plan import AggregateCheck, TablePlan, WindowCheck
from ruleroute.model.conventions import TextColumn
from ruleroute.model.expression import Op
from ruleroute.model.row_steps import Needs
from ruleroute.model.schema import Column, Schema
from ruleroute.sql.helper_columns import ABSENT, FAULTS
from ruleroute.sql.table import Compared, RunTable
from ruleroute_postgres.checks.conversions import Conversion, conversions
from ruleroute_postgres.checks.sure_values import Spelling
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.sql.json_values import json_object
from ruleroute_postgres.sql.syntax import SYNTAX
from ruleroute_postgres.sql.text import literal

# Among the faults: why a record of a file has no values at all.
WHOLE_RECORD = ""
# In an upsert: the address of the target's row that a row matches.
OWNER = "ruleroute_owner"
# Not a rule's number: marks a row whose counters an earlier run has set, so that the same scan finds it.
STALE_COUNTERS = -99

# From so many rows on, it pays to screen them, and to have work tables that can be scanned in parallel.
LARGE = 20_000
# So many columns fit into a page, whatever their values.
MOST_UNPACKED = 250
_MOST_HELPERS = 10
# A file or a view may have columns of these names, and a table may not.
SYSTEM_COLUMNS = frozenset(("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"))


def needs_packing(columns: Collection[str]) -> bool:
    return len(columns) > MOST_UNPACKED or not SYSTEM_COLUMNS.isdisjoint(columns)


@dataclass
class Screen:
    """What is known of a large table before its findings are gathered. Checks go by their numbers."""

    # Of the references that the scan tests too, the test for an orphan.
    listed: dict[int, str] = field(default_factory=dict)
    # For the scan's first look at a row, in place of the checks' own.
    tests: list[str] = field(default_factory=list)
    # Whether the relation `scanned` has the scan's findings already.
    has_scanned: bool = False
    # The test for the rows that may break a key, or that do break a reference.
    suspects: dict[int, str] = field(default_factory=dict)
    count: int | None = None


class TypedColumn(NamedTuple):
    """Has a file's value in the type of the target's column, in the rows that lack its text."""

    name: str
    target: Column
    spelling: Spelling

    @property
    def copied_into(self) -> str:
        return f"{self.name}_written" if self.spelling.has_thousands else self.name

    @property
    def definitions(self) -> str:
        own = f"{self.name} {self.target.storage}"
        if plain := self.spelling.plain(self.copied_into):
            return f"{self.copied_into} text, {own} GENERATED ALWAYS AS ({plain}::{self.target.storage}) STORED"
        return own


class PostgresTable(RunTable):
    syntax = SYNTAX

    def __init__(self, plan: TablePlan, schema: Schema) -> None:
        super().__init__(plan, schema)
        # Whether the source's rows get a relation of their own, to stay as they were and to keep their ids.
        self.is_copied = bool(self.check.feed or plan.scan.is_loaded_too or self.check.stamps)
        # Whether nothing may be assumed about what kind of relation the source is, as in a script.
        self.is_portable = False
        # By name: the FROM items of the run's relations that are no temporary table or view of that name.
        self.inlined: dict[str, str] = {}
        # The columns whose conversion has raised an error, and is now tried row by row.
        self.tried_columns: set[str] = set()
        # The SQL that respells each column, once its values have been seen.
        self.respellings: dict[TextColumn, str] = {}
        # By the name of a file's column. If all that convert are among these, their rows are in `typed`.
        self.typed: dict[str, TypedColumn] = {}
        self.has_typed_rows = False
        # For each file, the number after which those of its rows start.
        self.starts: list[int] = []
        # About how many rows the source has.
        self.size = 0
        # Whether the run has too many tables for this one to have work tables of its own.
        self.is_crowded = False
        self.screen = Screen()
        # Quicker SQL for expressions with subqueries: by their own, and for the predicate of a check by its number.
        self.rewritten: dict[str, str] = {}
        self.answered: dict[int, str] = {}

    def __getitem__(self, part: str) -> str:
        name = super().__getitem__(part)
        return self.inlined.get(name, name)

    @property
    def is_large(self) -> bool:
        return self.size >= LARGE

    @property
    def is_in_place(self) -> bool:
        """Whether its rows are those of a table as it stands, which any connection can read and tell apart."""
        source = self.check.source
        return source is not None and not self.check.staged and source.kind != "view" and not source.remote

    @property
    def lacks_texts(self) -> bool:
        """Whether some rows of its files have been sent without all their text."""
        return bool(self.typed) or self.has_typed_rows

    @cached_property
    def draws_values(self) -> bool:
        """Whether a `from` calls what is new each time, as nextval is."""
        library = library_of(self.schema)
        calls = (node for value in self.check.mapping.values() for node in value.tree.walk() if node.op is Op.CALL)
        return any(f.volatility == "v" for call in calls for f in library.visible(library.functions, call.name))

    @cached_property
    def shows_order(self) -> bool:
        """Whether the order of its rows can change an outcome, as it does between the ties of a window."""
        is_whole = any(isinstance(check, WindowCheck | AggregateCheck) for check in self.plan.checks)
        is_queried = any(isinstance(routed.rule.batch, Query) for routed in self.check.table.batch_rules)
        return is_whole or is_queried or bool(self.plan.read_as) or self.draws_values

    @cached_property
    def is_wide(self) -> bool:
        """Whether its relations may have to be packed, which leaves their rows without an address."""
        names = [name for table in (self.check.source, self.check.target) if table for name in table.columns]
        return len(names) + _MOST_HELPERS > MOST_UNPACKED or needs_packing(names)

    @cached_property
    def conversions(self) -> list[Conversion]:
        return conversions(self.check, self.schema)

    @property
    def has_faults(self) -> bool:
        """Whether `rows` has that column."""
        return bool(self.check.fallible or self.check.feed)

    @property
    def helper_columns(self) -> list[str]:
        columns = []
        if self.has_faults:
            columns.append(FAULTS)
        if self.check.omissible:
            columns.append(ABSENT)
        return columns

    def is_absent(self, column: str, row: str = "") -> str:
        names = ", ".join(map(literal, self.check.omissible[column]))
        return f"{self.column(ABSENT, row)} @> ARRAY[{names}]"

    def is_given(self, column: str, row: str = "") -> str:
        """ABSENT is NULL in a row that has all."""
        return f"({self.is_absent(column, row)}) IS NOT TRUE"

    def fault(self, column: str) -> str:
        return f"{FAULTS} ->> {literal(column)}"

    def has_fault(self, column: str) -> str:
        return f"{FAULTS} ? {literal(column)}"

    def is_malformed(self) -> str:
        return self.has_fault(WHOLE_RECORD)

    def has_values(self, needs: Needs) -> list[str]:
        """As one test, which costs next to nothing where FAULTS is NULL."""
        faults = list(needs.converted)
        if needs.well_formed:
            faults.append(WHOLE_RECORD)
        doubts = [f"{FAULTS} ?| ARRAY[{', '.join(map(literal, faults))}]"] if faults else []
        doubts += map(self.is_left_to_target, needs.given)
        return [f"({' OR '.join(doubts)}) IS NOT TRUE"] if doubts else []

    def all_equal(self, compared: Sequence[Compared]) -> str:
        """As text, because not every type has an equality."""
        old = ", ".join(pair.old for pair in compared)
        new = ", ".join(pair.new for pair in compared)
        return f"ROW({old})::text = ROW({new})::text"

    def image(self, values: dict[str, str]) -> list[str]:
        parts = list(values.values())
        # The faults of generated columns come later.
        if self.check.feed or any(name in self.check.mapping for name in self.check.fallible):
            parts.append(FAULTS)
        if self.check.omissible:
            parts.append(ABSENT)
        return [f'ROW({", ".join(parts)})::text COLLATE "C"']

    def shown_json(self, columns: Sequence[str]) -> str:
        """Of the row under test. All values of a row that a finding has go through here."""
        has_any_fault = f"{self.alias}.{FAULTS} IS NOT NULL" if self.has_faults else None
        members = []
        for name in columns:
            fault = f"{self.alias}.{self.fault(name)}" if self.check.is_fallible(name) else None
            members.append((name, self.shown(name, f"{self.column(name, self.alias)}::text", fault, has_any_fault)))
        return json_object(members)
