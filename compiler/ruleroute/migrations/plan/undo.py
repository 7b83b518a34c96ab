"""Works out the way back from a plan, or from one of its halves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ruleroute.engine.language import Language
from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.changes import Changes
from ruleroute.migrations.plan.existing import added, is_failed_build, namesake_prefix, refers_to
from ruleroute.migrations.plan.ordering import by_table, in_adding_order, in_removing_order, renamed, resting_on_swaps
from ruleroute.migrations.plan.wanted import definition
from ruleroute.model.conditions import parent_of, with_expressions
from ruleroute.model.marks import ANY_ROLLOUT, Mark, is_draft
from ruleroute.model.names import TableName, digest
from ruleroute.model.steps import RESTORES, Addition, Marking, Removal, Renaming, Step
from ruleroute.reasoning.comparer import Comparer
from ruleroute.support.grouping import grouped


@dataclass
class Part:
    """What one half changes, as far as it has to be undone."""

    renamings: list[Renaming] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    removals: list[Removal] = field(default_factory=list)
    markings: list[Marking] = field(default_factory=list)

    def followed_by(self, other: "Part") -> "Part":
        return Part(
            self.renamings + other.renamings,
            self.additions + other.additions,
            self.removals + other.removals,
            self.markings + other.markings,
        )


@dataclass(frozen=True)
class Undoer:
    engine: Rollout
    language: Language
    projects: Mapping[TableName, str | None]
    changes: Changes
    # Both halves.
    whole: Part

    @cached_property
    def _takers(self) -> Mapping[TableName | None, list[Addition]]:
        return by_table(self.changes.name_holders)

    @cached_property
    def _additions(self) -> Mapping[TableName | None, list[Addition]]:
        return by_table(self.whole.additions)

    def undo(self, part: Part) -> list[Step]:
        """The same work with the roles exchanged: what was dropped is back before what replaced it goes."""
        restorable = (r for r in part.removals if not is_draft(r.existing.name) and not is_failed_build(r.existing))
        restored = {removal.successor or removal: self.restoration(removal) for removal in restorable}
        moved = grouped((d for r in self.whole.removals for d in r.dependents), lambda d: parent_of(d.condition))
        going = {(addition.table, addition.name) for addition in part.additions}
        removals = [
            Removal(
                replace(added(addition), namesakes=self.predecessors(addition)),
                restored.get(addition),
                tuple(
                    d
                    for d in moved[addition.table]
                    if refers_to(d.condition, addition) and (d.table, d.name) not in going
                ),
            )
            for addition in reversed(part.additions)
        ]
        additions = in_adding_order(restored.values())
        last = resting_on_swaps(additions, additions, self.engine)
        steps = [step for addition in additions if addition not in last for step in self.restore(addition)]
        steps += (step for removal in in_removing_order(removals) for step in self.engine.remove(removal))
        steps += (step for addition in last for step in self.restore(addition))
        for renaming in reversed(part.renamings):
            old = renaming.existing
            comment = old.constraint.comment if renaming.comment else None
            steps += self.engine.rename(Renaming(renamed(renaming), old.name, comment))
        return steps + [self.engine.mark([m.reversed()], f"take {m.existing.label} back") for m in part.markings]

    def predecessors(self, addition: Addition) -> tuple[str, ...]:
        """The definitions of the constraints that get the name back."""
        return tuple(
            namesake_prefix(mark, same_definition=taker in self.changes.rebuilt)
            for taker in self._takers[addition.table]
            if taker.name == addition.name and (mark := self.changes.name_holders[taker].mark)
        )

    def restoration(self, removal: Removal) -> Addition:
        old = removal.existing
        condition = old.condition
        where = old.constraint.where
        project = self.projects.get(old.table)
        mark = old.mark or Mark(definition(project, condition, where), ANY_ROLLOUT, project, old.rule, old.name)
        table = self.engine.schema.tables.get(old.table)
        mandatory = old.mandatory
        if table and old.evidence == "seen":  # the catalog's own text would not come back from it unchanged
            tidy = Comparer(table, self.engine.schema, self.language).tidy
            condition = with_expressions(condition, tidy)
            where = tidy(where) if where else None
            mandatory = frozenset(c.name for c in table.columns.values() if c.not_null)
        name = old.constraint.name or f"nn_{digest(old.name, 8)}"  # a NOT NULL without a name needs one for its helper
        replacements = (a for a in self._additions[old.table] if a.follows and a.follows.name == old.name)
        return Addition(
            old.table,
            name,
            condition,
            where,
            replace(mark, rule=old.rule or old.name),
            mandatory=mandatory,
            named=old.named and name == old.name,
            succeeds=removal.successor is not None,
            restores=old,
            follows=next(map(added, replacements), None),
        )

    def restore(self, addition: Addition) -> list[Step]:
        assert addition.restores
        procedure = self.engine.add(addition)
        steps = list(procedure.enforce)
        if addition.restores.constraint.validated:
            steps += procedure.validate
        return [replace(step, purpose=f"{RESTORES}{addition.restores.label}: {step.purpose}") for step in steps]
