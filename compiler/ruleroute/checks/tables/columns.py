"""Works out how a source's columns reach the target's."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics, closest, printable
from ruleroute.engine.language import Lexicon
from ruleroute.model.checks import TableCheck
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.feeds import FileFeed
from ruleroute.model.names import spelled
from ruleroute.model.replays import ReplayFeed
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Table
from ruleroute.model.stamps import STAMPS

# How like a column without a value another one must be, to be taken for a typo. created_at and updated_at are not.
_ALIKE = 0.8


def map_columns(
    spec: TableRules, target: Table, source: Table, ignored: Collection[str], lexicon: Lexicon, found: Diagnostics
) -> dict[str, Expression]:
    """For each column that is loaded: its `from`, or else its namesake."""
    written = {name: _respelled(expression, source, lexicon) for name, expression in spec.mapping.items()}
    for name, expression in written.items():
        place = spec.places[f"mapped {name}"]
        if name not in target.columns:
            require_column(name, target, spec, f"mapped {name}", found)
        elif target.columns[name].generated:
            found.error(f"{target.name} generates {name} itself", place, "Remove its `from`.")
        _verify_from(expression, source, found)
    found.raise_errors()
    values = {}
    for name in source.columns:
        if name not in ignored:
            namesake = spelled(name, target.columns, lexicon.name_key)
            values[namesake] = Expression(lexicon.quote(name), Node(Op.NAME, (name,)))
    values |= written
    return {name: values[name] for name, column in target.columns.items() if name in values and not column.generated}


def _verify_from(expression: Expression, source: Table, found: Diagnostics) -> None:
    nodes = list(expression.tree.walk())
    if any(node.op is Op.WINDOW for node in nodes):
        found.error("`from` cannot hold a window function", expression.place, "Name a view as the source instead.")
    if any(node.op is Op.SELECT for node in nodes):  # its names may be another table's
        return
    for node in nodes:
        if node.op is Op.NAME and (len(node.name) > 1 or node.text not in (*source.columns, *STAMPS.values())):
            said = f"{source.name} has no column {'.'.join(node.name)}"
            found.error(said, expression.place_of(node.start), _suggestion(node.text, source.columns))


def _respelled(expression: Expression, source: Table, lexicon: Lexicon) -> Expression:
    def visit(node: Node) -> Node:
        if node.op is Op.NAME and len(node.name) == 1:
            return replace(node, name=(spelled(node.text, source.columns, lexicon.name_key),))
        return node.with_args(tuple(map(visit, node.args)))

    return replace(expression, tree=visit(expression.tree))


def require_column(name: str, table: Table, spec: TableRules, part: str, found: Diagnostics) -> None:
    if name not in table.columns:
        found.error(f"{table.name} has no column {name}", spec.places.get(part), _suggestion(name, table.columns))


def _suggestion(name: str, columns: Collection[str]) -> str:
    guess = closest(name, columns)
    return f"Did you mean {guess}?" if guess else f"It has: {', '.join(list(columns)[:30])}."


def report_unmapped(check: TableCheck, lexicon: Lexicon, found: Diagnostics, *, loading: bool) -> None:
    """A staging table keeps what is not loaded. A file may be gone tomorrow, so a load drops nothing of it unasked."""
    spec = check.table.spec
    target = check.target
    source = check.source
    feed = check.feed
    assert target
    assert source
    place = spec.places["source"]
    if not check.mapping.keys() - check.stamped:
        remedy = "Columns are matched by name. Map others with `columns: {name: {from: other_name}}`."
        found.error(f"{source.name} has none of the columns of {target.name}", place, remedy)
        return
    extra = _unmapped(check, target)
    if not extra:
        return
    absent = [name for name, column in target.columns.items() if name not in check.mapping and not column.generated]
    likeliest = next((name for name in extra[:10] if closest(name, absent)), extra[0])
    remedies = [_mapping_remedy(likeliest, absent, lexicon)] if absent else []
    said = f"{target.name} has no place for these columns of {source.name}"
    if isinstance(feed, FileFeed):
        headers = [_header(feed, name) for name in extra]
        _, place = feed.places[extra[0]]
        listed = printable(", ".join(headers))
        is_lost = True
        option = f"--ignore-column {shlex.quote(headers[0])}"
        remedies.append(f"To drop a column, add {option}, or `ignore_columns` to the table.")
    else:
        listed = ", ".join(extra)
        had_place = isinstance(feed, ReplayFeed) and feed.knows_unused
        is_lost = had_place or any(closest(name, absent, _ALIKE) for name in extra)
        corrections = [row.correction for row in feed.chosen or ()] if isinstance(feed, ReplayFeed) else []
        if any(correction and extra[0] in correction.changed for correction in corrections):
            said = f"{target.name} has no place for these columns of the corrections"
            remedies = [f"If it only holds notes, add --ignore-column {shlex.quote(extra[0])}."]
        remedies.append("To leave a column out, name it in the table's `ignore_columns`.")
    report = found.error if loading and is_lost else found.warn
    report(f"{said}: {listed}", place, " ".join(remedies))


def _unmapped(check: TableCheck, target: Table) -> list[str]:
    """The source's columns that the run has no use for, and has not been told to ignore."""
    spec = check.table.spec
    ignored = set(check.feed.ignored if isinstance(check.feed, FileFeed) else spec.ignored_columns)
    if isinstance(check.feed, ReplayFeed):
        ignored.update(check.feed.conventions.unused)
    accounted_for = {*check.read_columns, *check.carried, *target.columns, *ignored, spec.batch_column}
    return [column.name for column in check.source_columns if column.name not in accounted_for]


def _header(feed: FileFeed, column: str) -> str:
    written, _ = feed.places[column]
    return written or column


def _mapping_remedy(name: str, absent: Sequence[str], lexicon: Lexicon) -> str:
    """It names a column only if no other is alike too, as margin and margin_pct are to Margin %."""
    quoted = lexicon.quote(name)
    source = name if quoted == name else "'" + quoted.replace("'", "''") + "'"
    guess = closest(name, absent)
    if guess and not closest(name, [other for other in absent if other != guess]):
        return f"To load {name} as {guess}, add `columns: {{{guess}: {{from: {source}}}}}`."
    return f"To load {name}, name it as the `from` of one of: {', '.join(absent[:10])}."
