"""Puts changes in an order that never leaves a rule unenforced.

A plan has two halves, so that old rows can be cleaned between them. The first enforces the rules on new rows and
drops what nothing replaces. The second validates, and drops what has been replaced.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.language import Language
from ruleroute.engine.rollout import Rollout
from ruleroute.migrations.plan.changes import Changes, Drop, follows, replaces
from ruleroute.migrations.plan.existing import (
    added,
    is_primary,
    is_scaffold,
    key_columns,
    namesake_prefix,
    refers_to,
    rests_on,
)
from ruleroute.migrations.plan.ordering import by_table, in_adding_order, rank, renamed, resting_on_swaps
from ruleroute.migrations.plan.undo import Part, Undoer
from ruleroute.model.conditions import NotNull, Unique, parent_of
from ruleroute.model.expression import SqlError
from ruleroute.model.marks import retired_name, with_mark
from ruleroute.model.names import TableName, digest
from ruleroute.model.steps import Action, Addition, Existing, Marking, Procedure, Removal, Renaming, Step
from ruleroute.support.grouping import grouped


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
        self.changes = changes
        self.projects = projects
        self.engine = engine
        self.language = language
        self.found = found
        self.rollout = _rollout_hash(changes)
        self.namesakes = _namesakes(changes, self.rollout)
        # Each constraint under the name that it has by now, and each addition as it is carried out.
        self.current: dict[Existing, Existing] = {}
        self.prepared: dict[Addition, Addition] = {}
        self.procedures: dict[Addition, Procedure] = {}
        self.enforcements: dict[Addition, Action] = {}
        self.proofs: dict[Addition, Action] = {}
        self.removed: dict[Existing, Action] = {}
        # By table, since a plan may have thousands: the drops, and the additions as they are enforced or proven.
        self.drops = grouped(changes.drops.values(), lambda drop: drop.existing.table)
        self.enforced: dict[TableName | None, list[Addition]] = defaultdict(list)
        self.proven_not_null: dict[TableName, list[Addition]] = defaultdict(list)
        self.first = Part()
        self.second = Part()

    def run(self) -> Sequenced:
        renames = [*self.rename(), *self.release(), *self.adopt()]
        additions = [a for a in in_adding_order(self.changes.additions) if self.prepare(a)]
        late = self.late(additions)
        early = [addition for addition in additions if addition not in late]
        enforcements = [self.enforce(addition, self.first) for addition in early]
        proofs = self.validate(early)
        last = resting_on_swaps(late, self.prepared.values(), self.engine)
        proofs += self.add_in_second_half([a for a in late if a not in last])
        early_drops, late_drops = self.remove([a for a in additions if a not in last], late)
        late_drops += self.add_in_second_half(last)

        whole = self.first.followed_by(self.second)
        undo = Undoer(self.engine, self.language, self.projects, self.changes, whole).undo
        return Sequenced(
            self.rollout,
            Half((*renames, *enforcements, *early_drops), tuple(undo(self.first))),
            Half((*proofs, *late_drops), tuple(undo(self.second))),
            (*renames, *enforcements, *proofs, *early_drops, *late_drops),
            tuple(undo(whole)),
        )

    def add_in_second_half(self, additions: Collection[Addition]) -> list[Action]:
        actions = []
        for addition in additions:
            actions.append(self.enforce(addition, self.second))
            actions.append(self.prove(addition))
        return actions

    def release(self) -> list[Action]:
        actions = []
        for existing in self.changes.releases:
            marking = Marking(existing, None)
            self.first.markings.append(marking)
            actions.append(Action((self.engine.mark([marking], f"leave {existing.label} to the model"),)))
        return actions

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
        evidence = existing.evidence
        if evidence == "presumed" and drop and drop.allowed:
            evidence = "allowed"
        return replace(existing, evidence=evidence, namesakes=tuple(dict.fromkeys(self.namesakes[existing])))

    def proven(self, existing: Existing) -> Existing:
        """As it is once this plan's validations are done."""
        current = self.now(existing)
        is_validated = current.constraint.validated or existing in self.changes.validations
        return replace(current, constraint=replace(current.constraint, validated=is_validated))

    def retire(self, holder: Existing) -> Renaming:
        drop = self.changes.drops.get(holder)
        name = retired_name(self.projects.get(holder.table), holder.table, holder.name, self.rollout)
        rule = drop.rule if drop else holder.rule
        renaming = Renaming(replace(self.now(holder), rule=rule), name)
        self.current[holder] = replace(renamed(renaming), formerly=renaming.existing)
        return renaming

    def rename(self) -> list[Action]:
        renamings = self.first.renamings
        for existing, addition in self.changes.renames.items():
            holder = self.changes.name_holders.get(addition)
            if holder and holder not in self.current:
                renamings.append(self.retire(holder))
            comment = None
            if existing.mark:
                mark = replace(existing.mark, rule=addition.mark.rule, constraint=addition.mark.constraint)
                comment = with_mark(existing.constraint.comment, mark)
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
        displaces = None
        if holder and holder is not predecessor and holder not in self.current:
            displaces = self.retire(holder)
        followed = self.now(earlier) if earlier else None
        prepared = replace(
            addition,
            mark=replace(addition.mark, rollout=rollout, adopted=is_adopted),
            follows=followed,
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
            drop for drop in self.drops[addition.table] if follows(addition, drop) and not is_scaffold(drop.existing)
        ]
        same_rule = [drop for drop in drops if drop.rule == addition.mark.rule or drop.existing.name == addition.name]
        found = same_rule or drops
        return found[0].existing if len(found) == 1 else None

    def predecessor(self, addition: Addition) -> Existing | None:
        keys = (drop.existing for drop in self.drops[addition.table] if is_primary(drop.existing))
        return next(keys, None) if addition.is_primary else None

    def late(self, additions: Sequence[Addition]) -> Collection[Addition]:
        """Keys that cannot be put in place before validation, and the references to them."""
        keys = [a for a in additions if self.prepared[a].succeeds or not self.procedures[a].referable]
        of_table = by_table(keys)
        references = (
            a for a in additions if any(refers_to(a.condition, key) for key in of_table[parent_of(a.condition)])
        )
        return dict.fromkeys([*keys, *references])

    def enforce(self, addition: Addition, part: Part) -> Action:
        prepared = self.prepared[addition]
        if prepared.mark.rollout == self.rollout:
            part.additions.append(prepared)
        if prepared.displaces:
            part.renamings.append(prepared.displaces)
        needs = self.referenced_keys(addition)
        self.enforcements[addition] = Action(self.procedures[addition].enforce, tuple(needs), addition)
        self.enforced[addition.table].append(addition)
        return self.enforcements[addition]

    def referenced_keys(self, addition: Addition) -> list[Action]:
        """For a foreign key, the actions that put its key in place."""
        actions = []
        for key in self.enforced[parent_of(addition.condition)]:
            if not refers_to(addition.condition, key):
                continue
            if self.procedures[key].referable:
                actions.append(self.enforcements[key])
                continue
            actions.append(self.proofs[key])
            old_key = self.predecessor(key)
            if old_key and old_key in self.removed:
                actions.append(self.removed[old_key])
        return actions

    def validate(self, additions: Sequence[Addition]) -> list[Action]:
        old = {addition: existing for existing, addition in self.changes.validations.items()}
        for addition, existing in old.items():
            steps = self.engine.validate(replace(self.now(existing), rule=addition.mark.rule), addition)
            self.note_proof(addition, Action(tuple(steps), (), addition))
        return [self.proofs[a] if a in old else self.prove(a) for a in in_adding_order([*additions, *old])]

    def prove(self, addition: Addition) -> Action:
        needs = [self.enforcements[addition]]
        if addition.is_primary or not self.procedures[addition].referable:
            needs += (self.proofs[a] for a in self.proven_not_null[addition.table] if a.columns <= addition.columns)
        return self.note_proof(addition, Action(self.procedures[addition].validate, tuple(needs), addition))

    def note_proof(self, addition: Addition, action: Action) -> Action:
        self.proofs[addition] = action
        if isinstance(addition.condition, NotNull) and addition.where is None:
            self.proven_not_null[addition.table].append(addition)
        return action

    def remove(self, additions: Sequence[Addition], late: Collection[Addition]) -> tuple[list[Action], list[Action]]:
        """The drops of the first half, and those of the second."""
        early_drops: list[Action] = []
        late_drops: dict[Action, None] = {}
        drops = sorted(
            self.changes.drops.values(), key=lambda d: -rank(d.existing.condition, d.existing.constraint.where)
        )
        made, validated = _by_table_and_parent(additions), by_table(self.changes.validations.values())
        gone: dict[TableName | None, list[Existing]] = defaultdict(list)
        for drop in drops:
            table = drop.existing.table
            needs, waits = self.needs(drop, [*made[table], *validated[table]], late)
            before = [self.removed[other] for other in gone[table] if _goes_first(other, drop)]
            for concerned in {table, parent_of(drop.existing.condition)}:
                gone[concerned].append(drop.existing)
            removal = self.removal(drop, made[table])
            action = Action(tuple(self.engine.remove(removal)), (*needs, *before), removes=removal.existing)
            self.removed[drop.existing] = action
            if waits or any(other in late_drops for other in before):
                self.second.removals.append(removal)
                late_drops[action] = None
            else:
                self.first.removals.append(removal)
                early_drops.append(action)
        return early_drops, [*late_drops]

    def removal(self, drop: Drop, additions: Sequence[Addition]) -> Removal:
        successor = next((self.prepared[a] for a in additions if self.predecessor(a) is drop.existing), None)
        dependents = []
        for dependent in drop.dependents:
            if isinstance(dependent, Existing):
                dependents.append(self.proven(dependent))
            elif dependent in additions:
                dependents.append(added(self.prepared[dependent]))
        return Removal(replace(self.now(drop.existing), rule=drop.rule), successor, tuple(dependents))

    def needs(self, drop: Drop, additions: Sequence[Addition], late: Collection[Addition]) -> tuple[list[Action], bool]:
        """What must be done before a drop, and whether any of that is in the second half."""
        needs = []
        waits = False
        for addition in additions:
            takes_over = self.changes.name_holders.get(addition) is drop.existing or addition in drop.dependents
            takes_over |= addition.is_primary and self.predecessor(addition) is drop.existing
            if not (takes_over or replaces(addition, drop)):
                continue
            # A primary key has neither its name nor its place before it is validated.
            if not drop.urgent or drop.dependents or addition in late or (takes_over and addition.is_primary):
                needs.append(self.proofs[addition])
                waits = True
            elif addition in self.enforcements and (takes_over or not drop.demoted):
                needs.append(self.enforcements[addition])
        return needs, waits


def _by_table_and_parent(additions: Sequence[Addition]) -> dict[TableName | None, list[Addition]]:
    groups: dict[TableName | None, list[Addition]] = defaultdict(list)
    for addition in additions:
        for table in {addition.table, parent_of(addition.condition)}:
            groups[table].append(addition)
    return groups


def _rollout_hash(changes: Changes) -> str:
    """It is stored in marks, and tells this plan's constraints from any other's."""
    lines = [f"{a.table} {a.name} {a.mark.definition}" for a in (*changes.additions, *changes.renames.values())]
    for existing in (*changes.drops, *changes.validations, *changes.releases, *changes.adoptions):
        made_by = existing.mark.rollout if existing.mark else None
        lines.append(f"{existing.table} {existing.name} {made_by}")
    return digest("\0".join(lines), 8)


def _namesakes(changes: Changes, rollout: str) -> dict[Existing, list[str]]:
    """For each constraint, how the marks of the others start that bear its name at some point of the plan."""
    namesakes: dict[Existing, list[str]] = defaultdict(list)
    renamed_for = {addition: existing for existing, addition in changes.renames.items()}
    for addition, holder in changes.name_holders.items():
        mark = replace(addition.mark, rollout=rollout)
        namesakes[holder].append(namesake_prefix(mark, same_definition=addition in changes.rebuilt))
        taker = renamed_for.get(addition)
        if taker and taker.mark and holder.mark:
            namesakes[holder].append(taker.mark.definition)
            namesakes[taker].append(holder.mark.definition)
    return namesakes


def _goes_first(other: Existing, drop: Drop) -> bool:
    """A reference goes before its key, and a primary key before the NOT NULLs of its columns."""
    existing = drop.existing
    if isinstance(existing.condition, NotNull) and isinstance(other.condition, Unique) and other.condition.primary:
        return other.table == existing.table and existing.condition.column in (other.condition.columns or ())
    return rests_on(other.condition, existing.table, key_columns(existing.condition, existing.constraint.where))
