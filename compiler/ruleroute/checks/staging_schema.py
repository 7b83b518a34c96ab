"""Pairs the tables of --source-schema with their namesakes, which they are loaded into."""

from collections.abc import Sequence

from ruleroute.checks.table_names import name_parts
from ruleroute.diagnostics import closest, refusal
from ruleroute.engine.language import Lexicon
from ruleroute.model.names import TableName, spelled
from ruleroute.model.schema import Schema


class StagingSchema:
    def __init__(self, written: str, existing: Schema, lexicon: Lexicon) -> None:
        """Raises InputError if it has no tables."""
        self.existing = existing
        self.key = lexicon.name_key
        schemas = {table.schema for table in existing.names}
        (name,) = name_parts(written, 1, lexicon)
        self.name = spelled(name, schemas, self.key)
        self.tables = [table for table in existing.names if table.schema == self.name]
        self._keys = {self.key(table.name) for table in self.tables}
        if not self.tables:
            guess = closest(self.name, schemas)
            remedy = f"Did you mean {guess}?" if guess else ""
            raise refusal(f"there is no table in a schema {self.name}", remedy=remedy)

    def sources(
        self, chosen: Sequence[TableName], with_rules: Sequence[TableName], store: str
    ) -> dict[TableName, TableName]:
        """Of the chosen tables; failing those, of the ones with rules; or else of all that have a namesake here."""
        targets = chosen or self._targets_with_rules(with_rules) or self._all_targets(store)
        if not targets:
            said = f"no table has a namesake in the schema {self.name}"
            raise refusal(said, remedy="Give each its `source` in a rule file.")
        for target in targets:
            if others := [other for other in targets if other.name == target.name and other != target]:
                said = f"{self.name}.{target.name} could be for {target} or for {others[0]}"
                raise refusal(said, remedy="Name the tables to load.")
        return {target: TableName(self.name, target.name) for target in targets}

    def _has_namesake(self, target: TableName) -> bool:
        return self.key(target.name) in self._keys

    def _targets_with_rules(self, with_rules: Sequence[TableName]) -> list[TableName]:
        targets = [table for table in with_rules if table.schema != self.name]
        if unstaged := [str(target) for target in targets if not self._has_namesake(target)]:
            said = f"the schema {self.name} has no table for {', '.join(unstaged)}"
            raise refusal(said, remedy="Create it, or name the tables that are meant.")
        return targets

    def _all_targets(self, store: str) -> list[TableName]:
        own = self.existing.names - self.existing.system
        targets = sorted(table for table in own if table.schema not in (store, self.name) and self._has_namesake(table))
        taken = {self.key(target.name) for target in targets}
        left_over = sorted(str(table) for table in self.tables if self.key(table.name) not in taken)
        if targets and left_over:
            said = f"no table is there to take the rows of {', '.join(left_over)}"
            raise refusal(said, remedy="Name the tables that are meant.")
        return targets
