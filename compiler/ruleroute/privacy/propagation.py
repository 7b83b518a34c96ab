"""Works out each column's classification: an override, else an approved rule, else its sources', else its name's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ruleroute.model.names import TableName
from ruleroute.model.privacy import Classification, ColumnName, Policy, Transformation
from ruleroute.privacy import decisions
from ruleroute.privacy.classifications import suggested_category
from ruleroute.privacy.decisions import Stale, as_source, objection, withheld
from ruleroute.privacy.inheritance import CONSTANT, Inheritance, Outcome, by_rule, copied, decided, merged, unresolved
from ruleroute.privacy.lineage import Lineage
from ruleroute.privacy.links import ColumnLinks
from ruleroute.privacy.metadata import Metadata
from ruleroute.privacy.models import Form
from ruleroute.privacy.row_selection import Selection, inherited_from, shortened
from ruleroute.privacy.tracing.steps import UNLISTED, Kind, Step


@dataclass
class Propagation:
    metadata: Metadata
    lineage: Lineage
    links: ColumnLinks
    policy: Policy
    # Whether a name may raise a class.
    suggests: bool = True
    # Before what the user has said of the column itself.
    computed: dict[ColumnName, Outcome] = field(default_factory=dict)
    stale: dict[ColumnName, Stale] = field(default_factory=dict)
    # The records that say more than their sources do, and that --write leaves as they are.
    kept: set[ColumnName] = field(default_factory=set)
    # For a column: the masked ones whose values it holds through a link.
    linked: dict[ColumnName, dict[ColumnName, Outcome]] = field(default_factory=dict)
    # With what the user has said, but before the doubt that its model's rows may cast on it.
    _own: dict[ColumnName, Outcome] = field(default_factory=dict)
    _selections: dict[TableName, Selection] = field(default_factory=dict)
    # By the field of Rows: what a value inherits that is decided by which rows the table has.
    _told: dict[TableName, Mapping[str, Outcome]] = field(default_factory=dict)
    _inheritances: dict[TableName, Inheritance] = field(default_factory=dict)
    # The marks from which an unclassified source has its class.
    _origins: set[ColumnName] = field(default_factory=set)
    _open: set[ColumnName | TableName] = field(default_factory=set)

    @property
    def columns(self) -> list[ColumnName]:
        """Those of the models, each after what it is made from."""
        return [ColumnName(table, name) for table, steps in self.lineage.steps.items() for name in steps]

    def run(self) -> None:
        """Links also lead against the flow of the models, so they are gone through until nothing is new."""
        self.links.add_writes(self.lineage)
        followed: set[ColumnName] = set()
        listed = (ColumnName(t, name) for t in self.lineage.steps for name in self.lineage.models.columns.get(t, ()))
        stated = sorted(self.metadata.columns)
        traced = [*self.columns, *listed]
        # The first round needs no tracing, and is nearly always all there is to find.
        self._follow({column: self._stated(column) for column in stated if self._is_stated(column)}, followed)
        every = [*traced, *stated]
        while True:
            is_new = self._follow({column: self.of(column) for column in every}, followed)
            if not is_new and not self._follow_back(stated, followed):
                return
            self._forget()

    def _forget(self) -> None:
        for cache in self.computed, self.stale, self.kept, self._own, self._selections, self._told, self._inheritances:
            cache.clear()

    def _follow_back(self, stated: Sequence[ColumnName], followed: set[ColumnName]) -> bool:
        """Teams mark a model's column, and leave the source that it copies unclassified."""
        found: dict[ColumnName, dict[ColumnName, Outcome]] = {}
        for column in stated:
            if column in self._origins or not self.metadata.columns[column].is_mark:
                continue
            if source := self._copied_by(column):
                self._origins.add(column)
                found.setdefault(source, {})[column] = copied(self._stated(column), column, None)
        for source, origins in found.items():
            self.linked.setdefault(source, {}).update(origins)
        self._follow({source: outcome for source in found if (outcome := self._of_linked(source))}, followed)
        return bool(found)

    def _copied_by(self, column: ColumnName) -> ColumnName | None:
        """The unclassified column at the start of a chain of copies. A filter by PII may be all that makes it PII."""
        chain = {column}
        filters: set[ColumnName] = set()
        while self.lineage.forms(column.table) == {Form.QUERY} and self._has_file(column.table):
            filters.update(self.selection(column.table).filtered_by)
            step = self.lineage.steps.get(column.table, {}).get(column.name)
            source = step.copied if step else None
            if not source:
                return None
            column = self.metadata.names.column(*source)
            if column in chain:
                return None
            declared = self.metadata.columns.get(column)
            if declared and (declared.is_mark or (declared.is_stated and declared.pii is not None)):
                return None
            chain.add(column)
        said = self.own(column).said
        return column if len(chain) > 1 and filters <= chain and said.pii is None and not said.is_masked else None

    def _follow(self, outcomes: dict[ColumnName, Outcome], followed: set[ColumnName]) -> bool:
        is_new = False
        for column, outcome in outcomes.items():
            if outcome.said.is_masked and column not in followed and column.name != UNLISTED:
                followed.add(column)
                for other in self.links.reached(column, is_stated=self._is_stated(column)):
                    if column not in self.linked or other not in self.linked[column]:
                        self.linked.setdefault(other, {})[column] = copied(outcome, column, None)
                        is_new = True
        return is_new

    def _is_stated(self, column: ColumnName) -> bool:
        """By hand, and not on the strength of its sources."""
        declared = self.metadata.columns.get(column)
        return bool(declared and declared.is_masked and declared.is_stated)

    def _stated(self, column: ColumnName) -> Outcome:
        said = as_source(self.metadata.columns.get(column))
        if said.classification_status == "unreviewed":
            return Outcome(said, unreviewed=frozenset([column]))
        return Outcome(said)

    def of(self, column: ColumnName) -> Outcome:
        column = self.metadata.names.column(*column)
        own = self.own(column)
        if own.said.is_masked or not (doubt := self.selection(column.table).doubt):
            return own
        return replace(own, said=unresolved(own.said, doubt), unreviewed=own.unreviewed | {column}, is_blind=True)

    def own(self, column: ColumnName) -> Outcome:
        if column in self._open:
            return Outcome(unresolved(self._stated(column).said, f"{column} is made from itself"), is_blind=True)
        if column not in self._own:
            self._open.add(column)
            own = self._decided(column)
            self._open.remove(column)
            is_unreviewed = own.said.classification_status == "unreviewed"
            self._own[column] = replace(own, unreviewed=own.unreviewed | {column}) if is_unreviewed else own
        return self._own[column]

    def _decided(self, column: ColumnName) -> Outcome:
        declared = self.metadata.columns.get(column)
        if (computed := self._computed(column, declared)) is None:
            parents = () if declared else self.links.parents.get(column.table, ())
            return self.of(ColumnName(parents[0], column.name)) if len(parents) == 1 else self._stated(column)
        self.computed[column] = computed
        if declared is None:
            return computed
        if decisions.is_edited(computed, declared):
            self.kept.add(column)
            return decisions.raised(computed, declared)
        accumulates = column.table in self.lineage.models.accumulating or Form.WRITE in self.lineage.forms(column.table)
        if accumulates and (former := decisions.former_source(computed, declared, self.metadata.names)):
            self.kept.add(column)
            return withheld(
                computed, declared, f"its old rows may hold {former}; once they are rebuilt, delete its record"
            )
        if declared.is_override:
            return self._overridden(column, computed, declared)
        if declared.propagation_method:
            return decisions.followed(computed, declared)
        return decisions.raised(computed, declared)

    def _overridden(self, column: ColumnName, computed: Outcome, declared: Classification) -> Outcome:
        """The override, if its approval still holds."""
        approved = decisions.overridden(computed, declared)
        names = self.metadata.names
        sources = [names.column(*source) for source in declared.propagated_from]
        reason = objection(computed, approved.said, declared.lineage_fingerprint, sources)
        is_bared = declared.propagation_method in ("inferred", "unresolved") and not declared.lineage_fingerprint
        if is_bared and computed.said.propagation_method == "copied" and computed.said.is_masked:
            reason = reason or f"it was approved as {declared.propagation_method}, and now passes its source through"
        if reason is None and not declared.approved_by and computed.said.is_masked and not approved.said.is_masked:
            return withheld(computed, declared, "its override names no approver")
        if reason is None or column in self._origins:
            return approved
        self.stale[column] = Stale(reason, computed.fingerprint)
        return withheld(computed, declared, reason)

    def _computed(self, column: ColumnName, declared: Classification | None) -> Outcome | None:
        """None for a column of which only the user can say anything."""
        steps = self.lineage.steps.get(column.table, {})
        linked = self._of_linked(column)
        step = steps.get(column.name)
        if step is None and not declared:
            step = steps.get(UNLISTED)
        if step is None and not declared and Form.QUERY in self.lineage.forms(column.table) and steps:
            step = Step(Kind.OPAQUE, reason="the model's SQL does not give it")
        if step is None:
            return linked
        outcome = self._inheritance(column.table).of(step)
        if linked:
            outcome = decided(outcome, [linked], self.policy)
        for rule in self._rules.get(column, ()):
            outcome = self._by_rule(column, outcome, rule)
        is_blank = outcome.said.pii is None and not (outcome.is_unresolved or (declared and declared.is_override))
        if self.suggests and is_blank and (category := suggested_category(column.name)) and not _aggregates(step):
            said = replace(outcome.said, pii=True, pii_category=category, classification_status="proposed")
            said = replace(said, propagation_method="suggested", review_reason="only its name suggests this")
            return replace(outcome, said=said)
        return outcome

    def _of_linked(self, column: ColumnName) -> Outcome | None:
        origins = [outcome for _, outcome in sorted(self.linked.get(column, {}).items())]
        return decided(origins[0], origins[1:], self.policy) if origins else None

    @cached_property
    def _rules(self) -> dict[ColumnName, list[Transformation]]:
        rules: dict[ColumnName, list[Transformation]] = {}
        for rule in self.policy.transformations:
            if rule.column:
                rules.setdefault(self.metadata.names.column(*rule.column), []).append(rule)
        return rules

    def _by_rule(self, column: ColumnName, traced: Outcome, rule: Transformation) -> Outcome:
        """Its `from` stands in for what cannot be traced, and for no PII that can."""
        given = whole = traced
        if rule.sources and column in self.lineage.mapped:
            given = self._inheritance(column.table).of(self.lineage.mapped[column])
            whole = replace(merged(decided(given, [traced], self.policy).said, [given, traced]), sources=given.sources)
            whole = replace(whole, sources=given.sources | traced.personal)
        approved = replace(by_rule(given, rule), grounds=whole.grounds)
        sources = [self.metadata.names.column(*source) for source in rule.sources]
        if (reason := objection(whole, approved.said, rule.lineage_fingerprint, sources)) is None:
            return approved
        self.stale[column] = Stale(reason, whole.fingerprint, rule)
        return withheld(whole, rule.gives, reason)

    def selection(self, table: TableName) -> Selection:
        if table in self._open:  # its rows depend on a column that is made from them
            return Selection.recorded(None)
        if table not in self._selections:
            self._open.add(table)
            declared = self.metadata.of(table).row_selection
            parents = self.links.parents.get(table, ())
            rows = self.lineage.rows.get(table) if self.lineage.forms(table) != {Form.GENERATED} else None
            if rows:
                outputs = self.lineage.steps[table].values()
                selection = Selection.of(rows, outputs, self._inheriting(table, of_rows=True), declared)
            else:
                selection = self.selection(parents[0]) if parents and not declared else Selection.recorded(declared)
            self._selections[table] = selection
            self._open.remove(table)
            # At once, since a long chain of models would be too deep for recursion.
            self._told[table] = selection.parts
            if rows:
                self._told[table] = inherited_from(rows, self._inheritance(table))
            elif parents and parents[0] in self._told:
                self._told[table] = self._told[parents[0]]
        return self._selections[table]

    def _inheriting(self, table: TableName, *, of_rows: bool, trusts_keys: bool = False) -> Inheritance:
        read = partial(self._read, reader=table, of_rows=of_rows)
        return Inheritance(self.policy, read, self.lineage.models.engine.default_schema, trusts_keys)

    def _inheritance(self, table: TableName) -> Inheritance:
        if table not in self._inheritances:
            inheritance = self._inheriting(table, of_rows=False, trusts_keys=self.selection(table).is_approved)
            self._inheritances.setdefault(table, inheritance)
        return self._inheritances[table]

    def _read(self, step: Step, reader: TableName, *, of_rows: bool) -> Outcome:
        assert step.source
        table, name = step.source
        # A file's approvals must hold without a database too, so they are not given for what only that knows.
        counts = self._has_file(table) or (
            self._is_made(table) and self._is_made(reader) and not self._has_file(reader)
        )
        if step.kind is Kind.ROWS:
            selection = self.selection(table)
            told = selection.passed_on(name) if of_rows else shortened(self._told.get(table, selection.parts)[name])
            return told if counts or told.tells else replace(told, grounds="")
        column = self.metadata.names.column(table, name)
        if step.kind is Kind.PRIOR and column.name in self.lineage.steps[column.table]:
            return self._prior(column)
        source = self.own(column) if step.kind is Kind.PRIOR else self.of(column)
        declared = self.metadata.columns.get(column)
        computed = self.computed.get(column)
        is_traced = computed and column.name in self.lineage.steps.get(column.table, ())
        is_own = not source.said.is_masked or (declared and declared.is_stated and declared.is_masked)
        if is_own and not (counts and is_traced):
            return copied(source, column, None)
        if computed and is_traced:
            return copied(source, column, computed.fingerprint)
        recorded = declared.lineage_fingerprint if declared else None
        return copied(source, column, recorded)

    def _is_made(self, table: TableName) -> bool:
        return Form.QUERY in self.lineage.forms(table)

    def _has_file(self, table: TableName) -> bool:
        models = self.lineage.models.of(table)
        return any(model.form in (Form.QUERY, Form.WRITE) and not model.of_schema for model in models)

    def _prior(self, column: ColumnName) -> Outcome:
        """A table that is only updated has values of which just the user knows."""
        declared = self.metadata.columns.get(column)
        models = self.lineage.models.of(column.table)
        stated = self._stated(column) if declared and declared.is_stated else Outcome(as_source(None))
        prior = replace(copied(stated, column, None), sources=frozenset())
        is_filled = any(model.form is not Form.GENERATED and model.verb not in ("UPDATE", "DELETE") for model in models)
        if is_filled and not stated.said.is_masked:
            prior = CONSTANT
        linked = self._of_linked(column)
        return decided(prior, [linked], self.policy) if linked else prior


def _aggregates(root: Step) -> bool:
    passing = (Kind.AGGREGATED, Kind.KEPT, Kind.DECIDED, Kind.MATCHED)
    return any(step.kind is Kind.AGGREGATED for step in root.walk(lambda s: s.kind not in passing, deciders=False))
