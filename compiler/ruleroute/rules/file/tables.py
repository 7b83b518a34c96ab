"""Reads one table from the entries that are for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ruleroute.model.calendar import Calendar
from ruleroute.model.names import TableName
from ruleroute.model.patterns import widest
from ruleroute.model.rules import MATERIALIZATIONS, Rule, TableRules
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.calendars import read_calendar, with_calendar
from ruleroute.rules.file.document import Entries, Items, Member, Scalar, Value
from ruleroute.rules.file.entries import Entry, Merger
from ruleroute.rules.file.fields import Fields
from ruleroute.rules.file.loading import LOADING_KEYS, with_loading
from ruleroute.rules.file.privacy import STEWARDSHIP_KEYS, read_classification, read_stewardship
from ruleroute.rules.file.resolving import Resolver
from ruleroute.rules.file.rules import joined, read_rule

TABLE_KEYS = (
    "source",
    "key",
    "owner",
    "tags",
    "calendar",
    "gate",
    "max_reject_rate",
    "materialized",
    "rules",
    "use",
    "exclude",
    "if_exists",
    *LOADING_KEYS,
    *STEWARDSHIP_KEYS,
)
_MATERIALIZED = {name.replace("_", " "): name for name in MATERIALIZATIONS}


class _Item(NamedTuple):
    """Of a list of rules."""

    resolved: Value
    rules: list[Rule]
    named_schemas: set[str]


@dataclass
class TableReader:
    """Its methods take the narrowest entry first."""

    resolver: Resolver
    # The items that are the same for every table, by the identity of what is written.
    _items: dict[int, _Item] = field(default_factory=dict)

    @property
    def _merger(self) -> Merger:
        sql = self.resolver.sql
        return Merger(lambda name: sql.language.name_key(sql.folded(name)), self.resolver.found)

    def body(self, table: TableName, entries: Sequence[Entry]) -> Entries:
        """The one plain entry that says the same."""
        settings = self.resolver.for_table(table).entries(self._merger.settings(entries))
        items = [item.resolved for listed in self._lists(table, entries) for item in listed]
        rules = Member(Scalar(settings.place, "rules", plain=True), Items(settings.place, False, items))
        return replace(settings, entries={**settings.entries, "rules": rules})

    def read(self, table: TableName, entries: Sequence[Entry]) -> TableRules:
        sql = self.resolver.sql
        fields = Fields(self.resolver.for_table(table).entries(self._merger.settings(entries)), self.resolver.found)
        lists = self._lists(table, entries)
        rules = joined([[rule for item in listed for rule in item.rules] for listed in lists], fields.found)
        calendar = read_calendar(fields, next((e.calendar for e in entries if e.calendar != Calendar()), Calendar()))
        source = fields.get("source", lambda value: sql.table(read.text(value), value.place))
        key = dict(fields.each("key", sql.column))
        tenancy = widest(entry.scope for entry in entries)
        spec = TableRules(
            table,
            entries[0].place,
            tuple(rule for rule in rules if not rule.batch),
            batch_rules=tuple(with_calendar(rule, calendar) for rule in rules if rule.batch),
            calendar=calendar,
            tags=tuple(dict.fromkeys(fields.each("tags", read.label))),
            project=self._merger.project(entries),
            source=None if source == table else source,
            key=tuple(key),
            stewardship=read_stewardship(fields),
            gate_batch=bool(fields.get("gate", read.choice("gate", {"rows": False, "batch": True}))),
            max_reject_rate=fields.get("max_reject_rate", read.rate),
            materialized=fields.get("materialized", read.choice("materialization", _MATERIALIZED)),
            tenancy=tenancy and self.resolver.schemas.renames.actual(tenancy),
            loose_marks=frozenset(self._marked(table, (member for entry in entries for member in entry.loose))),
            names_own_schema=any(table.schema in item.named_schemas for listed in lists for item in listed),
            places={**fields.places, **{f"column {column}": place for column, place in key.items()}},
        )
        spec = with_loading(spec, fields, sql)
        keys = fields.mapping.entries.keys()
        is_private = "columns" in keys or any(entry.loose for entry in entries) or bool(keys & {*STEWARDSHIP_KEYS})
        is_read = bool(spec.mapping or spec.types or lists)
        return replace(
            spec, only_described=is_private and not is_read and keys <= {"columns", "owner", *STEWARDSHIP_KEYS}
        )

    def _marked(self, table: TableName, columns: Iterable[Member]) -> Iterator[str]:
        resolver = self.resolver.for_table(table)
        for key, said in columns:
            if isinstance(said, Entries):
                fields = Fields(resolver.entries(said, ("columns", key.text)), resolver.found)
                if read_classification(fields, resolver.sql).is_masked:
                    yield resolver.sql.folded(key.text)

    def _lists(self, table: TableName, entries: Sequence[Entry]) -> list[list[_Item]]:
        """A set that two entries use counts once."""
        lists = {id(listed): listed for entry in entries for listed in entry.rules}
        return [[self._item(table, value) for value in listed.items] for listed in lists.values()]

    def _item(self, table: TableName, value: Value) -> _Item:
        if id(value) in self._items and not self.resolver.schemas.renames.is_given_up(table.name):
            return self._items[id(value)]
        resolver = self.resolver.for_table(table)
        resolved = resolver.value(value, ("rules",))
        tenant = table.schema if resolver.is_own else None
        item = _Item(resolved, read_rule(resolved, resolver.sql, resolver.found, tenant), resolver.named)
        if not resolver.is_own:
            self._items[id(value)] = item
        return item
