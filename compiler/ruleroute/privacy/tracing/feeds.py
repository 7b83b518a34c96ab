"""Adds up all that fills one table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ruleroute.model.names import TableName
from ruleroute.model.privacy import ColumnName
from ruleroute.privacy.tracing.steps import CONSTANT, ROW_PARTS, UNLISTED, Kind, Rows, Step, any_of, branching, chosen


@dataclass(frozen=True)
class Feed:
    """Values that a statement gives its table."""

    # UNLISTED stands for any others.
    columns: Sequence[tuple[str, Step]]
    rows: Rows
    # It changes the rows that `rows` chooses. Otherwise it adds them; or with no columns, leaves only them.
    updates: bool = False


def combined(table: TableName, made: Sequence[Feed], written: Sequence[Feed]) -> tuple[dict[str, Step], Rows]:
    """`made` are the queries of which any one may have made the table, and `written` what is done to it then."""
    adding = [feed for feed in written if feed.columns and not feed.updates]
    feeds = [(_by_name(feed), feed) for feed in (*made, *written)]
    steps = {}
    for name in dict.fromkeys(name for given, _ in feeds for name in given):
        values = [(given.get(name) or given.get(UNLISTED), feed) for given, feed in feeds]
        branches = [(v or CONSTANT, f.rows) for v, f in values[len(made) :] if v or (f.columns and not f.updates)]
        if made:
            first = any_of(value or CONSTANT for value, _ in values[: len(made)])
            branches.insert(0, (first, sum((feed.rows for feed in made), Rows())))
        elif not adding:
            branches.insert(0, (Step(Kind.PRIOR, source=ColumnName(table, name)), Rows()))
        steps[name] = branching(branches)
    return steps, sum((feed.rows for _, feed in feeds if not feed.updates), Rows())


def _by_name(feed: Feed) -> dict[str, Step]:
    """A query can give two columns one name."""
    given: dict[str, list[Step]] = {}
    for name, step in feed.columns:
        given.setdefault(name, []).append(step)
    return {name: any_of(steps) for name, steps in given.items()}


def unwound(table: TableName, steps: Mapping[str, Step], rows: Rows) -> tuple[dict[str, Step], Rows]:
    """Where a write reads its own table, a column stands for all that may have been put into it."""

    def is_own(step: Step) -> bool:
        return step.kind is Kind.SOURCE and step.source is not None and step.source.table == table

    def prior(step: Step) -> Step:
        return replace(step, kind=Kind.PRIOR)

    reads = {name: {s.source.name for s in step.walk() if s.source and is_own(s)} for name, step in steps.items()}
    plain = {name: _replaced(step, is_own, prior) for name, step in steps.items()}

    def held(step: Step, reader: str | None) -> Step:
        assert step.source
        reached, pending = dict[str, None](), [step.source.name] * (step.source.name != reader)
        while pending:
            if (name := pending.pop()) not in reached and name in plain:
                reached[name] = None
                pending += sorted(reads[name])
        own, others = [*reached][:1], [*reached][1:]
        value = any_of([prior(step), *(plain[name] for name in own)])
        return chosen(value, (plain[name] for name in others))

    def whole(step: Step, reader: str | None = None) -> Step:
        return _replaced(step, is_own, lambda own: held(own, reader))

    parts = (tuple(map(whole, getattr(rows, part))) for part in ROW_PARTS)
    return {name: whole(step, name) for name, step in steps.items()}, Rows(*parts)


def _replaced(root: Step, is_wanted: Callable[[Step], bool], change: Callable[[Step], Step]) -> Step:
    new: dict[Step, Step] = {}
    for step in root.walk():
        inputs, deciders = (tuple(new[part] for part in parts) for parts in (step.inputs, step.deciders))
        recipe = tuple(new[part] if isinstance(part, Step) else part for part in step.recipe)
        new[step] = change(step) if is_wanted(step) else replace(step, inputs=inputs, deciders=deciders, recipe=recipe)
    return new[root]
