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

    @property
    def adds(self) -> bool:
        return bool(self.columns) and not self.updates


def combined(table: TableName, made: Sequence[Feed], written: Sequence[Feed]) -> tuple[dict[str, Step], Rows]:
    """`made` are the queries of which any one may have made the table, and `written` what is done to it then."""
    feeds = (*made, *written)
    given = [_by_name(feed) for feed in feeds]
    is_added_to = any(feed.adds for feed in written)
    steps = {}
    for name in dict.fromkeys(name for columns in given for name in columns):
        values = [columns.get(name) or columns.get(UNLISTED) for columns in given]
        branches = []
        if made:
            first = any_of(value or CONSTANT for value in values[: len(made)])
            branches.append((first, sum((feed.rows for feed in made), Rows())))
        elif not is_added_to:
            branches.append((Step(Kind.PRIOR, source=ColumnName(table, name)), Rows()))
        for value, feed in zip(values[len(made) :], written, strict=True):
            if value or feed.adds:
                branches.append((value or CONSTANT, feed.rows))
        steps[name] = branching(branches)
    return steps, sum((feed.rows for feed in feeds if not feed.updates), Rows())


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

    def own_columns(root: Step) -> set[str]:
        return {step.source.name for step in root.walk() if step.source and is_own(step)}

    reads = {name: own_columns(step) for name, step in steps.items()}
    plain = {name: _replaced(step, is_own, prior) for name, step in steps.items()}

    def held(step: Step, reader: str | None) -> Step:
        assert step.source
        reached: dict[str, None] = {}
        pending = [] if step.source.name == reader else [step.source.name]
        while pending:
            if (name := pending.pop()) not in reached and name in plain:
                reached[name] = None
                pending += sorted(reads[name])
        own = [*reached][:1]
        others = [*reached][1:]
        value = any_of([prior(step), *(plain[name] for name in own)])
        return chosen(value, (plain[name] for name in others))

    def whole(step: Step, reader: str | None = None) -> Step:
        return _replaced(step, is_own, lambda own: held(own, reader))

    parts = (tuple(map(whole, getattr(rows, part))) for part in ROW_PARTS)
    return {name: whole(step, name) for name, step in steps.items()}, Rows(*parts)


def _replaced(root: Step, is_wanted: Callable[[Step], bool], change: Callable[[Step], Step]) -> Step:
    new: dict[Step, Step] = {}
    for step in root.walk():
        inputs = tuple(new[part] for part in step.inputs)
        deciders = tuple(new[part] for part in step.deciders)
        recipe = tuple(new[part] if isinstance(part, Step) else part for part in step.recipe)
        new[step] = change(step) if is_wanted(step) else replace(step, inputs=inputs, deciders=deciders, recipe=recipe)
    return new[root]
