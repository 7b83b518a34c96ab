"""Others' constraints that the rules speak of: which can be adopted, and where they differ from the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.marks import Mark
from ruleroute.model.routes import RoutedRule
from ruleroute.model.steps import Addition, Existing
from ruleroute.planning.changes import Deliberation
from ruleroute.planning.existing import does_more, is_scaffold
from ruleroute.planning.matching import Matching
from ruleroute.planning.owners import Source
from ruleroute.planning.wanted import definition, has_options_of

ADOPT = "Run `ruleroute adopt`, or `ruleroute revision --adopt`, and it follows its rule from then on."


def claim(state: Deliberation, existing: Existing) -> Mark | None:
    """The mark that it would get. One that differs from its rule is marked as it is, so that a plan replaces it."""
    matching = state.matchings[existing.table]
    naming = _naming_rule(state, existing)
    served = sorted(
        matching.serves.get(existing, ()),
        key=lambda a: (a.name != existing.name, a.implied, not has_options_of(existing, a)),
    )
    if served and not _differs_in_options(state, existing):
        return served[0].mark
    former = matching.former.get(existing)
    earlier_rule = former.mark.rule if former else existing.rule
    if naming or former or existing in matching.ours:
        rule = naming.rule.name if naming else earlier_rule
        as_it_is = definition(matching.owner.project, existing.condition, existing.constraint.where)
        return matching.owner.mark(as_it_is, rule, existing.name)
    return None


def obstacle(state: Deliberation, existing: Existing) -> str | None:
    """Why it is not adopted, although a rule speaks of it."""
    matching, mark = state.matchings[existing.table], existing.mark
    if mark and existing not in matching.ours and not matching.owner.is_stray(mark):
        return f"it belongs to {owner_of(mark)}"
    if parent := state.rollout.inherited_from(existing):
        return f"it is inherited from {parent}"
    if not existing.name:
        return "the DDL does not show the name that the server made up for it"
    served = matching.serves.get(existing, ())
    if served and all(does_more(existing, a) for a in served) and not _naming_rule(state, existing):
        return "it does more than its rule says; write the rule as `ruleroute derive` does"
    return None


def is_adoptable(state: Deliberation, existing: Existing) -> bool:
    is_others = existing.table in state.matchings and existing not in state.matchings[existing.table].ours
    return is_others and claim(state, existing) is not None and not obstacle(state, existing)


def others(matching: Matching) -> Iterator[Existing]:
    """Those that are there, finished, and not ours."""
    for existing in matching.existing:
        if existing not in matching.ours and existing not in matching.pending and not is_scaffold(existing):
            yield existing


def _naming_rule(state: Deliberation, existing: Existing) -> RoutedRule | None:
    """A rule names a NOT NULL by its column. What refuses no row, or serves another rule, is left out."""
    matching, served = state.matchings[existing.table], state.serving.get(existing)
    if not existing.constraint.enforced and not served:
        return None
    twin = matching.twins.get(existing)
    if isinstance(existing.condition, NotNull) and twin and not twin.rule.is_strict and not served:
        return twin
    routed = matching.rules_by_constraint.get(state.name_key(existing.constraint.name or ""))
    serves = {addition.mark.rule for addition in matching.serves.get(existing, ())}
    return routed if routed and (not serves or routed.rule.name in serves) else None


def _differs_in_options(state: Deliberation, existing: Existing) -> bool:
    """For one that serves the rule which names it."""
    served = state.matchings[existing.table].serves.get(existing, ())
    naming = [addition for addition in served if addition.named and addition.name == existing.name]
    return any(not has_options_of(existing, _treating_nulls_as(existing, addition)) for addition in naming)


def _treating_nulls_as(existing: Existing, addition: Addition) -> Addition:
    """Where two keys refuse the same rows, that makes no difference."""
    if isinstance(key := addition.condition, Unique) and isinstance(existing.condition, Unique):
        return replace(addition, condition=replace(key, nulls_equal=existing.condition.nulls_equal))
    return addition


def adopt_from_models(state: Deliberation) -> None:
    """What comes with its rule, in one revision, follows that rule from the start."""
    withheld = {(existing.table, existing.constraint) for existing in state.changes.taken_over}
    for existing in filter(state.is_to_come, state.serving):
        if (
            (existing.table, existing.constraint) not in withheld
            and is_adoptable(state, existing)
            and (mark := claim(state, existing))
        ):
            state.changes.adoptions[existing] = mark


def report_drift(state: Deliberation) -> None:
    """Reports what a plan would change if it were ours, unless that has been said."""
    said = {(conflict.table, conflict.constraint) for conflict in state.changes.conflicts}
    claimed = set(state.changes.claimed)
    for matching in state.matchings.values():
        for existing in others(matching):
            is_dropped = existing.in_models in state.matcher.models.dropped and existing not in claimed
            if not (is_dropped or existing in state.changes.drops or (str(existing.table), existing.name) in said):
                _report(state, matching, existing)


def _report(state: Deliberation, matching: Matching, existing: Existing) -> None:
    naming, twin = _naming_rule(state, existing), matching.twins.get(existing)
    routed = naming or twin
    if existing in state.serving:
        said = "has other options than its rule" if _differs_in_options(state, existing) else None
    elif twin and not twin.rule.is_strict:
        routed, said = twin, f"refuses rows that the rule {twin.rule.name} lets through"
    elif naming and twin:
        said = "is there although its rule has `route: pipeline`" if twin.rule.route == "pipeline" else None
    elif naming:
        said = f"differs from the rule {naming.rule.name}, which names it"
    else:
        said = "did the job of a rule that has gone" if existing in matching.former and not twin else None
    if said:
        rule = routed.rule.name if routed else matching.former[existing].mark.rule
        remedies = [ADOPT] if routed and is_adoptable(state, existing) else []
        if existing not in state.serving:
            remedies.append(f"To drop it{' just this once' if remedies else ''}, add {state.consent.flag(existing)}.")
        remedy = " ".join(remedies) or "Write the rule as `ruleroute derive` does."
        message = f"{existing.label} {said}, and is not this project's"
        state.conflict(existing, rule, message, remedy, routed.rule.place if routed else None)
    elif existing.mark and existing not in state.serving and matching.owner.is_stray(existing.mark):
        remedy = (
            f"If that has become this file, add {state.consent.flag(existing)}, and run `ruleroute adopt`. "
            "A `project` in each file settles this for good."
        )
        state.warn(existing, f"stays, since it belongs to {owner_of(existing.mark)}", None, remedy)


def owner_of(mark: Mark) -> str:
    if mark.project:
        return f"the project {mark.project}"
    if not mark.file:
        return "a rule file without a project"
    return f"the rule file {mark.file}" + (f" in a folder {mark.folder.rpartition('#')[0]}" if mark.folder else "")


def moved_files(matchings: Sequence[Matching]) -> dict[Source, Source]:
    """The files that are a later copy of their namesake in another folder, as after a checkout or a deployment.

    As git tells a rename, it goes by what the two have in common: at least as many constraints as they differ in.
    """
    settled, scores = set(), Counter[tuple[Source, Source]]()
    for matching in matchings:
        here, serving = matching.owner.source, set(matching.served.values())
        if any(e.mark and e.mark.folder == here.folder for e in matching.ours):
            settled.add(here)
        rules = {routed.rule.name for routed in matching.table.rules}
        for existing in others(matching):
            if (mark := existing.mark) and mark.folder and mark.file == here.file and not matching.owner.project:
                is_kept = existing in serving or mark.rule in rules
                scores[here, Source(mark.folder, here.file)] += 1 if is_kept else -1
    for matching in matchings:
        known = {existing.rule for existing in matching.existing}
        new = sum(a not in matching.served and a.mark.rule not in known for a in matching.wanted)
        for here, there in scores:
            scores[here, there] -= new if here == matching.owner.source else 0
    ranked = reversed(scores.most_common())
    return {here: there for (here, there), score in ranked if score >= 0 and here not in settled}
