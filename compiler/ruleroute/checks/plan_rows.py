"""Plans the way of a source's rows to the target: scan, convert, collapse, meet the target's rows, generate."""

from collections.abc import Collection, Iterator

from ruleroute.engine.column_types import ColumnTypes
from ruleroute.model.check_plan import Close
from ruleroute.model.checks import TableCheck
from ruleroute.model.conditions import Unique
from ruleroute.model.conventions import TextColumn
from ruleroute.model.names import TableName
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.row_steps import (
    BatchFilter,
    Collapse,
    Convert,
    FindCopies,
    Generate,
    IsIdentical,
    IsOlder,
    IsOutranked,
    IsPastCorrections,
    LacksDate,
    MergeWithTarget,
    Needs,
    OrderTerm,
    Recognise,
    RowStep,
    Scan,
    State,
    When,
)
from ruleroute.model.schema import Schema


def plan_scan(check: TableCheck, staged: Collection[TableName], types: ColumnTypes, *, loading: bool) -> Scan:
    orders = [order for key in check.keeping for order, _ in key.keep]
    own_texts = [name for name in check.carried if _is_text(check, name, types)]
    ordered = {order.column for order in orders}
    cast = [node.text for order in orders for node, _ in types.read_as(order.tree, None)]
    batch = None
    column = check.table.spec.batch_column
    if column and check.batch is not None:
        batch = BatchFilter(column, check.batch)
    return Scan(
        source=check.table.source,
        batch=batch,
        is_loaded_too=check.staged and check.table.source in staged,
        recognise=_recognise(check) if loading else None,
        ordered_texts=tuple(name for name in own_texts if name in ordered),
        cast_texts=tuple(name for name in cast if name in own_texts),
    )


def _is_text(check: TableCheck, name: str, types: ColumnTypes) -> bool:
    return check.source is not None and name in check.source.columns and types.is_text(check.source.columns[name])


def _recognise(check: TableCheck) -> Recognise | None:
    target = check.target
    if target is None or not check.can_double or isinstance(check.feed, ReplayFeed):
        return None
    # A default or a `from` can change, and a trigger can have rewritten a value.
    unsure = {*check.omissible, *check.stamped, *(name for trigger in target.triggers for name in trigger.sets)}
    given = [name for name, value in check.mapping.items() if value.column and name not in unsure]
    return Recognise(target.kind != "view" or target.base is not None, check.without_counters(given))


def plan_rows(check: TableCheck, types: ColumnTypes) -> Iterator[RowStep]:
    spec = check.table.spec
    target = check.target
    if target:
        yield Convert(check.fallible, tuple(_texts(check, types)))
    if spec.collapse:
        yield _collapse(check)
    if not check.staged:
        return
    yield _merge(check) if spec.upsert else _find_copies(check)
    if check.generated_from:
        yield Generate(tuple(check.generated_from))


def _texts(check: TableCheck, types: ColumnTypes) -> Iterator[TextColumn]:
    """The source's texts that stand for dates and numbers."""
    assert check.target
    for name, value in check.mapping.items():
        for node, notation in types.read_as(value.tree, check.target.columns[name]):
            if _is_text(check, node.text, types):
                start = None if value.column else node.start
                yield TextColumn(node.text, name, notation, start)


def _collapse(check: TableCheck) -> Collapse:
    """Rows that `keep` tells apart are not the same row twice."""
    ordering = [name for name in check.ordering_columns if name in check.carried]
    compared = [name for name in (*check.loaded, *ordering) if name not in check.stamped]
    spec = check.table.spec
    return Collapse(check.without_counters(compared), check.needs(()), spec.newer_by if spec.latest else None)


def _kept(check: TableCheck, written: Collection[str]) -> tuple[str, ...]:
    columns = check.target.columns if check.target else ()
    return tuple(name for name in columns if name not in written)


def _identical(check: TableCheck, compared: Collection[str]) -> IsIdentical:
    """A value that did not convert is NULL by now, and must not pass for the target's NULL."""
    needs = Needs(tuple(filter(check.is_fallible, check.loaded)), well_formed=check.feed is not None)
    return IsIdentical(check.without_counters(compared), needs, unless_marked=bool(check.unmarked))


def _find_copies(check: TableCheck) -> FindCopies:
    compared = [name for name in check.loaded if name not in (*check.volatile, *check.stamped)]
    return FindCopies(_kept(check, compared), _identical(check, compared))


def _merge(check: TableCheck) -> MergeWithTarget:
    spec = check.table.spec
    compared = [name for name in check.updated if name not in (*check.stamped, *check.unmarked)]
    states = [When(_identical(check, compared), State.UNCHANGED)]
    for name in spec.dating_columns:
        states.append(When(LacksDate(name, if_absent=name == spec.newer_by), State.UNDATED))
    if spec.newer_by:
        states.append(When(IsOlder(spec.newer_by), State.STALE))
    if spec.corrections:
        states.append(When(IsPastCorrections(spec.corrections.column, spec.corrections.seconds), State.STALE))
    # A replay brings back the duplicates that `keep` passed over, which must not now replace the one it chose.
    if isinstance(check.feed, ReplayFeed):
        for key in check.keeping:
            order = tuple(OrderTerm(value, direction) for value, direction in key.keep)
            if is_on_match(key, check) and all(term.value.column in check.loaded for term in order):
                states.append(When(IsOutranked(order), State.STALE))
    return MergeWithTarget(_kept(check, {*check.equal_when_matched, *check.updated}), tuple(states))


def is_on_match(key: Unique, check: TableCheck) -> bool:
    return set(key.columns or ()) == set(check.match)


def _family(check: TableCheck, schema: Schema) -> tuple[TableName, ...]:
    if check.target is None:
        return (check.name,)
    relatives = [*schema.ancestors(check.target), *schema.descendants(check.name)]
    return check.name, *(table.name for table in relatives if "partitioned" in (table.kind, check.target.kind))


def plan_close(check: TableCheck, schema: Schema) -> Close:
    spec = check.table.spec
    key = list(check.match_reads)
    if key and spec.newer_by and spec.newer_by not in key:
        key.append(spec.newer_by)
    outranking = []
    if spec.upsert:
        for number, routed in enumerate(check.rules, 1):
            if isinstance(routed.condition, Unique) and routed.condition.keep and is_on_match(routed.condition, check):
                outranking.append(number)
    key_inputs = {name for column in check.match if column in check.mapping for name in check.inputs_of(column)}
    own = check.target.columns if check.target else ()
    return Close(
        tables=_family(check, schema),
        # A new row with a key supersedes every older one, its twins among them.
        twins=isinstance(check.feed, ReplayFeed) or check.can_double,
        key=tuple(key),
        only_by_new=not spec.upsert,
        version=spec.newer_by,
        by_column=spec.upsert and not spec.newer_by,
        written=tuple(sorted(check.read_columns - key_inputs)),
        loadable=tuple(sorted({*own, *check.read_columns} - key_inputs)),
        outranking=tuple(outranking),
    )
