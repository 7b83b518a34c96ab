"""The row-access domains, such as the tenant, that a model gains or loses."""

from dataclasses import dataclass, field

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.privacy.lineage import Lineage
from ruleroute.privacy.metadata import Metadata


@dataclass
class Domains:
    metadata: Metadata
    lineage: Lineage
    # For each table, its domains, each with the columns that tell it. There may be none of those.
    _held: dict[TableName, dict[str, set[str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for table in self.lineage.steps:  # in this order, a long chain needs no deep recursion
            self.held(table)

    def held(self, table: TableName) -> dict[str, set[str]]:
        if table not in self._held:
            held = self._held.setdefault(table, {})  # a cycle finds it as far as it has come
            for name in self.metadata.listed.get(table, ()):
                if (said := self.metadata.columns.get(ColumnName(table, name))) and said.row_access_domain:
                    held.setdefault(said.row_access_domain, set()).add(name)
            for other in self.lineage.reads.get(table, ()):
                for domain, columns in self.held(other).items():
                    telling = {ColumnName(other, name) for name in columns}
                    carrying = {name for name, step in self.lineage.steps[table].items() if step.kept & telling}
                    if carrying or not (columns or domain in self.metadata.of(table).row_access_dropped):
                        held.setdefault(domain, set()).update(carrying)
            lost = self._upstream(table) - held.keys()
            for domain in self.metadata.of(table).row_access_domains:
                if domain not in lost:
                    held.setdefault(domain, set())
        return self._held[table]

    def _upstream(self, table: TableName) -> set[str]:
        return {domain for other in self.lineage.reads.get(table, ()) for domain in self.held(other)}

    def gains(self, table: TableName) -> list[str]:
        """Those that it has and does not declare."""
        return sorted((self.held(table).keys() & self._upstream(table)) - {*self.metadata.of(table).row_access_domains})

    def loses(self, table: TableName) -> list[str]:
        """Those of its sources by which its rows can no longer be told apart, unless that is declared."""
        return sorted(self._upstream(table) - self.held(table).keys() - {*self.metadata.of(table).row_access_dropped})
