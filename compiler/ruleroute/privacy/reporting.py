"""The results of a study, and the writing of them."""

from collections.abc import Iterator
from pathlib import Path

from ruleroute.diagnostics import Diagnostics
from ruleroute.files import replace_file
from ruleroute.model.privacy import ColumnName
from ruleroute.model.privacy_results import PiiColumn, PiiModel, PiiPropagation, PiiValidation
from ruleroute.privacy.combining import is_below
from ruleroute.privacy.coverage import uncovered
from ruleroute.privacy.mermaid import flowchart
from ruleroute.privacy.recording import Recorder
from ruleroute.privacy.study import Study
from ruleroute.privacy.validation import Validation


def propagation(study: Study, *, write: bool) -> PiiPropagation:
    changes = Recorder(study).changes()
    for new, _ in changes if write else ():
        replace_file(Path(new.name), new.saved())
    models = (
        PiiModel(
            table=str(table),
            reads=tuple(map(str, reads)),
            gains=tuple(study.domains.gains(table)),
            loses=tuple(study.domains.loses(table)),
            filtered_by=tuple(map(str, selection.filtered_by)),
            joined_by=tuple(map(str, selection.joined_by)),
            review_reason=None if selection.is_approved else selection.reason,
        )
        for table, reads in sorted(study.lineage.reads.items())
        for selection in [study.propagation.selection(table)]
    )
    written = tuple(new.name for new, _ in changes if write)
    return PiiPropagation(
        columns=_columns(study),
        models=tuple(models),
        diff="".join(diff for _, diff in changes),
        written=written,
        mermaid=flowchart(study),
        warnings=(*study.warnings, *_lowered(study)),
    )


def validation(study: Study) -> PiiValidation:
    untraced, suspects = uncovered(study)
    return PiiValidation(
        problems=tuple(Validation(study).problems()),
        columns=_columns(study),
        without_lineage=tuple(map(str, untraced)),
        suspects=tuple(suspects),
        warnings=study.warnings,
    )


def _lowered(study: Study) -> Iterator[str]:
    """A record that was raised by hand looks like one whose source has been lowered."""
    for column in sorted(study.propagation.columns):
        was, now = study.metadata.columns.get(column), study.propagation.of(column).said
        if was and ((was.pii and not now.pii) or is_below(now.sensitivity or "public", was.sensitivity)):
            found = Diagnostics()
            remedy = "If you raised it yourself, keep that by taking out its `propagation_method`."
            found.warn(f"{column} is lowered to what its sources are", study.metadata.places.get(column), remedy)
            yield from map(str, found.warnings)


def _columns(study: Study) -> tuple[PiiColumn, ...]:
    columns = (ColumnName(table, name) for table, steps in sorted(study.lineage.steps.items()) for name in steps)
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
            lineage_fingerprint=study.propagation.computed[column].fingerprint,
        )
        for column in columns
        for outcome in [study.propagation.of(column)]
        for said in [outcome.said]
    )
