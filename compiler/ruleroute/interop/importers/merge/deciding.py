"""Decides what a merge does to one table. What only the tests have changed follows them; all else stays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal

from ruleroute.interop.importers.draft import Settings
from ruleroute.interop.importers.merge import pairing
from ruleroute.interop.importers.merge.listing import COMMENT, OPTIONS, ListedRule, ListedTable, label, leaves
from ruleroute.interop.importers.merge.offer import OfferedRule, OfferedTable
from ruleroute.interop.importers.merge.record import Recorded, TableRecord, hashed
from ruleroute.model.exchange import ImportChange
from ruleroute.model.names import TableName
from ruleroute.rules.derive.editing import Patch

# Without these, the constraint of a rule that the file has already might stop dbt.
_PROTECTIVE = ("deferrable", "route")
_GRADING = ("severity", "tolerate")


@dataclass
class Decision:
    name: TableName
    record: TableRecord = field(default_factory=TableRecord)
    changes: list[ImportChange] = field(default_factory=list)
    settings: Patch = field(default_factory=dict)
    patches: dict[ListedRule, Patch] = field(default_factory=dict)
    comments: dict[ListedRule, Sequence[str]] = field(default_factory=dict)
    added: list[tuple[Settings, Sequence[str]]] = field(default_factory=list)
    removed: list[ListedRule] = field(default_factory=list)

    def say(self, action: Literal["add", "update", "remove", "keep"], rule: str | None, detail: str) -> None:
        self.changes.append(ImportChange(table=str(self.name), rule=rule, action=action, detail=detail))


def decide(
    name: TableName,
    old: TableRecord,
    ours: ListedTable | None,
    theirs: OfferedTable | None,
    covers: Callable[[str], bool],
) -> Decision:
    decision = Decision(name, TableRecord(old.settings))
    listed = ours.rules if ours else []
    offered = theirs.rules if theirs else []
    bases = pairing.with_offers(old.rules, offered, covers)
    # Two inputs may have the same test, and then share its rule.
    covered = [base for base in old.rules if covers(base.origin)]
    foreign = [base for base in old.rules if not covers(base.origin)]
    in_file = pairing.with_file(covered, listed)
    of_others = set(pairing.with_file(foreign, listed).values())
    unclaimed = [rule for rule in listed if rule not in in_file.values()]
    found = pairing.counterparts([rule for rule in offered if rule not in bases], unclaimed)
    decision.record.rules += foreign
    for base in (base for base in covered if base not in bases.values() and base in in_file):
        if in_file[base] not in of_others:
            _drop(decision, base, in_file[base])
    names = {rule.rule.name for rule in listed if rule not in decision.removed}
    for rule in offered:
        is_own = False
        # The record has the name that the rule was first written with, or that would look like an edit.
        name_hash = rule.recorded.options.get("name")
        if rule in bases:
            is_own = bases[rule].is_own
            name_hash = bases[rule].options.get("name")
            _follow(decision, bases[rule], in_file.get(bases[rule]), rule)
        elif rule in found and (found[rule] not in of_others or found[rule].fingerprint == rule.listed.fingerprint):
            is_own = found[rule] not in of_others
            _adopt(decision, found[rule], rule)
        else:
            written = _add(decision, rule, names)
            name_hash = name_hash and hashed(written)
        options = {key: value for key, value in {**rule.recorded.options, "name": name_hash}.items() if value}
        decision.record.rules.append(replace(rule.recorded, options=options, is_own=is_own))
    if theirs:
        _settle(decision, old, ours, theirs)
    return decision


def _add(decision: Decision, offered: OfferedRule, names: set[str]) -> str:
    """Gives its name."""
    settings = offered.settings
    name = offered.listed.rule.name
    if name in names and "name" in settings:
        name = next(free for number in count(2) if (free := f"{name}_{number}") not in names)
        settings = settings | {"name": name}
    names.add(name)
    decision.added.append((settings, offered.listed.comment))
    decision.say("add", name, f"a new test: {_shown(settings, _test_keys(settings))}")
    return name


def _drop(decision: Decision, base: Recorded, ours: ListedRule) -> None:
    is_edited = (ours.fingerprint, ours.hashes) != (base.fingerprint, base.options)
    if base.is_own or is_edited or ours.has_remark or ours.is_shared:
        why = "was there before the test" if base.is_own else "has been edited"
        decision.say("keep", ours.rule.name, f"its test has gone; the rule {why}, so it stays as your own")
    else:
        decision.removed.append(ours)
        decision.say("remove", ours.rule.name, "its test has gone")


def _follow(decision: Decision, base: Recorded, ours: ListedRule | None, offered: OfferedRule) -> None:
    theirs = offered.listed
    moved = [key for key in OPTIONS if base.options.get(key) != theirs.hashes.get(key)]
    # History goes by a rule's name, and the names that dbt makes up change with a test's arguments.
    moved = [key for key in moved if key != "name"]
    is_retested = base.fingerprint != theirs.fingerprint
    if ours is None:
        if is_retested:
            test = _shown(offered.settings, _test_keys(offered.settings))
            decision.say("keep", theirs.rule.name, f"the file no longer has this rule; its test now has {test}")
        return
    taken: list[str] = []
    refused: list[str] = []
    if is_retested and ours.fingerprint != theirs.fingerprint:
        mine = ours.entry.data
        given = theirs.alone(theirs.entry.data)
        keys = [key for key in _test_keys([*given, *mine]) if mine.get(key) != given.get(key)]
        (taken if ours.fingerprint == base.fingerprint and not ours.is_shared else refused).extend(keys)
    for key in (key for key in moved if ours.hashes.get(key) != theirs.hashes.get(key)):
        (taken if ours.hashes.get(key) == base.options.get(key) and not ours.is_shared else refused).append(key)
    if taken:
        decision.patches[ours] = {key: offered.settings.get(key) for key in taken}
        decision.say("update", ours.rule.name, f"its test now has {_shown(offered.settings, taken)}")
    if refused:
        decision.say("keep", ours.rule.name, f"your edit stays; its test now has {_shown(offered.settings, refused)}")
    if base.options.get(COMMENT) == ours.hashes.get(COMMENT) != theirs.hashes.get(COMMENT):
        decision.comments[ours] = theirs.comment


def _adopt(decision: Decision, ours: ListedRule, offered: OfferedRule) -> None:
    """With no record of the test, there is no telling which side has changed."""
    theirs = offered.listed
    differing = [key for key in _GRADING if ours.hashes.get(key) != theirs.hashes.get(key)]
    if ours.fingerprint != theirs.fingerprint:
        differing += _test_keys(offered.settings)
    elif lacking := [key for key in _PROTECTIVE if key in theirs.options and key not in ours.options]:
        if ours.is_shared or _test_keys(ours.entry.data)[0] not in offered.settings:
            differing += lacking
        else:
            decision.patches[ours] = {key: offered.settings[key] for key in lacking}
            decision.say("update", ours.rule.name, f"its test needs {_shown(offered.settings, lacking)}")
    if differing:
        decision.say(
            "keep", ours.rule.name, f"the rule stays as it is; its test has {_shown(offered.settings, differing)}"
        )


def _settle(decision: Decision, old: TableRecord, ours: ListedTable | None, theirs: OfferedTable) -> None:
    """No key of a table is taken out, since another input may have given it."""
    hashes = theirs.listed.hashes
    decision.record.settings = {**old.settings, **hashes}
    if ours is None:
        was_removed = bool(old.settings or old.rules)
        if decision.added or theirs.is_parent or (theirs.settings and not was_removed):
            decision.settings = theirs.settings
            decision.say("add", None, "a new table")
        return
    own = ours.hashes
    for keys, value in leaves(theirs.settings):
        key = label(keys)
        if hashes[key] in (old.settings.get(key), own.get(key)):
            continue
        shown = _shown({".".join(keys): value}, [".".join(keys)])
        if own.get(key) != old.settings.get(key):
            decision.say("keep", None, f"your edit stays; the input now has {shown}")
            continue
        patch = decision.settings
        for outer in keys[:-1]:
            patch = patch.setdefault(outer, {})
        patch[keys[-1]] = value
        decision.say("update", None, f"the input now has {shown}")


def _test_keys(keys: Iterable[str]) -> list[str]:
    return [key for key in dict.fromkeys(keys) if key not in OPTIONS]


def _shown(settings: dict[str, Any], keys: Iterable[str]) -> str:
    def one(key: str) -> str:
        if key not in settings:
            return "`severity: E`" if key == "severity" else f"no `{key}`"
        value = settings[key]
        text = " ".join((f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)).split())
        return f"`{key}: {text if len(text) <= 80 else text[:77] + '...'}`"

    return ", ".join(map(one, keys))
