"""What a table demands of the rows that are written to it through a plain view."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ruleroute.model.conditions import (
    ForeignKey,
    NotNull,
    all_expressions,
    with_columns,
    with_expressions,
)
from ruleroute.model.expression import Expression, Op
from ruleroute.model.schema import Constraint, Table, ViewBase


@dataclass(frozen=True)
class Projection:
    """How a view shows the one relation that it reads."""

    view: Table
    # The view's name for each of that relation's columns that it has.
    shown: Mapping[str, str]
    # Gives SQL on that relation with the view's names; None if it reads a column that the view lacks.
    renamed: Callable[[str], Expression | None]
    hides_rows: bool
    check_option: Constraint | None = None

    def base(self, below: Table) -> ViewBase | None:
        """`below` is what it reads, itself with its base if that is a view."""
        if below.kind == "view" and below.base is None:
            return None
        own = self._as_shown(below.as_target)
        if below.base is None:
            return ViewBase(own, {ours: theirs for theirs, ours in self.shown.items()}, self.hides_rows)
        names = {ours: below.base.names[theirs] for theirs, ours in self.shown.items() if theirs in below.base.names}
        return ViewBase(replace(own, name=below.base.table.name), names, self.hides_rows or below.base.hides_rows)

    def _as_shown(self, table: Table) -> Table:
        shown = self.shown
        # A column that the view computes takes no value.
        columns = {name: replace(column, generated="NULL") for name, column in self.view.columns.items()}
        for theirs, ours in shown.items():
            column = replace(table.columns[theirs], name=ours)
            own = self.view.columns[ours]
            if own.default:
                column = replace(column, default=own.default, sequenced=own.sequenced)
            if column.generated:
                formula = self.renamed(column.generated)
                generated = formula.sql if formula else "NULL"
                column = replace(column, generated=generated)
            columns[ours] = column
        demands = list(table.constraints)
        if self.check_option:
            demands.append(self.check_option)
        constraints = []
        unread = list(table.unread)
        for constraint in demands:
            read = _columns_of(constraint)
            if read <= shown.keys() and not _has_subquery(constraint):
                constraints.append(self._with_names(constraint))
            elif read & shown.keys():
                unread.append(f"{constraint.name}: it reads more than the view shows")
        triggers = (replace(t, sets=frozenset(shown[n] for n in t.sets if n in shown)) for t in table.triggers)
        return Table(
            table.name, columns, tuple(constraints), table.kind, unread=tuple(unread), triggers=tuple(triggers)
        )

    def _with_names(self, constraint: Constraint) -> Constraint:
        def renamed(expression: Expression) -> Expression:
            return self.renamed(expression.sql) or expression

        condition = with_columns(with_expressions(constraint.condition, renamed), lambda n: self.shown.get(n, n))
        where = renamed(constraint.where) if constraint.where else None
        return replace(constraint, condition=condition, where=where)


def _expressions(constraint: Constraint) -> tuple[Expression, ...]:
    return all_expressions(constraint.condition, constraint.where)


def _has_subquery(constraint: Constraint) -> bool:
    return any(node.op is Op.SELECT for expression in _expressions(constraint) for node in expression.tree.walk())


def _columns_of(constraint: Constraint) -> set[str]:
    names = {node.text for e in _expressions(constraint) for node in e.tree.walk() if node.op in (Op.NAME, Op.OWN)}
    match constraint.condition:
        case NotNull(column):
            return names | {column}
        case ForeignKey(columns):
            return names | {*columns}
    return names
