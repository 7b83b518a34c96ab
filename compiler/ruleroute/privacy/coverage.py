"""What neither a mark nor a model speaks of."""

from collections.abc import Iterator

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.model.privacy_results import PiiSuspect
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.classifications import suggested_category
from ruleroute.privacy.models import Form
from ruleroute.privacy.tracing.steps import UNLISTED
from ruleroute.store import STORE_TABLES


def _tables(analysis: Analysis) -> list[TableName]:
    """The user's own. A partition goes with its table."""
    models, names = analysis.lineage.models, analysis.metadata.names
    read = (table for tables in analysis.lineage.reads.values() for table in tables)
    tables = {*map(names.table, (*models.schema.names, *models.columns, *read))} - models.schema.system
    stores = {t.schema for t in tables if all(TableName(t.schema, name) in tables for name in ("run_log", "finding"))}
    own = (table for table in tables if not (table.schema in stores and table.name in STORE_TABLES))
    return sorted(table for table in own if not analysis.propagation.links.parents.get(table))


def _unclassified(analysis: Analysis, table: TableName, read: set[str]) -> Iterator[ColumnName]:
    names = dict.fromkeys(
        [*(analysis.lineage.models.columns.get(table) or sorted(read)), *analysis.lineage.steps.get(table, ())]
    )
    for column in (ColumnName(table, name) for name in names):
        said = analysis.propagation.own(column).said
        is_blank = said.pii is None and not said.is_masked and not said.sensitivity
        if is_blank or (said.propagation_method == "suggested" and column not in analysis.metadata.columns):
            yield column


def _is_reviewed(analysis: Analysis, column: ColumnName) -> bool:
    declared = analysis.metadata.columns.get(column)
    return bool(declared and (declared.is_stated or declared.is_override))


def uncovered(analysis: Analysis) -> tuple[list[TableName], list[PiiSuspect]]:
    """The tables that have no lineage and are not classified in full, and the columns that look like PII."""
    lineage, read = analysis.lineage, dict[TableName, set[str]]()
    for outcome in analysis.propagation.computed.values():
        for source in outcome.sources:
            read.setdefault(source.table, set()).add(source.name)
    declared = sorted(analysis.metadata.columns.items(), reverse=True)
    stated = [column for column, said in declared if said.pii and said.is_stated]
    marked = {column.name.casefold(): column for column in stated}
    cleared = {column.name.casefold() for column, said in declared if said.pii is False}
    copies = {step.copied: c for c in stated if (step := lineage.steps.get(c.table, {}).get(c.name))}
    untraced, suspects = [], []
    counterparts = analysis.propagation.links.counterparts
    built = {
        marked_as
        for table in lineage.models.guessed & lineage.steps.keys()
        for marked_as in counterparts.get(table, ())
    }
    for table in _tables(analysis):
        columns = [*_unclassified(analysis, table, read.get(table, set()))]
        forms, steps = lineage.forms(table), lineage.steps.get(table, {})
        is_blank = forms <= {Form.GENERATED} and table not in built and (columns or table not in lineage.models.columns)
        is_written = Form.WRITE in forms and Form.QUERY not in forms
        if is_blank or (is_written and any(column.name not in steps for column in columns)):
            untraced.append(table)
        # Others may write to such a table too.
        written = (ColumnName(table, name) for name in steps if is_written and name != UNLISTED)
        unchecked = (
            c for c in written if not (analysis.propagation.own(c).said.is_masked or _is_reviewed(analysis, c))
        )
        for column in dict.fromkeys([*columns, *unchecked]):
            marked_as = copies.get(column) or (
                None if column.name.casefold() in cleared else marked.get(column.name.casefold())
            )
            category = (
                analysis.metadata.columns[marked_as].pii_category if marked_as else suggested_category(column.name)
            )
            if marked_as or category:
                reason = f"{marked_as} is PII" if marked_as else f"its name suggests {category}"
                suspects.append(PiiSuspect(table=str(table), column=column.name, pii_category=category, reason=reason))
    return untraced, suspects
