"""Tables without a primary key, and the key that each could have."""

from collections.abc import Sequence
from typing import NamedTuple

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.references.parents import Parents
from ruleroute.model.codes import Code
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Constraint, Table

_LINK = "seems to link two tables"
_BORROWED = "may be its key"


class CandidateKey(NamedTuple):
    """The primary key that a table has or could have."""

    # Empty if none is seen.
    columns: tuple[str, ...] = ()
    reason: str = ""
    # By the schema or the rows.
    is_proven: bool = False


def is_keyless(audited: AuditedSchema, table: Table) -> bool:
    return bool(table.columns) and not any(key.primary for key in audited.keys(table))


def suggested_keys(audited: AuditedSchema, parents: Parents, table: Table) -> dict[tuple[str, ...], str]:
    """Without the rows: likeliest first, each with the reason."""
    suggested = {}
    for key in audited.keys(table):
        columns = key.columns or ()
        if audited.is_identified_by(table, columns):
            suggested[columns] = "is unique and NOT NULL already"
    for column in parents.likely_keys(table):
        suggested.setdefault(_with_partition_key(table, [column]), "looks like its key")
    linked = [name for name in table.columns if audited.parts(table, name).marker in words.ID_MARKERS]
    if len(linked) > 1 and linked[:2] == list(table.columns)[:2] and len(table.columns) - len(linked) <= 2:
        suggested.setdefault(_with_partition_key(table, linked[:3]), _LINK)
    elif borrowed := parents.borrowed_key(table):
        suggested.setdefault(_with_partition_key(table, [borrowed]), _BORROWED)
    return suggested


def likeliest_key(audited: AuditedSchema, parents: Parents, table: Table) -> CandidateKey:
    """With no rows to try it on, a key that could refuse good ones is worse than none."""
    for columns, reason in suggested_keys(audited, parents, table).items():
        others = (name for name in table.columns if name not in columns)
        is_pure = all(audited.kind(table, name) is ValueKind.DATE and words.is_stamp(name) for name in others)
        is_complete = len(columns) == 2 or audited.mandatory(table).issuperset(columns)
        if reason != _BORROWED and (reason != _LINK or (is_pure and is_complete)):
            return CandidateKey(columns, reason)
    return CandidateKey()


def _with_partition_key(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    """Each partition enforces a key on its own."""
    return tuple(dict.fromkeys([*columns, *filter(None, table.partition_key)]))


def keyless(audited: AuditedSchema, table: Table, candidate: CandidateKey) -> Observation:
    key, reason, proven = candidate
    is_minor = audited.original_of(table) or audited.is_identified_by(table, key)
    confidence = HIGH if proven else MEDIUM
    if is_minor:
        confidence = LOW
    if key:
        return proposal(
            Code.NO_KEY, table.name, audited.key(key, primary=True), f"({', '.join(key)}) {reason}", confidence
        )
    wanted = Constraint(None, audited.key((), primary=True))
    advice = "Choose the columns that identify a row, or add an identity column."
    return Observation(
        Code.NO_KEY,
        table.name,
        wanted,
        reason or "nothing keeps a row from being stored twice",
        confidence=confidence,
        advice=advice,
    )
