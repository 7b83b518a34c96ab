"""Others' constraints that the rules speak of: which can be adopted, and where they differ from the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.migrations.plan.changes import PlanState
from ruleroute.migrations.plan.existing import does_more, is_scaffold
from ruleroute.migrations.plan.matching import Matching
from ruleroute.migrations.plan.owners import Source, folder_name
from ruleroute.migrations.plan.wanted import definition, has_options_of
from ruleroute.model.conditions import NotNull, Unique
from ruleroute.model.marks import Mark
from ruleroute.model.routes import RoutedRule
from ruleroute.model.steps import Addition, Existing

ADOPT = "Run `ruleroute adopt`, or `ruleroute revision --adopt`, and it follows its rule from then on."


def claim(state: PlanState, existing: Existing) -> Mark | None:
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
        as_it_is = definition(
            matching.owner.project, existing.condition, existing.constraint.where, matching.table.spec.tenant
        )
        return matching.owner.mark(as_it_is, rule, existing.name)
    return None


def obstacle(state: PlanState, existing: Existing) -> str | None:
    """Why it is not adopted, although a rule speaks of it."""
    matching = state.matchings[existing.table]
    mark = existing.mark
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


def is_adoptable(state: PlanState, existing: Existing) -> bool:
    is_others = existing.table in state.matchings and existing not in state.matchings[existing.table].ours
    return is_others and claim(state, existing) is not None and not obstacle(state, existing)


def others(matching: Matching) -> Iterator[Existing]:
    """Those that are there, finished, and not ours."""
    for existing in matching.existing:
        if existing not in matching.ours and existing not in matching.pending and not is_scaffold(existing):
            yield existing


def _naming_rule(state: PlanState, existing: Existing) -> RoutedRule | None:
    """A rule names a NOT NULL by its column. What refuses no row, or serves another rule, is left out."""
    matching = state.matchings[existing.table]
    served = state.serving.get(existing)
    if not existing.constraint.enforced and not served:
        return None
    pipeline_rule = matching.pipeline_rules.get(existing)
    if isinstance(existing.condition, NotNull) and pipeline_rule and not pipeline_rule.rule.is_strict and not served:
        return pipeline_rule
    routed = matching.rules_by_constraint.get(state.name_key(existing.constraint.name or ""))
    serves = {addition.mark.rule for addition in matching.serves.get(existing, ())}
    return routed if routed and (not serves or routed.rule.name in serves) else None


def _differs_in_options(state: PlanState, existing: Existing) -> bool:
    """For one that serves the rule which names it."""
    served = state.matchings[existing.table].serves.get(existing, ())
    naming = [addition for addition in served if addition.named and addition.name == existing.name]
    return any(not has_options_of(existing, _treating_nulls_as(existing, addition)) for addition in naming)


def _treating_nulls_as(existing: Existing, addition: Addition) -> Addition:
    """Where two keys refuse the same rows, that makes no difference."""
    if isinstance(key := addition.condition, Unique) and isinstance(existing.condition, Unique):
        return replace(addition, condition=replace(key, nulls_equal=existing.condition.nulls_equal))
    return addition


def adopt_from_models(state: PlanState) -> None:
    """What comes with its rule, in one revision, follows that rule from the start."""
    withheld = {(existing.table, existing.constraint) for existing in state.changes.taken_over}
    for existing in filter(state.is_to_come, state.serving):
        if (
            (existing.table, existing.constraint) not in withheld
            and is_adoptable(state, existing)
            and (mark := claim(state, existing))
        ):
            state.changes.adoptions[existing] = mark


def report_drift(state: PlanState) -> None:
    """Reports what a plan would change if it were ours, unless that has been said."""
    reported = {(conflict.table, conflict.constraint) for conflict in state.changes.conflicts}
    claimed = set(state.changes.claimed)
    for matching in state.matchings.values():
        for existing in others(matching):
            is_dropped = existing.in_models in state.matcher.models.dropped and existing not in claimed
            if not (is_dropped or existing in state.changes.drops or (str(existing.table), existing.name) in reported):
                _report(state, matching, existing)


def _report(state: PlanState, matching: Matching, existing: Existing) -> None:
    if difference := _difference(state, matching, existing):
        routed = difference.routed
        remedies = []
        if routed and is_adoptable(state, existing):
            remedies.append(ADOPT)
        if existing not in state.serving:
            to_drop = "To drop it just this once" if remedies else "To drop it"
            remedies.append(f"{to_drop}, add {state.consent.flag(existing)}.")
        remedy = " ".join(remedies) or "Write the rule as `ruleroute derive` does."
        message = f"{existing.label} {difference.text}, and is not this project's"
        rule = routed.rule.name if routed else matching.former[existing].mark.rule
        place = routed.rule.place if routed else None
        state.conflict(existing, rule, message, remedy, place)
    elif existing.mark and existing not in state.serving and matching.owner.is_stray(existing.mark):
        remedy = (
            f"If that has become this file, add {state.consent.flag(existing)}, and run `ruleroute adopt`. "
            "A `project` in each file settles this for good."
        )
        state.warn(existing, f"stays, since it belongs to {owner_of(existing.mark)}", None, remedy)


class _Difference(NamedTuple):
    text: str
    # None for a rule that has gone.
    routed: RoutedRule | None


def _difference(state: PlanState, matching: Matching, existing: Existing) -> _Difference | None:
    naming = _naming_rule(state, existing)
    pipeline_rule = matching.pipeline_rules.get(existing)
    if existing in state.serving:
        if _differs_in_options(state, existing):
            return _Difference("has other options than its rule", naming or pipeline_rule)
        return None
    if pipeline_rule:
        rule = pipeline_rule.rule
        if not rule.is_strict:
            return _Difference(f"refuses rows that the rule {rule.name} lets through", pipeline_rule)
        if naming and rule.route == "pipeline":
            return _Difference("is there although its rule has `route: pipeline`", naming)
        return None
    if naming:
        return _Difference(f"differs from the rule {naming.rule.name}, which names it", naming)
    if existing in matching.former:
        return _Difference("did the job of a rule that has gone", None)
    return None


def owner_of(mark: Mark) -> str:
    if mark.project:
        return f"the project {mark.project}"
    if not mark.file:
        return "a rule file without a project"
    if mark.folder:
        return f"the rule file {mark.file} in a folder {folder_name(mark.folder)}"
    return f"the rule file {mark.file}"


def moved_files(matchings: Sequence[Matching]) -> dict[Source, Source]:
    """The files that are a later copy of their namesake in another folder, as after a checkout or a deployment.

    As git tells a rename, it goes by what the two have in common: at least as many constraints as they differ in.
    """
    settled = set()
    scores = Counter[tuple[Source, Source]]()
    for matching in matchings:
        here = matching.owner.source
        serving = set(matching.served.values())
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
            if here == matching.owner.source:
                scores[here, there] -= new
    ranked = reversed(scores.most_common())
    return {here: there for (here, there), score in ranked if score >= 0 and here not in settled}
