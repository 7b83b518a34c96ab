"""Tables that are an archive or a backup of another, and as such are meant to do without constraints."""

from collections import Counter, defaultdict

from ruleroute.audits import words
from ruleroute.model.schema import Schema, Table


class Copies:
    def __init__(self, schema: Schema) -> None:
        self._by_name: dict[str, list[Table]] = defaultdict(list)
        # By a column's squashed name: how many tables have it.
        self._columns: Counter[str] = Counter()
        for table in schema.tables.values():
            for name in words.spellings(table.name.name):
                self._by_name[name].append(table)
            if table.kind != "view" and not table.parents:
                self._columns.update(map(words.squashed, table.columns))

    def original_of(self, table: Table) -> Table | None:
        name = words.squashed(table.name.name).rstrip("0123456789")
        while marks := [word for word in words.COPIES if name.endswith(word) or name.startswith(word)]:
            mark = max(marks, key=len)
            name = name.removesuffix(mark) if name.endswith(mark) else name.removeprefix(mark)
            for other in self._by_name.get(name, ()):
                if other is not table and len(other.columns.keys() & table.columns) >= 0.8 * len(other.columns) > 2:
                    return None if self._is_referred_to(table) else other
        return None

    def _is_referred_to(self, table: Table) -> bool:
        ids = {f"{name}id" for name in words.spellings(table.name.name)} - {*map(words.squashed, table.columns)}
        return any(self._columns[name] for name in ids)
