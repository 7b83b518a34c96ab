"""The results as changes to the user's YAML. An approved decision is never among what changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple

from ruleroute.diagnostics import Place
from ruleroute.files import TextFile
from ruleroute.interop.importers.items import Item
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification, ColumnName
from ruleroute.model.schema import Schema
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.metadata import Home
from ruleroute.privacy.tracing.steps import UNLISTED
from ruleroute.rules.derive.diffs import unified
from ruleroute.rules.derive.editing import Listed, Patch, patched
from ruleroute.rules.derive.entries import Describer

_STATED = ("pii", "pii_category", "sensitivity")
_RECORDED = [f.name for f in fields(Classification) if f.name not in ("approved_by", "row_access_domain")]
_LISTS = ("models", "seeds", "snapshots", "sources", "tables", "columns")


class Change(NamedTuple):
    # As it would be.
    file: TextFile
    diff: str


@dataclass
class Recorder:
    analysis: Analysis
    patches: dict[TextFile, Patch] = field(default_factory=dict)

    def changes(self) -> list[Change]:
        analysis = self.analysis
        for table, steps in sorted(analysis.lineage.steps.items()):
            self._record_domains(table)
            self._record_selection(table)
            for name in steps:
                column = ColumnName(table, name)
                if name != UNLISTED and (values := self._values(column)):
                    self._record(column, values)
        for column, said in analysis.metadata.columns.items():
            if (
                said.propagation_method
                and not said.is_override
                and analysis.lineage.has(column) is False
                and column in analysis.metadata.written
            ):
                self._record(column, dict.fromkeys(_RECORDED))
        changes = []
        for old in sorted(self.patches, key=lambda file: file.name):
            new, regions = patched(old, self.patches[old])
            if old.text != new.text:
                changes.append(Change(new, unified(old, new, regions, is_new=not Path(old.name).exists())))
        return changes

    def _values(self, column: ColumnName) -> Patch:
        propagation = self.analysis.propagation
        declared = self.analysis.metadata.columns.get(column)
        outcome = propagation.of(column)
        said = outcome.said
        sources = self._written(outcome.sources)
        computed = propagation.computed[column]
        if declared and declared.is_override:
            # So that a later change of its sources is seen. To note them beside a stale approval would renew it.
            is_new = sources and outcome.sources != {*declared.propagated_from}
            is_noted = declared.propagated_from or not propagation.own(column).said.is_masked
            return {"propagated_from": sources} if is_new and is_noted and column not in propagation.stale else {}
        if column in propagation.kept:
            return {}
        if declared and not declared.propagation_method and any(getattr(declared, key) is not None for key in _STATED):
            # It stays the user's own: what is missing is added, and what is too low is raised.
            raised = (
                key for key in (*_STATED, "masking_policy") if getattr(said, key) not in (None, getattr(declared, key))
            )
            return {key: getattr(said, key) for key in raised}
        is_blank = said.propagation_method in ("copied", "inferred") and all(
            getattr(said, key) is None for key in _STATED
        )
        if is_blank and not (declared and declared.propagation_method):
            return {}
        values = {key: getattr(said, key) for key in _RECORDED if key != "lineage_fingerprint"}
        values["propagated_from"] = tuple(sorted(outcome.sources))
        fingerprint = computed.fingerprint if computed.said.is_masked else None
        # A record that is right is not stale for the lack of a fingerprint.
        is_same = declared is not None and all(getattr(declared, key) == value for key, value in values.items())
        if declared and is_same and declared.lineage_fingerprint in (None, fingerprint):
            return {}
        return values | {"propagated_from": sources, "lineage_fingerprint": fingerprint}

    def _written(self, columns: Iterable[ColumnName]) -> list[str] | None:
        describer = Describer(Schema(), self.analysis.dialect.language)
        return [f"{describer.table_name(c.table)}.{describer.name(c.name)}" for c in sorted(columns)] or None

    def _record_selection(self, table: TableName) -> None:
        selection = self.analysis.propagation.selection(table)
        declared = self.analysis.metadata.of(table).row_selection
        if (declared and declared.approved_by) or not (declared or selection.reason):
            return
        lists = {"filtered_by": self._written(selection.filtered_by), "joined_by": self._written(selection.joined_by)}
        record = lists | {"review_reason": selection.reason, "lineage_fingerprint": selection.fingerprint}
        home = self._home(table)
        self._meta(home, self._at(home), home.item)["row_selection"] = record if selection.reason else None

    def _record_domains(self, table: TableName) -> None:
        changes = {"gains": self.analysis.domains.gains(table), "loses": self.analysis.domains.loses(table)}
        if any(changes.values()):
            proposal: Patch | None = {key: listed or None for key, listed in changes.items()}
        elif self.analysis.metadata.of(table).has_proposal:
            proposal = None
        else:
            return
        home = self._home(table)
        self._meta(home, self._at(home), home.item)["proposed_row_access"] = proposal

    def _home(self, table: TableName) -> Home:
        analysis = self.analysis
        if table not in analysis.metadata.homes:
            key = Describer(Schema(), analysis.dialect.language).table_name(table)
            return Home(analysis.default_file, ("tables", key), Item(None, Place("")), is_dbt=False)
        return analysis.metadata.homes[table]

    def _at(self, home: Home, *further: str) -> Patch:
        patch = self.patches.setdefault(home.file, {})
        for key in (*home.path, *further):
            is_list = home.is_dbt and key in _LISTS and not isinstance(patch, Listed)
            inner = patch.setdefault(key, Listed() if is_list else {})
            assert isinstance(inner, dict)
            patch = inner
        return patch

    def _record(self, column: ColumnName, values: Patch) -> None:
        written = self.analysis.metadata.written.get(column)
        if not written:
            self._of_column(column, self._home(column.table), None).update(values)
            return
        for home, key in written:
            self._of_column(column, home, key).update(values)

    def _of_column(self, column: ColumnName, home: Home, key: str | None) -> Patch:
        plain = Describer(Schema(), self.analysis.dialect.language).name(column.name)
        if not home.is_dbt:
            return self._at(home, "columns", key or plain)
        patch = self._at(home, "columns", key or column.name)
        if key is None and plain != column.name:
            patch["quote"] = True
        item = next((item for item in home.item["columns"].items if item["name"].data == key), Item(None, Place("")))
        return self._meta(home, patch, item)

    def _meta(self, home: Home, patch: Patch, item: Item) -> Patch:
        """Where the file has it already; otherwise under `config`, as dbt has wanted it since 1.10."""
        if not home.is_dbt:
            return patch
        is_used = "meta" in item or any("meta" in column for column in home.item["columns"].items)
        path = ["meta"] if is_used and not item["config"]["meta"] else ["config", "meta"]
        for key in path:
            inner = patch.setdefault(key, {})
            assert isinstance(inner, dict)
            patch = inner
        return patch
