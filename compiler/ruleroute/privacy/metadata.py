"""What users have said of tables and columns, in rule files and in dbt's `meta`, and where they have said it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ruleroute.diagnostics import Diagnostic, Diagnostics, Place
from ruleroute.files import TextFile
from ruleroute.interop.importers.items import Item
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification, ColumnName, Stewardship
from ruleroute.model.renames import Renames
from ruleroute.model.rules import TableRules
from ruleroute.rules.file.document import Entries
from ruleroute.rules.file.fields import Fields, Sql
from ruleroute.rules.file.privacy import read_classification, read_stewardship


@dataclass
class Names:
    """Gives each name the spelling in which it was first met, for engines that ignore case."""

    key: Callable[[str], str]
    # The models call the schemas as the rule file does, whatever --schema-map makes of them.
    renames: Renames = field(default_factory=Renames)
    tables: dict[str, TableName] = field(default_factory=dict)
    columns: dict[tuple[TableName, str], ColumnName] = field(default_factory=dict)

    def table(self, name: TableName) -> TableName:
        name = self.renames.table(name)
        return self.tables.setdefault(self.key(str(name)), name)

    def column(self, table: TableName, name: str) -> ColumnName:
        table = self.table(table)
        return self.columns.setdefault((table, self.key(name)), ColumnName(table, name))


@dataclass(frozen=True)
class Home:
    """Where a table is described."""

    file: TextFile
    # The keys, and the names of list items, that lead to it.
    path: tuple[str, ...]
    item: Item
    is_dbt: bool


@dataclass
class Metadata:
    names: Names
    found: Diagnostics
    columns: dict[ColumnName, Classification] = field(default_factory=dict)
    tables: dict[TableName, Stewardship] = field(default_factory=dict)
    homes: dict[TableName, Home] = field(default_factory=dict)
    # For a column: its table's home, and its name as it is written there. An import leaves a copy in the rule file.
    written: dict[ColumnName, list[tuple[Home, str]]] = field(default_factory=dict)
    places: dict[ColumnName | TableName, Place] = field(default_factory=dict)
    # The columns that are mentioned at all, which need not be all that a table has.
    listed: dict[TableName, dict[str, None]] = field(default_factory=dict)
    conflicts: list[Diagnostic] = field(default_factory=list)

    def of(self, table: TableName) -> Stewardship:
        return self.tables.get(table, Stewardship())

    def _note(self, column: ColumnName, said: Classification | None, place: Place, *, yields: bool = False) -> bool:
        """Of two that differ, one that masks is kept."""
        self.listed.setdefault(column.table, {})[column.name] = None
        if said is None or said == Classification():
            return False
        if (earlier := self.columns.get(column, said)) != said:
            if not yields:
                message = f"{column} is classified otherwise at"
                remedy = "Make the two agree, or keep one of them."
                self.conflicts.append(Diagnostic(f"{message} {self.places[column]}", place, remedy))
            if earlier.is_masked or (yields and (earlier.is_override or not said.is_masked)):
                return not yields
        self.columns[column] = said
        self.places[column] = place
        return True

    def add_rules(self, specs: Sequence[TableRules]) -> None:
        for spec in specs:
            table = self.names.table(spec.name)
            self.tables[table] = spec.stewardship
            self.places[table] = spec.place
            for name in dict.fromkeys([*spec.classified, *spec.mapping]):
                # Without a place, a mark is not held against the table's columns.
                place = Place("") if name in spec.loose_marks else spec.places.get(f"mapped {name}", Place(""))
                self._note(self.names.column(table, name), spec.classified.get(name), place)

    def add_homes(self, specs: Sequence[TableRules], roots: Iterable[tuple[TextFile, Item]], sql: Sql) -> None:
        """Where the rule files have those."""
        homes = {}
        for file, root in roots:
            for key, body in root["tables"].entries.items():
                homes[body.place] = Home(file, ("tables", key), body, is_dbt=False)
        for spec in specs:
            table = self.names.table(spec.name)
            home = self.homes[table] = homes[spec.place]
            for key in home.item["columns"].entries:
                (name,) = sql.language.parse_name(key)
                column = self.names.column(table, name)
                self.listed.setdefault(table, {})[column.name] = None
                self.written[column] = [(home, key)]

    def add_dbt(
        self,
        table: TableName,
        node: Item,
        columns: Sequence[Item],
        home: Home | None,
        sql: Sql,
        *,
        group: Item | None = None,
    ) -> None:
        """Without a home it is a copy, which yields to a decision in the rule file. `group` is a table's source."""
        table = self.names.table(table)
        said = Stewardship()
        for part in filter(None, [group, node]):
            said = read_stewardship(self._meta(part)).over(said)
        self.tables[table] = self.of(table).over(said)
        self.places.setdefault(table, node.place)
        if home:
            self.homes[table] = home
        own = {item.place for item in node["columns"].items}
        for item in columns:
            written = item["name"].written
            name = written if item["quote"].flag() else sql.folded(written)
            column = self.names.column(table, name)
            copies = self.written.get(column, []) if column in self.columns else []
            is_own = item.place in own
            classification = read_classification(self._meta(item), sql)
            is_said = self._note(column, classification, item.place, yields=not (home and is_own))
            if home and is_own and (is_said or column not in self.columns):
                self.written[column] = [*copies, (home, written)]

    def _meta(self, node: Item) -> Fields:
        entries = {}
        for meta in (node["meta"], node["config"]["meta"]):
            if not isinstance(meta.value, Entries):
                continue
            for key, pair in meta.value.entries.items():
                is_nested_owner = key == "owner" and (meta[key].is_list or meta[key].is_mapping)
                if meta[key] and not is_nested_owner:
                    entries[key] = pair
        return Fields(Entries(node.place, False, entries), self.found)
