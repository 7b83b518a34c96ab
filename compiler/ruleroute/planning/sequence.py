"""Puts changes in an order that never leaves a rule unenforced.

A plan has two halves, so that old rows can be cleaned between them. The first guards new rows and drops what
nothing replaces. The second validates, and drops what has been replaced.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.dialect import Language, Rollout
from ruleroute.model.conditions import ForeignKey, NotNull, Unique
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import retired_name, with_mark
from ruleroute.model.names import TableName, digest
from ruleroute.model.steps import Action, Addition, Existing, Marking, Procedure, Removal, Renaming, Step
from ruleroute.planning.changes import Changes, Drop, follows, replaces
from ruleroute.planning.existing import added, as_rival, is_primary, is_scaffold, key_columns, refers_to, rests_on
from ruleroute.planning.ordering import in_adding_order, rank, renamed, rests_on_swap
from ruleroute.planning.undo import Part, Undoer


@dataclass(frozen=True, slots=True)
class Half:
    actions: tuple[Action, ...]
    undo: tuple[Step, ...]

    @property
    def steps(self) -> list[Step]:
        return [step for action in self.actions for step in action.steps]


@dataclass(frozen=True, slots=True)
class Sequenced:
    rollout: str
    first: Half
    second: Half
    # Both halves as one run, with the drops as late as they can be.
    actions: tuple[Action, ...]
    # From any point of either half back to the start.
    rollback: tuple[Step, ...]


def sequence(
    changes: Changes, projects: dict[TableName, str | None], engine: Rollout, language: Language, found: Diagnostics
) -> Sequenced:
    return _Sequencer(changes, projects, engine, language, found).run()


class _Sequencer:
    def __init__(
        self,
        changes: Changes,
        projects: dict[TableName, str | None],
        engine: Rollout,
        language: Language,
        found: Diagnostics,
    ) -> None:
        self.changes, self.projects, self.engine, self.found = changes, projects, engine, found
        self.language = language
        lines = [f"{a.table} {a.name} {a.mark.definition}" for a in (*changes.additions, *changes.renames.values())]
        lines += (
            f"{e.table} {e.name} {e.mark and e.mark.rollout}"
            for e in (*changes.drops, *changes.validations, *changes.releases, *changes.adoptions)
        )
        self.rollout = digest("\0".join(lines), 8)
        # Each constraint under the name that it has by now, and each addition as it is carried out.
        self.current: dict[Existing, Existing] = {}
        self.prepared: dict[Addition, Addition] = {}
        self.procedures: dict[Addition, Procedure] = {}
        self.guards: dict[Addition, Action] = {}
        self.proofs: dict[Addition, Action] = {}
        self.removed: dict[Existing, Action] = {}
        self.parts = Part(), Part()
        self.rivals: dict[Existing, list[str]] = defaultdict(list)
        heirs = {addition: existing for existing, addition in changes.renames.items()}
        for addition, holder in changes.name_holders.items():
            mark = replace(addition.mark, rollout=self.rollout)
            self.rivals[holder].append(as_rival(mark, of_twin=addition in changes.twins))
            if (heir := heirs.get(addition)) and heir.mark and holder.mark:
                self.rivals[holder].append(heir.mark.definition)
                self.rivals[heir].append(holder.mark.definition)

    def run(self) -> Sequenced:
        releases = [Marking(existing, None) for existing in self.changes.releases]
        renames = self.rename() + [
            Action((self.engine.mark([m], f"leave {m.existing.label} to the model"),)) for m in releases
        ]
        renames += self.adopt()
        additions = [a for a in in_adding_order(self.changes.additions) if self.prepare(a)]
        late = self.late(additions)
        guards = [self.guard(a, self.parts[0]) for a in additions if a not in late]
        proofs = self.validate([a for a in additions if a not in late])
        last = [a for a in late if rests_on_swap(a.condition, self.prepared.values(), self.engine)]
        proofs += (action for a in late if a not in last for action in (self.guard(a, self.parts[1]), self.prove(a)))
        early_drops, late_drops = self.remove([a for a in additions if a not in last], late)
        late_drops += (action for a in last for action in (self.guard(a, self.parts[1]), self.prove(a)))

        first, second = self.parts
        first.markings += releases
        whole = Part(
            first.renamings + second.renamings,
            first.additions + second.additions,
            first.removals + second.removals,
            releases,
        )
        undo = Undoer(self.engine, self.language, self.projects, self.changes, whole).undo
        return Sequenced(
            self.rollout,
            Half((*renames, *guards, *early_drops), tuple(undo(first))),
            Half((*proofs, *late_drops), tuple(undo(second))),
            (*renames, *guards, *proofs, *early_drops, *late_drops),
            tuple(undo(whole)),
        )

    def adopt(self) -> list[Action]:
        """It needs no undoing, since the models' own downgrade drops what they have made."""
        groups: dict[object, list[Marking]] = defaultdict(list)
        for existing, mark in self.changes.adoptions.items():
            # Alembic leaves out some CHECKs and references of a new table, so each of those has a step of its own.
            group = existing.table if isinstance(existing.condition, NotNull | Unique) else existing
            marked = replace(mark, rollout=self.rollout, adopted=True)
            groups[group].append(Marking(replace(existing, rule=mark.rule), marked, if_there=group is existing))
        return [Action((self.engine.mark(group, "adopt what the model has made"),)) for group in groups.values()]

    def now(self, existing: Existing) -> Existing:
        if existing in self.current:
            return self.current[existing]
        drop = self.changes.drops.get(existing)
        evidence = "allowed" if drop and drop.allowed and existing.evidence == "presumed" else existing.evidence
        return replace(existing, evidence=evidence, rivals=tuple(dict.fromkeys(self.rivals[existing])))

    def proven(self, existing: Existing) -> Existing:
        """As it is once this plan's validations are done."""
        current = self.now(existing)
        is_validated = current.constraint.validated or existing in self.changes.validations
        return replace(current, constraint=replace(current.constraint, validated=is_validated))

    def retire(self, holder: Existing) -> Renaming:
        drop = self.changes.drops.get(holder)
        name = retired_name(self.projects.get(holder.table), holder.table, holder.name, self.rollout)
        renaming = Renaming(replace(self.now(holder), rule=drop.rule if drop else holder.rule), name)
        self.current[holder] = replace(renamed(renaming), formerly=renaming.existing)
        return renaming

    def rename(self) -> list[Action]:
        renamings = self.parts[0].renamings
        for existing, addition in self.changes.renames.items():
            holder = self.changes.name_holders.get(addition)
            if holder and holder not in self.current:
                renamings.append(self.retire(holder))
            mark = existing.mark and replace(
                existing.mark, rule=addition.mark.rule, constraint=addition.mark.constraint
            )
            comment = with_mark(existing.constraint.comment, mark) if mark else None
            renamings.append(Renaming(replace(self.now(existing), rule=addition.mark.rule), addition.name, comment))
            self.current[existing] = renamed(renamings[-1])
        return [Action(tuple(self.engine.rename(renaming))) for renaming in renamings]

    def prepare(self, addition: Addition) -> bool:
        predecessor = self.predecessor(addition)
        holder = self.changes.name_holders.get(addition)
        # What an earlier plan began stays that plan's, to roll back.
        begun = () if predecessor or self.engine.portable else addition.begun
        rollout = next((part.mark.rollout for part in begun if part.mark), self.rollout)
        earlier = self.earlier_form(addition)
        is_adopted = addition in self.changes.modelled or bool(earlier and earlier.mark and earlier.mark.adopted)
        displaces = self.retire(holder) if holder and holder is not predecessor and holder not in self.current else None
        prepared = replace(
            addition,
            mark=replace(addition.mark, rollout=rollout, adopted=is_adopted),
            follows=earlier and self.now(earlier),
            displaces=displaces,
            succeeds=predecessor is not None,
        )
        try:
            self.procedures[addition] = self.engine.add(prepared)
        except SqlError as error:
            self.found.error(error.message, addition.place, error.remedy)
            return False
        self.prepared[addition] = prepared
        return True

    def earlier_form(self, addition: Addition) -> Existing | None:
        drops = [
            drop for drop in self.changes.drops.values() if follows(addition, drop) and not is_scaffold(drop.existing)
        ]
        same_rule = [drop for drop in drops if drop.rule == addition.mark.rule or drop.existing.name == addition.name]
        found = same_rule or drops
        return found[0].existing if len(found) == 1 else None

    def predecessor(self, addition: Addition) -> Existing | None:
        keys = (e for e in self.changes.drops if is_primary(e) and e.table == addition.table)
        return next(keys, None) if addition.is_primary else None

    def late(self, additions: Sequence[Addition]) -> list[Addition]:
        """Keys that cannot be put in place before validation, and the references to them."""
        keys = [a for a in additions if self.prepared[a].succeeds or not self.procedures[a].referable]
        return keys + [a for a in additions if any(refers_to(a.condition, key) for key in keys)]

    def guard(self, addition: Addition, part: Part) -> Action:
        prepared, steps = self.prepared[addition], self.procedures[addition].guard
        needs = []
        if isinstance(addition.condition, ForeignKey):
            for key in (key for key in self.guards if refers_to(addition.condition, key)):
                needs.append(self.guards[key] if self.procedures[key].referable else self.proofs[key])
                swap = None if self.procedures[key].referable else self.predecessor(key)
                needs += [self.removed[swap]] if swap in self.removed and swap else []
        part.additions += [prepared] * (prepared.mark.rollout == self.rollout)
        part.renamings += filter(None, [prepared.displaces])
        self.guards[addition] = Action(steps, tuple(needs), addition)
        return self.guards[addition]

    def validate(self, additions: Sequence[Addition]) -> list[Action]:
        old = {addition: existing for existing, addition in self.changes.validations.items()}
        for addition, existing in old.items():
            steps = self.engine.validate(replace(self.now(existing), rule=addition.mark.rule), addition)
            self.proofs[addition] = Action(tuple(steps), (), addition)
        return [self.proofs[a] if a in old else self.prove(a) for a in in_adding_order([*additions, *old])]

    def prove(self, addition: Addition) -> Action:
        needs = [self.guards[addition]]
        if addition.is_primary or not self.procedures[addition].referable:
            not_nulls = (a for a in self.proofs if isinstance(a.condition, NotNull) and a.where is None)
            needs += (self.proofs[a] for a in not_nulls if a.table == addition.table and a.columns <= addition.columns)
        self.proofs[addition] = Action(self.procedures[addition].validate, tuple(needs), addition)
        return self.proofs[addition]

    def remove(self, additions: Sequence[Addition], late: Sequence[Addition]) -> tuple[list[Action], list[Action]]:
        halves: tuple[list[Action], list[Action]] = [], []
        drops = sorted(
            self.changes.drops.values(), key=lambda d: -rank(d.existing.condition, d.existing.constraint.where)
        )
        for drop in drops:
            needs, waits = self.needs(drop, [*additions, *self.changes.validations.values()], late)
            before = [self.removed[other] for other in self.removed if _goes_first(other, drop)]
            half = int(waits or any(action in halves[1] for action in before))
            successor = next((self.prepared[a] for a in additions if self.predecessor(a) is drop.existing), None)
            dependents = (
                self.proven(d) if isinstance(d, Existing) else added(self.prepared[d])
                for d in drop.dependents
                if isinstance(d, Existing) or d in additions
            )
            removal = Removal(replace(self.now(drop.existing), rule=drop.rule), successor, tuple(dependents))
            self.parts[half].removals.append(removal)
            self.removed[drop.existing] = Action(
                tuple(self.engine.remove(removal)), (*needs, *before), None, removal.existing
            )
            halves[half].append(self.removed[drop.existing])
        return halves

    def needs(self, drop: Drop, additions: Sequence[Addition], late: Sequence[Addition]) -> tuple[list[Action], bool]:
        """What must be done before a drop, and whether any of that is in the second half."""
        needs, waits = [], False
        for addition in additions:
            takes_over = self.changes.name_holders.get(addition) is drop.existing or addition in drop.dependents
            takes_over |= addition.is_primary and self.predecessor(addition) is drop.existing
            if not (takes_over or replaces(addition, drop)):
                continue
            # A primary key has neither its name nor its place before it is validated.
            if not drop.urgent or drop.dependents or addition in late or (takes_over and addition.is_primary):
                needs.append(self.proofs[addition])
                waits = True
            elif addition in self.guards and (takes_over or not drop.demoted):
                needs.append(self.guards[addition])
        return needs, waits


def _goes_first(other: Existing, drop: Drop) -> bool:
    """A reference goes before its key, and a primary key before the NOT NULLs of its columns."""
    existing = drop.existing
    if isinstance(existing.condition, NotNull) and isinstance(other.condition, Unique) and other.condition.primary:
        return other.table == existing.table and existing.condition.column in (other.condition.columns or ())
    return rests_on(other.condition, existing.table, key_columns(existing.condition, existing.constraint.where))
