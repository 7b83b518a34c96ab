"""Names constraints as the `naming_convention` of SQLAlchemy's metadata would."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa
from sqlalchemy.schema import conv

from ruleroute.model.conditions import ForeignKey, NotNull, Predicate, Unique, expressions_of
from ruleroute.model.expression import Op
from ruleroute.model.names import TableName
from ruleroute.model.steps import Addition

Metadata = sa.MetaData | Sequence[sa.MetaData] | None


def each_metadata(metadata: Metadata) -> list[sa.MetaData]:
    return [metadata] if isinstance(metadata, sa.MetaData) else list(metadata or ())


def convention_of(metadata: Metadata, default_schema: str) -> Callable[[Addition], str | None]:
    listed = each_metadata(metadata)
    chosen = [one for one in listed if one.naming_convention != sa.MetaData().naming_convention]

    def name(addition: Addition) -> str | None:
        table = addition.table
        owners = [one for one in listed if {table.name, str(table)} & one.tables.keys()]
        candidates = owners or chosen
        if candidates and candidates[0] in chosen:
            return _name(addition, candidates[0], default_schema)
        return None

    return name


def _name(addition: Addition, metadata: sa.MetaData, default_schema: str) -> str | None:
    """SQLAlchemy names a constraint as it joins a table. The token `constraint_name` needs a stem."""
    for stem in (None, addition.mark.rule):
        copy = sa.MetaData(naming_convention=metadata.naming_convention)
        try:
            made = _constraint(addition, stem, copy, default_schema)
        except (sa.exc.InvalidRequestError, IndexError, KeyError):
            continue
        return str(made.name) if made is not None and isinstance(made.name, conv) else None
    return None


def _constraint(
    addition: Addition, stem: str | None, metadata: sa.MetaData, default_schema: str
) -> sa.Constraint | sa.Index | None:
    def table(name: TableName, columns: Sequence[str]) -> sa.Table:
        schema = None if name.schema == default_schema else name.schema
        made = (sa.Column(column, sa.Integer) for column in dict.fromkeys(columns))
        return sa.Table(name.name, metadata, *made, schema=schema, extend_existing=True)

    condition = addition.condition
    nodes = (node for expression in expressions_of(condition) for node in expression.tree.walk())
    read = list(dict.fromkeys(node.text for node in nodes if node.op in (Op.NAME, Op.OWN)))
    made: sa.Constraint
    match condition:
        case ForeignKey(columns, parent, parent_columns):
            if parent == addition.table:
                own = other = table(parent, [*columns, *parent_columns])
            else:
                own = table(addition.table, columns)
                other = table(parent, parent_columns)
            made = sa.ForeignKeyConstraint(columns, [other.c[column] for column in parent_columns], name=stem)
        case Unique() if condition.index or addition.where or condition.columns is None:
            own = table(addition.table, read)
            return sa.Index(stem, *own.c, unique=True)
        case Unique():
            own = table(addition.table, read)
            kind = sa.PrimaryKeyConstraint if condition.primary else sa.UniqueConstraint
            made = kind(*read, name=stem)
        case NotNull() | Predicate():
            tested = [condition.column] if isinstance(condition, NotNull) else read
            own = table(addition.table, tested)
            made = sa.CheckConstraint(sa.func.test(*(sa.column(column.name) for column in own.c)), name=stem)
        case _:
            return None
    own.append_constraint(made)
    return made
