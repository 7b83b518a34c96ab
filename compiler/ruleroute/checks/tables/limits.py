"""Says where a load may fail or repeat itself although the gate has passed its rows."""

from ruleroute.diagnostics import Diagnostics
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.expression import Op
from ruleroute.model.replays import ReplayFeed


def warn_of_limits(checks: CheckSet, found: Diagnostics, *, loading: bool) -> None:
    for check in checks.tables:
        if check.target is None or not check.staged:
            continue
        spec = check.table.spec
        family = [check.target, *(checks.schema.descendants(check.name) if check.target.kind == "partitioned" else ())]
        triggers = (t for table in family for t in table.triggers if t.on_insert or (t.on_update and spec.upsert))
        firing = list(dict.fromkeys(trigger.name for trigger in triggers))
        if firing or (check.target.kind == "view" and not check.target.base):
            cause = f"has the {', the '.join(firing)}" if firing else "is not an ordinary table"
            message = f"{check.name} {cause}, so it may change or refuse a row that passes"
            found.warn(message, spec.place, "The rules judge rows as they arrive. A refusal stops the whole load.")
        _warn_of_lookups(check, checks, found)
        if loading and check.can_double and not isinstance(check.feed, ReplayFeed):
            _warn_of_appending(check, found)


def _warn_of_lookups(check: TableCheck, checks: CheckSet, found: Diagnostics) -> None:
    loaded = [other.name for other in checks.tables if other.staged]
    for expression in check.mapping.values():
        for node in (node for node in expression.tree.walk() if node.op is Op.TABLE):
            for table in (table for table in loaded if (table.schema, table.name)[-len(node.name) :] == node.name):
                message = f"this `from` reads {table} as it is before the load, without the rows of this run"
                if table == check.name:
                    found.warn(message, expression.place, "Load the rows that it looks up in a run of their own.")
                else:  # it would give NULL for a parent that is arriving
                    found.error(message, expression.place, f"Load {table} first, by itself.")


def _warn_of_appending(check: TableCheck, found: Diagnostics) -> None:
    """The same input is known again as a whole. In another one, only a key tells a correction from a new row."""
    which = f"some rows have no key of {check.name}" if check.match else f"the source gives no key of {check.name}"
    message = f"{which}, so a row that comes again in another input is added again"
    found.warn(message, check.table.spec.place, "Name columns that identify every row as `match`.")
