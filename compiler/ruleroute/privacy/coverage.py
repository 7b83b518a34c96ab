"""What neither a mark nor a model speaks of."""

from collections.abc import Iterator
from typing import NamedTuple

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.model.privacy_results import PiiSuspect
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.classifications import suggested_category
from ruleroute.privacy.models import Form
from ruleroute.privacy.tracing.steps import UNLISTED
from ruleroute.store.format import STORE_TABLES


def _tables(analysis: Analysis) -> list[TableName]:
    """The user's own. A partition goes with its table."""
    models = analysis.lineage.models
    names = analysis.metadata.names
    read = (table for tables in analysis.lineage.reads.values() for table in tables)
    tables = {*map(names.table, (*models.schema.names, *models.columns, *read))} - models.schema.system
    stores = {table.schema for table in tables if table.name == "run_log"}
    stores &= {table.schema for table in tables if table.name == "finding"}
    own = (table for table in tables if not (table.schema in stores and table.name in STORE_TABLES))
    return sorted(table for table in own if not analysis.propagation.links.parents.get(table))


def _unclassified(analysis: Analysis, table: TableName, read: set[str]) -> Iterator[ColumnName]:
    names = dict.fromkeys(
        [*(analysis.lineage.models.columns.get(table) or sorted(read)), *analysis.lineage.steps.get(table, ())]
    )
    for name in names:
        column = ColumnName(table, name)
        said = analysis.propagation.own(column).said
        is_blank = said.pii is None and not said.is_masked and not said.sensitivity
        if is_blank or (said.propagation_method == "suggested" and column not in analysis.metadata.columns):
            yield column


def _is_reviewed(analysis: Analysis, column: ColumnName) -> bool:
    declared = analysis.metadata.columns.get(column)
    return bool(declared and (declared.is_stated or declared.is_override))


class Gaps(NamedTuple):
    # The tables that have no lineage and are not classified in full.
    untraced: list[TableName]
    # The columns that look like PII.
    suspects: list[PiiSuspect]


class _Suspicion:
    """Judges an unclassified column by the marks on its copies and its namesakes, or else by its name."""

    def __init__(self, analysis: Analysis) -> None:
        self._declared = analysis.metadata.columns
        declared = sorted(self._declared.items(), reverse=True)
        stated = [column for column, said in declared if said.pii and said.is_stated]
        cleared = {column.name.casefold() for column, said in declared if said.pii is False}
        self._namesakes = {column.name.casefold(): column for column in stated if column.name.casefold() not in cleared}
        self._copies: dict[ColumnName | None, ColumnName] = {}
        for column in stated:
            if step := analysis.lineage.steps.get(column.table, {}).get(column.name):
                self._copies[step.copied] = column

    def of(self, column: ColumnName) -> PiiSuspect | None:
        if marked := self._copies.get(column) or self._namesakes.get(column.name.casefold()):
            category = self._declared[marked].pii_category
            reason = f"{marked} is PII"
        elif category := suggested_category(column.name):
            reason = f"its name suggests {category}"
        else:
            return None
        return PiiSuspect(table=str(column.table), column=column.name, pii_category=category, reason=reason)


def _unchecked_writes(analysis: Analysis, table: TableName) -> Iterator[ColumnName]:
    """Others may write to such a table too."""
    for name in analysis.lineage.steps.get(table, ()):
        column = ColumnName(table, name)
        if name != UNLISTED and not (analysis.propagation.own(column).said.is_masked or _is_reviewed(analysis, column)):
            yield column


def uncovered(analysis: Analysis) -> Gaps:
    lineage = analysis.lineage
    read: dict[TableName, set[str]] = {}
    for outcome in analysis.propagation.computed.values():
        for source in outcome.sources:
            read.setdefault(source.table, set()).add(source.name)
    built: set[TableName] = set()
    for table in lineage.models.guessed & lineage.steps.keys():
        built.update(analysis.propagation.links.counterparts.get(table, ()))
    suspicion = _Suspicion(analysis)
    gaps = Gaps([], [])
    for table in _tables(analysis):
        columns = [*_unclassified(analysis, table, read.get(table, set()))]
        forms = lineage.forms(table)
        steps = lineage.steps.get(table, {})
        is_blank = forms <= {Form.GENERATED} and table not in built and (columns or table not in lineage.models.columns)
        is_written = Form.WRITE in forms and Form.QUERY not in forms
        if is_blank or (is_written and any(column.name not in steps for column in columns)):
            gaps.untraced.append(table)
        if is_written:
            columns += _unchecked_writes(analysis, table)
        for column in dict.fromkeys(columns):
            if suspect := suspicion.of(column):
                gaps.suspects.append(suspect)
    return gaps
