"""Link tables that have an id of their own, and can hold the same pair twice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ruleroute.audits import words
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.scanner import RowScanner
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Exclusion, ForeignKey, Unique
from ruleroute.model.feeds import ValueKind
from ruleroute.model.measures import Distinct, Filled
from ruleroute.model.schema import Table

# A share of the rows.
_FEW_REPEATS = 0.1


def link_without_key(parents: Parents, table: Table, references: Mapping[str, ForeignKey]) -> Iterator[Observation]:
    """`references` has the foreign key of each column that has one, declared or guessed."""
    audited = parents.audited
    own = table.primary_key
    if len(own) != 1 or own[0] in references or table.kind == "partitioned" or audited.copies.original_of(table):
        return
    pair = [name for name in table.columns if name not in own and not _is_bookkeeping(parents, table, name)]
    if len(pair) > 2:
        # A pair may come once for each type, though most tables have one.
        pair = [name for name in pair if name not in parents.scopes or words.says(name, words.CATEGORIES)]
    if len(pair) != 2 or not all(name in references and references[name].parent in parents.all for name in pair):
        return
    keys = [c for c in table.constraints if isinstance(c.condition, Unique | Exclusion)]
    if any({*pair} & {*audited.columns(table, key)} for key in keys) or any(audited.has_key(table, [n]) for n in pair):
        return
    if audited.has_key(table, pair) or any({*pair} <= {*references[name].columns} for name in pair):
        return
    linked = [parents.all[references[name].parent] for name in pair]
    terms = {*parents.terms(table)}
    names = [{*parent.terms, *parents.stem(table, name)} for parent, name in zip(linked, pair, strict=True)]
    rest = terms.difference(*names, words.LINKING, parents.modules)
    is_named = not rest and all(terms & name for name in names)
    # A tenant's row that refers to one other table is no link.
    if not is_named and not parents.scopes.isdisjoint(pair):
        return
    is_mandatory = audited.mandatory(table).issuperset(pair)
    confidence = HIGH if is_named and is_mandatory else MEDIUM
    said = f"it only links {linked[0].name} and {linked[1].name}, and no key keeps a pair from repeating"
    # With a time in it, and a name of its own, each row may be one more event between the same two.
    has_time = any(audited.kind(table, name) is ValueKind.DATE for name in table.columns)
    if words.is_log(table.name.name) or (has_time and rest and not rest <= words.BONDS):
        confidence = LOW
        said += ", unless each row is an event"
    caveats = (Caveat.WORKING,) if words.does_without(table.name.name, is_bound=is_named) else ()
    yield replace(proposal(Code.LINK_WITHOUT_KEY, table.name, audited.key(pair), said, confidence), caveats=caveats)


def _is_bookkeeping(parents: Parents, table: Table, column: str) -> bool:
    is_time = parents.audited.kind(table, column) is ValueKind.DATE
    return (is_time and words.is_stamp(column)) or "by" in words.words(column)


def against_rows(scanner: RowScanner, table: Table, link: Observation) -> Observation:
    pair = scanner.audited.columns(table, link.constraint)
    counts = scanner.measure(table, [Filled(pair), Distinct(pair)])
    rows = counts[Filled(pair)]
    if not (repeats := rows - counts[Distinct(pair)]):
        return link
    seen = replace(link, evidence=f"{link.evidence}; {repeats:,} of {rows:,} rows repeat a pair")
    if link.confidence == LOW or repeats > max(_FEW_REPEATS * rows, 1):
        return replace(seen, confidence=LOW, statements=[], advice="If that is not meant, remove them and add the key.")
    return scanner.near_miss(seen, repeats, table.primary_key)
