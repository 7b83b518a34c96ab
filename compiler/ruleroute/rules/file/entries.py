"""The entries under `tables`, and the one that several of them make together for a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, Place
from ruleroute.model.calendar import Calendar
from ruleroute.model.patterns import Scope
from ruleroute.model.privacy import COLUMN_KEYS
from ruleroute.rules.file.document import Entries, Items, Member, Scalar, Value


class Exclusion(NamedTuple):
    """An item of `exclude`."""

    text: str
    place: Place
    scopes: tuple[Scope, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    # As it is written, whatever --schema-map says.
    scope: Scope
    place: Place
    # Without its rules.
    settings: Entries
    # Its own list, and then each set that it uses.
    rules: Sequence[Items]
    # Those of its file.
    project: str | None
    calendar: Calendar
    exclusions: Sequence[Exclusion] = ()
    # Whether a database need not have any such table.
    if_exists: bool = False
    # For one table: what it says of the columns that this is not known to have.
    loose: Sequence[Member] = ()

    @property
    def columns(self) -> Mapping[str, Member]:
        listed = self.settings.entries.get("columns")
        return listed.value.entries if listed and isinstance(listed.value, Entries) else {}

    def with_columns(self, columns: Mapping[str, Member]) -> "Entry":
        members = {key: member for key, member in self.settings.entries.items() if key != "columns"}
        if columns:
            listed = self.settings.entries["columns"]
            members["columns"] = listed._replace(value=Entries(listed.value.place, False, dict(columns)))
        return replace(self, settings=replace(self.settings, entries=members))

    def only_marks(self) -> "Entry":
        """Its PII metadata."""
        columns = {}
        for name, (key, said) in self.columns.items():
            if isinstance(said, Entries) and (marks := {k: m for k, m in said.entries.items() if k in COLUMN_KEYS}):
                columns[name] = Member(key, replace(said, entries=marks))
        settings = self.with_columns(columns).settings
        members = {key: member for key, member in settings.entries.items() if key in ("columns", "owner")}
        return replace(self, settings=replace(settings, entries=members), rules=())


def narrowest_first(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(
        entries, key=lambda entry: sum(o.scope.is_narrower_than(entry.scope) for o in entries if o is not entry)
    )


@dataclass(frozen=True)
class Merger:
    column_key: Callable[[str], str]
    found: Diagnostics

    def settings(self, entries: Sequence[Entry]) -> Entries:
        """Tags add up, and so does what is said of columns. Of any other key, the narrowest entry's counts."""
        return self._merged([(entry, entry.settings) for entry in entries], ())

    def project(self, entries: Sequence[Entry]) -> str | None:
        named = [entry for entry in entries if entry.project]
        for other in (entry for entry in named if entry.project != named[0].project):
            said = f"this entry of the project {other.project} is also for a table of the project {named[0].project}"
            self.found.error(said, other.place, "Run each project's files by themselves.")
        return named[0].project if named else None

    def _merged(self, parts: Sequence[tuple[Entry, Entries]], keys: tuple[str, ...]) -> Entries:
        if len(parts) == 1:
            return parts[0][1]
        given: dict[str, list[tuple[Entry, Member]]] = {}
        for entry, mapping in parts:
            for key, member in mapping.entries.items():
                given.setdefault(self.column_key(key) if keys == ("columns",) else key, []).append((entry, member))
        members = (self._member(all_of_them, (*keys, key)) for key, all_of_them in given.items())
        return replace(parts[0][1], entries={member.key.text: member for member in members})

    def _member(self, given: Sequence[tuple[Entry, Member]], keys: tuple[str, ...]) -> Member:
        best, first = given[0]
        values = [member.value for _, member in given]
        if keys == ("tags",) and len(given) > 1:
            tags = [tag for value in values for tag in (value.items if isinstance(value, Items) else [value])]
            return first._replace(value=Items(first.value.place, True, tags))
        if keys[0] == "columns" and len(keys) < 3:
            if faulty := next((member for _, member in given if not isinstance(member.value, Entries)), None):
                return faulty
            parts = [(entry, member.value) for entry, member in given if isinstance(member.value, Entries)]
            return first._replace(value=self._merged(parts, keys))
        for entry, member in given[1:]:
            is_outranked = any(other.scope.is_narrower_than(entry.scope) for other, _ in given if other is not entry)
            if not is_outranked and _data(member.value) != _data(first.value):
                said = f"{entry.scope} and {best.scope} are for the same table, and differ in `{keys[-1]}`"
                remedy = f"The other is at {first.key.place}. Say it in a narrower entry too, or use `exclude`."
                self.found.error(said, member.key.place, remedy)
        return first


def _data(value: Value) -> object:
    if isinstance(value, Scalar):
        return value.text
    if isinstance(value, Items):
        return [_data(item) for item in value.items]
    return {key: _data(member.value) for key, member in value.entries.items()}
