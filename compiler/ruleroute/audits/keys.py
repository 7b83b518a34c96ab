"""Tables without a primary key, and the key that each could have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.references.parents import Parents
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Unique
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Constraint, Table


class CandidateKey(NamedTuple):
    """The primary key that a table has or could have."""

    # Empty if none is seen.
    columns: tuple[str, ...] = ()
    reason: str = ""
    # By the schema or the rows.
    is_proven: bool = False


def is_keyless(audited: AuditedSchema, table: Table) -> bool:
    return bool(table.columns) and not any(key.primary for key in audited.keys(table))


class Suggestion(NamedTuple):
    reason: str
    # It is hardly open to doubt, even with no rows to try it on.
    is_plain: bool


def suggested_keys(audited: AuditedSchema, parents: Parents, table: Table) -> dict[tuple[str, ...], Suggestion]:
    """Without the rows, likeliest first."""
    suggested = {}
    for key in audited.keys(table):
        columns = key.columns or ()
        if audited.is_identified_by(table, columns):
            suggested[columns] = Suggestion("is unique and NOT NULL already", is_plain=True)
    for column in parents.likely_keys(table):
        own = Suggestion("looks like its key", _is_plain_id(parents, table, column))
        suggested.setdefault(_with_partition_key(table, [column]), own)
    linked = [name for name in table.columns if audited.parts(table, name).marker in words.ID_MARKERS]
    if len(linked) > 1 and linked[:2] == list(table.columns)[:2] and len(table.columns) - len(linked) <= 2:
        link = Suggestion("seems to link two tables", _is_plain_link(parents, table, linked))
        suggested.setdefault(_with_partition_key(table, linked[:3]), link)
    elif borrowed := parents.borrowed_key(table):
        suggested.setdefault(_with_partition_key(table, [borrowed]), Suggestion("may be its key", is_plain=False))
    return suggested


def _is_plain_id(parents: Parents, table: Table, column: str) -> bool:
    if table.columns[column].sequenced or parents.audited.has_key(table, [column]):
        return True
    is_versioned = any(words.says(name, words.VERSIONED) for name in table.columns)
    is_history = not words.COPIES.isdisjoint(set(parents.terms(table)) - {"log"})
    stem, name = parents.stem(table, column), parents.terms(table)
    is_alone = not any(parents.audited.parts(table, other).marker for other in table.columns if other != column)
    is_id = not stem and parents.audited.parts(table, column).marker in words.ID_MARKERS
    is_named = is_id or stem == name or (is_alone and stem in ((), name[-len(stem) :]))
    return is_named and not (is_versioned or is_history)


def _is_plain_link(parents: Parents, table: Table, linked: Sequence[str]) -> bool:
    """With a time in it, each row may be an event, unless the table is named after what it links."""
    audited = parents.audited
    others = [name for name in table.columns if name not in linked]
    if len(linked) > 2 or words.is_log(table.name.name):
        return False
    is_named = all(not {*parents.stem(table, name)}.isdisjoint(parents.terms(table)) for name in linked)
    return all(is_named and audited.kind(table, name) is ValueKind.DATE and words.is_stamp(name) for name in others)


def likeliest_key(audited: AuditedSchema, parents: Parents, table: Table) -> CandidateKey:
    """A key that could refuse good rows is worse than none."""
    plain = (
        CandidateKey(key, one.reason) for key, one in suggested_keys(audited, parents, table).items() if one.is_plain
    )
    return next(plain, CandidateKey())


def _with_partition_key(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """Each partition enforces a key on its own."""
    return tuple(dict.fromkeys([*columns, *filter(None, table.partition_key)]))


def keyless(audited: AuditedSchema, table: Table, candidate: CandidateKey) -> Observation:
    key, reason, proven = candidate
    confidence = HIGH if proven else MEDIUM
    if audited.copies.original_of(table) or audited.is_identified_by(table, key):
        confidence = LOW
    caveats = tuple(_caveats(audited, table, key))
    if key:
        said = f"({', '.join(key)}) {reason}"
        return replace(
            proposal(Code.NO_KEY, table.name, audited.key(key, primary=True), said, confidence), caveats=caveats
        )
    return Observation(
        Code.NO_KEY,
        table.name,
        Constraint(None, audited.key((), primary=True)),
        reason or "nothing keeps a row from being stored twice",
        confidence=confidence,
        advice="Choose the columns that identify a row, or add an identity column.",
        caveats=caveats,
    )


def _caveats(audited: AuditedSchema, table: Table, key: Sequence[str]) -> Iterator[Caveat]:
    ids = {name for name in table.columns if audited.parts(table, name).marker in words.ID_MARKERS}
    ids.update(*(reference.columns for reference in audited.referring(table)))
    is_link = len(ids) > 1 and len(table.columns) - len(ids) <= 1
    if words.does_without(table.name.name, is_bound=is_link):
        yield Caveat.WORKING
    if any(isinstance(constraint.condition, Unique) for constraint in table.constraints):
        yield Caveat.HAS_KEY
    elif not (key or is_link):
        yield Caveat.NO_KEY_IN_SIGHT
