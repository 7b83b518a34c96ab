"""What must hold of the metadata."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Place
from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification, ColumnName
from ruleroute.model.privacy_results import PiiProblem
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.classifications import is_below
from ruleroute.privacy.decisions import Stale
from ruleroute.privacy.models import Form


@dataclass(frozen=True)
class Validation:
    analysis: Analysis

    def problems(self) -> list[PiiProblem]:
        analysis = self.analysis
        columns = sorted({*analysis.metadata.columns, *analysis.propagation.columns})
        tables = sorted({*analysis.metadata.tables, *analysis.lineage.steps})
        sensitive = {c.table for c in columns if analysis.propagation.of(c).said.is_sensitive}
        found = [
            *(problem for column in columns for problem in self._of_column(column)),
            *(problem for table in tables for problem in self._of_table(table, is_sensitive=table in sensitive)),
            *self._of_rules(),
        ]
        return sorted(dict.fromkeys(found), key=lambda problem: (problem.table, problem.column or "", problem.code))

    def _problem(
        self, code: str, target: ColumnName | TableName, message: str, remedy: str, place: Place | None = None
    ) -> PiiProblem:
        table = target.table if isinstance(target, ColumnName) else target
        column = target.name if isinstance(target, ColumnName) else None
        problem = PiiProblem(
            code=code, table=str(table), column=column, message=message, remedy=remedy, file=None, line=None
        )
        if place := place or self._place(target, table):
            return replace(problem, file=place.file, line=place.line or None)
        return problem

    def _place(self, target: ColumnName | TableName, table: TableName) -> Place | None:
        """Where it is described; or else where its model is, or its table's description."""
        places = self.analysis.metadata.places
        if place := places.get(target):
            return place
        models = self.analysis.lineage.models.by_table.get(table)
        if models and models[0].place:
            return models[0].place
        return places.get(table)

    def _of_column(self, column: ColumnName) -> Iterator[PiiProblem]:
        analysis = self.analysis
        declared = self.analysis.metadata.columns.get(column, Classification())
        if analysis.lineage.has(column) is False:
            is_override = declared.is_override and column.table in analysis.lineage.steps
            code = "override-without-column" if is_override else "missing-column"
            what = "override" if is_override else "metadata"
            yield self._problem(code, column, f"{column.table} has no such column", f"Rename or remove its {what}.")
            return
        outcome = analysis.propagation.of(column)
        said = outcome.said
        if said.pii and said.classification_status == "approved" and not said.pii_category:
            yield self._problem(
                "pii-without-category", column, "it is approved PII, and has no category", "Add `pii_category`."
            )
        if said.pii and said.sensitivity in ("confidential", "restricted") and not said.masking_policy:
            yield self._problem(
                "no-masking-policy",
                column,
                f"it is {said.sensitivity} PII, and has no masking policy",
                "Add `masking_policy`.",
            )
        own = analysis.propagation.own(column)
        stale = analysis.propagation.stale.get(column)
        if stale:
            yield self._outdated(column, stale)
        elif analysis.metadata.of(column.table).protected and own.unreviewed:
            behind = sorted(own.unreviewed - {column})
            why = f"{behind[0]} is unreviewed" if behind else own.said.review_reason or "it is unreviewed"
            yield self._problem(
                "unreviewed-in-protected",
                column,
                f"the model is protected, and {why}",
                "Classify that, or approve this column.",
            )
        yield from self._of_sources(column, declared)

    def _of_sources(self, column: ColumnName, declared: Classification) -> Iterator[PiiProblem]:
        analysis = self.analysis
        step = analysis.lineage.mapped.get(column) or analysis.lineage.steps.get(column.table, {}).get(column.name)
        missing = {part.missing for part in step.walk() if part.missing} if step else set()
        recorded = (analysis.metadata.names.column(*source) for source in declared.propagated_from)
        for gone in sorted({*missing, *(c for c in recorded if analysis.lineage.has(c) is False)}):
            remedy = "Correct the model." if gone in missing else "Run `ruleroute pii propagate --write`."
            yield self._problem("missing-column", column, f"it is made from {gone}, which is gone", remedy)
        if (domain := declared.row_access_domain) and domain not in analysis.policy.domains:
            yield self._undeclared(column, domain)
        if step and (computed := analysis.propagation.computed.get(column)):
            if declared.is_override and not declared.approved_by:
                yield self._problem(
                    "override-without-approver", column, "its override names no approver", "Add `approved_by`."
                )
            if is_below(declared.sensitivity, level := computed.said.sensitivity):
                remedy = "Raise it, or add an approved transformation for this column under `pii`."
                yield self._problem(
                    "sensitivity-drop",
                    column,
                    f"it is {declared.sensitivity}, and what it is made from {level}",
                    remedy,
                )

    def _outdated(self, column: ColumnName, stale: Stale) -> PiiProblem:
        owner = f"the transformation {stale.rule.name}" if stale.rule else "it"
        remedy = f"It is masked until it is reviewed. Then give {owner} `lineage_fingerprint: {stale.fingerprint}`."
        place = stale.rule.place if stale.rule else None
        return self._problem("outdated-approval", column, stale.reason, remedy, place)

    def _of_rows(self, table: TableName) -> Iterator[PiiProblem]:
        selection = self.analysis.propagation.selection(table)
        reason = f"{selection.reason}"
        others = [
            column for column in (*selection.filtered_by, *selection.joined_by) if not reason.endswith(f" {column}")
        ]
        if others:
            reason += f", and by {', '.join(map(str, dict.fromkeys(others)))}"
        entry = selection.fingerprint
        if selection.is_stale:
            remedy = f"Review that, and give its `row_selection` the `lineage_fingerprint: {entry}`."
            yield self._problem("outdated-approval", table, f"{reason}, which is not what was approved", remedy)
        elif self.analysis.metadata.of(table).protected and selection.reason and not selection.is_approved:
            remedy = f"Review that, and give it `row_selection: {{lineage_fingerprint: {entry}, approved_by: NAME}}`."
            yield self._problem("unreviewed-in-protected", table, f"the model is protected, and {reason}", remedy)

    def _undeclared(self, target: ColumnName | TableName, domain: str) -> PiiProblem:
        return self._problem(
            "undeclared-domain", target, f"{domain} is no row-access domain", "Add it to `domains` under `pii`."
        )

    def _of_table(self, table: TableName, *, is_sensitive: bool) -> Iterator[PiiProblem]:
        analysis = self.analysis
        said = self.analysis.metadata.of(table)
        yield from self._of_rows(table)
        if said.protected and analysis.lineage.forms(table) <= {Form.GENERATED}:
            for name in analysis.lineage.models.columns.get(table, ()):
                column = ColumnName(table, name)
                if column not in analysis.metadata.columns and name not in analysis.lineage.steps.get(table, ()):
                    message = "the table is protected, and this is not classified"
                    yield self._problem("unreviewed-in-protected", column, message, "Classify it, or give its model.")
        if is_sensitive and not said.owner and table not in analysis.staging:
            yield self._problem("no-owner", table, "it has sensitive columns, and no owner", "Add `owner`.")
        for domain in sorted({*said.row_access_domains, *said.row_access_dropped} - {*analysis.policy.domains}):
            yield self._undeclared(table, domain)
        for domain in analysis.domains.gains(table):
            yield self._problem(
                "undeclared-domain",
                table,
                f"it has rows by {domain}, and does not say so",
                "Add that to `row_access_domains`.",
            )
        for domain in analysis.domains.loses(table):
            remedy = "Keep its column, or add the domain to `row_access_dropped`."
            yield self._problem(
                "undeclared-domain", table, f"it loses the {domain} of its rows, and does not say so", remedy
            )

    def _of_rules(self) -> Iterator[PiiProblem]:
        analysis = self.analysis
        for rule in analysis.policy.transformations:
            named = [rule.column, *rule.sources] if rule.column else rule.sources
            for name in named:
                column = analysis.metadata.names.column(*name)
                if analysis.lineage.has(column) is False:
                    said = f"the transformation {rule.name} names it, and it is gone"
                    yield self._problem("missing-column", column, said, "Correct the transformation.", rule.place)
