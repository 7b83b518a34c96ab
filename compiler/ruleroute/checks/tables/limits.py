"""Says where a load may fail or repeat itself although the gate has passed its rows."""

from collections.abc import Iterator, Sequence

from ruleroute.diagnostics import Diagnostics
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.expression import Expression, Op
from ruleroute.model.names import TableName
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.schema import Schema, Table


def warn_of_limits(checks: CheckSet, found: Diagnostics, *, loading: bool) -> None:
    for check in checks.tables:
        if check.target is None or not check.staged:
            continue
        _warn_of_rewriting(check, check.target, checks.schema, found)
        _warn_of_lookups(check, checks, found)
        if loading and check.can_double and not isinstance(check.feed, ReplayFeed):
            _warn_of_appending(check, found)


def _warn_of_rewriting(check: TableCheck, target: Table, schema: Schema, found: Diagnostics) -> None:
    spec = check.table.spec
    family = [target]
    if target.kind == "partitioned":
        family += schema.descendants(check.name)
    firing: list[str] = []
    for table in family:
        firing += (
            t.name
            for t in table.triggers
            if t.on_insert or (t.on_update and spec.upsert) or (t.on_delete and check.finds_missing)
        )
    if firing:
        cause = f"has the {', the '.join(dict.fromkeys(firing))}"
    elif target.kind == "view" and not target.base:
        cause = "is not an ordinary table"
    else:
        return
    message = f"{check.name} {cause}, so it may change or refuse a row that passes"
    found.warn(message, spec.place, "The rules judge rows as they arrive. A refusal stops the whole load.")


def _warn_of_lookups(check: TableCheck, checks: CheckSet, found: Diagnostics) -> None:
    loaded = [other.name for other in checks.tables if other.staged]
    for expression in check.mapping.values():
        for table in _tables_read(expression, loaded):
            message = f"this `from` reads {table} as it is before the load, without the rows of this run"
            if table == check.name:
                found.warn(message, expression.place, "Load the rows that it looks up in a run of their own.")
            else:  # it would give NULL for a parent that is arriving
                found.error(message, expression.place, f"Load {table} first, by itself.")


def _tables_read(expression: Expression, among: Sequence[TableName]) -> Iterator[TableName]:
    for node in expression.tree.walk():
        if node.op is Op.TABLE:
            yield from (table for table in among if node.name in ((table.name,), (table.schema, table.name)))


def _warn_of_appending(check: TableCheck, found: Diagnostics) -> None:
    """The same input is known again as a whole. In another one, only a key tells a correction from a new row."""
    which = f"some rows have no key of {check.name}" if check.match else f"the source gives no key of {check.name}"
    message = f"{which}, so a row that comes again in another input is added again"
    found.warn(message, check.table.spec.place, "Name columns that identify every row as `match`.")
