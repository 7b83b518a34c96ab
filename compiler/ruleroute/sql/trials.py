"""What engines share in trying rules on rows."""

from collections.abc import Callable, Sequence

from ruleroute.model.conditions import Unique
from ruleroute.model.trials import Outcome, Row, RowTest, Tried

# Gives for each row whether it breaks each test, or None if some value makes the query raise an error.
Ask = Callable[[Sequence[RowTest], Sequence[Row]], Sequence[Sequence[bool]] | None]


def tried_in_parts(ask: Ask, tests: Sequence[RowTest], rows: Sequence[Row]) -> list[Tried]:
    """An error does not say where it arose, so the rows are then tried one by one, and their tests too."""
    if (answers := ask(tests, rows)) is not None:
        return [Tried(tuple(Outcome.FAILS if flag else Outcome.PASSES for flag in flags)) for flags in answers]
    if len(rows) > 1:
        return [tried for row in rows for tried in tried_in_parts(ask, tests, [row])]
    if unfit := next((name for name, value in rows[0].items() if ask((), [{name: value}]) is None), None):
        return [Tried((), unfit)]
    if len(tests) == 1:
        return [Tried((Outcome.RAISES,))]
    return [Tried(tuple(tried_in_parts(ask, [test], rows)[0].outcomes[0] for test in tests))]


def shares_key(key: Unique, parts: Sequence[str], where: str | None) -> str:
    """A test for the select list: too many rows have this one's key."""
    tests = [*([f"({where})"] if where else []), *([] if key.nulls_equal else (f"{p} IS NOT NULL" for p in parts))]
    is_covered = " AND ".join(tests) or "1 = 1"
    sharing = f"COUNT(CASE WHEN {is_covered} THEN 1 END) OVER (PARTITION BY {', '.join(parts)})"
    return f"{is_covered} AND {sharing} > {key.max_occurrence}"


def counting_moved(source: str, before: Sequence[str], after: Sequence[str], count: str = "count") -> str:
    """Each test is true for a row that breaks a rule."""
    old, new = (
        f"CASE WHEN {' OR '.join(f'({test})' for test in tests) or '1 = 0'} THEN 1 ELSE 0 END"
        for tests in (before, after)
    )
    counts = ", ".join(f"{count}(CASE WHEN {test} THEN 1 END)" for test in ("is_bad > was_bad", "is_bad < was_bad"))
    return f"SELECT {counts} FROM (SELECT {old} AS was_bad, {new} AS is_bad FROM {source}) AS judged"
