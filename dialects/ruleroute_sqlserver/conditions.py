"""The T-SQL that a constraint and its check share, so that the two cannot disagree."""

from ruleroute.model.conditions import NotNull, Predicate
from ruleroute.model.expression import Expression
from ruleroute_sqlserver.text import quote


def violation(condition: NotNull | Predicate, where: Expression | None) -> str:
    """TRUE exactly for a bad row, so a CHECK is its negation."""
    if isinstance(condition, NotNull):
        test = f"{quote(condition.column)} IS NULL"
    else:
        test = condition.expression.sql if condition.fails_on else f"NOT ({condition.expression.sql})"
    return f"({where.sql}) AND ({test})" if where else test


def assertion(condition: NotNull | Predicate, where: Expression | None) -> str:
    if where is None and isinstance(condition, NotNull):
        return f"{quote(condition.column)} IS NOT NULL"
    if where is None and isinstance(condition, Predicate) and not condition.fails_on:
        return condition.expression.sql
    return f"NOT ({violation(condition, where)})"


def key_sql(key: Expression) -> str:
    return quote(key.column) if key.column is not None else key.sql
