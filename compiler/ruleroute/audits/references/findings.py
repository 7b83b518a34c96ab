"""Makes a finding of a column's best guess."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruleroute.audits import words
from ruleroute.audits.audited_schema import AuditedSchema
from ruleroute.audits.key_types import conversion
from ruleroute.audits.observations import LOW, MEDIUM, Observation, proposal
from ruleroute.audits.references.guesser import Guesser, Guesses
from ruleroute.audits.references.guesses import POSSIBLE, Guess
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.references.signals import Signal
from ruleroute.model.audit_results import Evidence
from ruleroute.model.codes import Code
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Table

# Of what speaks for a reference. JSON has it all.
_MOST_TOLD = 4
# Another parent with this score is named.
_RIVAL = 0.05
# Another type speaks against a reference, and only these outweigh that.
_PLAIN = (Signal.NAMED, Signal.NAMED_WITH_ROLE, Signal.ENDS_NEAR_NAME, Signal.JOINED)


def missing_references(guesser: Guesser, table: Table, guesses: Guesses) -> Iterator[Observation]:
    for listed in guesses.values():
        if best := chosen(guesser.parents.audited, table, listed):
            yield observed(guesser, table, best, listed)


def chosen(audited: AuditedSchema, table: Table, guesses: Sequence[Guess]) -> Guess | None:
    possible = (guess for guess in guesses if guess.score >= POSSIBLE)
    return next((guess for guess in possible if guess.can_join or _is_mistyped(audited, table, guess)), None)


def _is_mistyped(audited: AuditedSchema, table: Table, guess: Guess) -> bool:
    """And not an id of another kind, which the parent has beside its key or does not have at all."""
    parent = audited.schema.tables[guess.key.parent]
    column = guess.key.columns[-1]
    if parent is table or len(guess.key.columns) > 1 or not guess.has(*_PLAIN):
        return False
    if guess.has(Signal.JOINED):
        return True
    kind = audited.kind(table, column)
    ids = (
        name for name in parent.columns if audited.kind(parent, name) is kind and (name,) != guess.key.parent_columns
    )
    others = [audited.parts(parent, name) for name in ids]
    own = audited.parts(table, column)
    has_such_id = any(marker in words.ID_MARKERS and stem in ((), own.stem) for stem, marker in others)
    is_text = ValueKind.TEXT in (kind, audited.kind(parent, guess.key.parent_columns[0]))
    return own.marker == "id" and is_text and not has_such_id and not audited.has_key(table, [column])


def observed(guesser: Guesser, table: Table, best: Guess, guesses: Sequence[Guess]) -> Observation:
    """`guesses` are all of that column's."""
    parents = guesser.parents
    evidence = best.evidence
    rival = next((guess for guess in guesses if guess.key != best.key and guess.can_join), None)
    if rival and rival.score >= _RIVAL:
        weight = round(min(rival.weight - best.weight, 0) - 0.1, 1)
        evidence += (Evidence(text=f"{rival.key.parent} fits too", weight=weight),)
    told = [one for one in evidence if one.weight >= 0][:_MOST_TOLD]
    cons = "; ".join(one.text for one in evidence if one.weight < 0)
    said = "; ".join(one.text for one in told) + (f". But {cons}" if cons else "")
    found = proposal(Code.MISSING_FOREIGN_KEY, table.name, best.key, said, best.confidence)
    found = replace(found, score=round(best.score, 3), signals=evidence, caveats=guesser.purposes.caveats(table, best))
    found = _with_fix(parents, table, best, found)
    if best.can_join:
        return found
    audited = parents.audited
    own = table.columns[best.key.columns[-1]]
    theirs = audited.schema.tables[best.key.parent].columns[best.key.parent_columns[-1]]
    is_shown = best.has(Signal.ALL_MATCH, Signal.JOINED)
    confidence = found.confidence
    if not is_shown:
        is_plain = best.has(Signal.NAMED) or "by" in parents.stem(table, own.name)
        is_plain &= not best.has(Signal.IN_FOREIGN_TABLE, Signal.FOREIGN_SYSTEM)
        confidence = MEDIUM if is_plain and confidence != LOW else LOW
    # It is not proposed, since no check could compare the two as they are.
    return replace(
        found,
        code=Code.WRONG_TYPE,
        evidence=f"{own.name} is {own.storage}, and that key is {theirs.storage}, though {said}",
        confidence=confidence,
        caveats=() if best.has(Signal.FEW_ORPHANS) else found.caveats,
        proposed=False,
    )


def _with_fix(parents: Parents, table: Table, guess: Guess, found: Observation) -> Observation:
    audited = parents.audited
    key = guess.key
    parent = audited.schema.tables[key.parent]
    if guess.has(Signal.REFUTED):
        return replace(found, rules=(), statements=[], advice="If it is one after all, most of its rows are wrong.")
    statements, advice = conversion(audited, table, key)
    if advice and (needed := audited.key_needed(key)):
        return replace(found, statements=[], advice=f"{needed} {advice}")
    if advice:
        return replace(found, statements=statements, advice=advice)
    notes = []
    for own, theirs in zip(key.columns, key.parent_columns, strict=True):
        ours, wanted = table.columns[own], parent.columns[theirs]
        if audited.kind(table, own) is ValueKind.INTEGER and not audited.repairs.types.holds(ours, wanted):
            notes.append(f"The parent's keys can outgrow {own}: widen it to {wanted.storage}.")
    tenant = parents.tenants.get(table.name)
    if tenant and tenant not in key.columns and parent.name in parents.tenants:
        notes.append(f"The next audit will offer to add {tenant} to this key.")
    return replace(found, advice=" ".join(notes))
