"""The results of an analysis, and the writing of them."""

from collections.abc import Iterator
from pathlib import Path

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import replace_file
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
    for new, _ in changes if write else ():
        replace_file(Path(new.name), new.saved())
    models = (
        PiiModel(
            table=str(table),
            reads=tuple(map(str, reads)),
            gains=tuple(analysis.domains.gains(table)),
            loses=tuple(analysis.domains.loses(table)),
            filtered_by=tuple(map(str, selection.filtered_by)),
            joined_by=tuple(map(str, selection.joined_by)),
            review_reason=None if selection.is_approved else selection.reason,
        )
        for table, reads in sorted(analysis.lineage.reads.items())
        for selection in [analysis.propagation.selection(table)]
    )
    written = tuple(new.name for new, _ in changes if write)
    return PiiPropagation(
        columns=_columns(analysis),
        models=tuple(models),
        diff="".join(diff for _, diff in changes),
        written=written,
        mermaid=flowchart(analysis),
        warnings=(*analysis.warnings, *_lowered(analysis)),
    )


def validation(analysis: Analysis) -> PiiValidation:
    untraced, suspects = uncovered(analysis)
    return PiiValidation(
        problems=tuple(Validation(analysis).problems()),
        columns=_columns(analysis),
        without_lineage=tuple(map(str, untraced)),
        suspects=tuple(suspects),
        warnings=analysis.warnings,
    )


def _lowered(analysis: Analysis) -> Iterator[str]:
    """A record that was raised by hand looks like one whose source has been lowered."""
    for column in sorted(analysis.propagation.columns):
        was, now = analysis.metadata.columns.get(column), analysis.propagation.of(column).said
        if was and ((was.pii and not now.pii) or is_below(now.sensitivity or "public", was.sensitivity)):
            found = Diagnostics()
            remedy = "If you raised it yourself, keep that by taking out its `propagation_method`."
            found.warn(f"{column} is lowered to what its sources are", analysis.metadata.places.get(column), remedy)
            yield from map(str, found.warnings)


def _columns(analysis: Analysis) -> tuple[PiiColumn, ...]:
    columns = (ColumnName(table, name) for table, steps in sorted(analysis.lineage.steps.items()) for name in steps)
    return tuple(
        PiiColumn(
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
        for column in columns
        for outcome in [analysis.propagation.of(column)]
        for said in [outcome.said]
    )
