"""The results of an analysis, and the writing of them."""

from collections.abc import Iterator
from pathlib import Path

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import replace_file
from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.model.privacy_results import PiiColumn, PiiModel, PiiPropagation, PiiValidation
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.classifications import is_below
from ruleroute.privacy.coverage import uncovered
from ruleroute.privacy.mermaid import flowchart
from ruleroute.privacy.recorder import Recorder
from ruleroute.privacy.validation import Validation


def propagation(analysis: Analysis, *, write: bool) -> PiiPropagation:
    changes = Recorder(analysis).changes()
    written = []
    if write:
        for change in changes:
            replace_file(Path(change.file.name), change.file.saved())
            written.append(change.file.name)
    return PiiPropagation(
        columns=_columns(analysis),
        models=tuple(_model(analysis, table) for table in sorted(analysis.lineage.reads)),
        diff="".join(change.diff for change in changes),
        written=tuple(written),
        mermaid=flowchart(analysis),
        warnings=(*analysis.warnings, *_lowered(analysis)),
    )


def validation(analysis: Analysis) -> PiiValidation:
    gaps = uncovered(analysis)
    return PiiValidation(
        problems=tuple(Validation(analysis).problems()),
        columns=_columns(analysis),
        without_lineage=tuple(map(str, gaps.untraced)),
        suspects=tuple(gaps.suspects),
        warnings=analysis.warnings,
    )


def _lowered(analysis: Analysis) -> Iterator[str]:
    """A record that was raised by hand looks like one whose source has been lowered."""
    for column in sorted(analysis.propagation.columns):
        was = analysis.metadata.columns.get(column)
        now = analysis.propagation.of(column).said
        if was and ((was.pii and not now.pii) or is_below(now.sensitivity or "public", was.sensitivity)):
            found = Diagnostics()
            remedy = "If you raised it yourself, keep that by taking out its `propagation_method`."
            found.warn(f"{column} is lowered to what its sources are", analysis.metadata.places.get(column), remedy)
            yield from map(str, found.warnings)


def _model(analysis: Analysis, table: TableName) -> PiiModel:
    selection = analysis.propagation.selection(table)
    awaiting_review = None if selection.is_approved else selection.reason
    return PiiModel(
        table=str(table),
        reads=tuple(map(str, analysis.lineage.reads[table])),
        gains=tuple(analysis.domains.gains(table)),
        loses=tuple(analysis.domains.loses(table)),
        filtered_by=tuple(map(str, selection.filtered_by)),
        joined_by=tuple(map(str, selection.joined_by)),
        review_reason=awaiting_review,
    )


def _columns(analysis: Analysis) -> tuple[PiiColumn, ...]:
    steps = analysis.lineage.steps
    return tuple(_column(analysis, ColumnName(table, name)) for table in sorted(steps) for name in steps[table])


def _column(analysis: Analysis, column: ColumnName) -> PiiColumn:
    outcome = analysis.propagation.of(column)
    said = outcome.said
    return PiiColumn(
        table=str(column.table),
        column=column.name,
        pii=said.pii,
        pii_category=said.pii_category,
        sensitivity=said.sensitivity,
        classification_status=said.classification_status or "unreviewed",
        masking_policy=said.masking_policy,
        propagation_method=said.propagation_method or "unresolved",
        propagated_from=tuple(map(str, sorted(outcome.sources))),
        rule=said.propagation_rule,
        review_reason=said.review_reason,
        approved_by=said.approver,
        masked=said.is_masked,
        lineage_fingerprint=analysis.propagation.computed[column].fingerprint,
    )
