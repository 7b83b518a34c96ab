"""Adds constraints on SQL Server, and writes the steps as a script for sqlcmd."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.steps import Addition, Phase, Step
from ruleroute_sqlserver.conditions import assertion, key_sql
from ruleroute_sqlserver.text import comment, literal, qualified, quote, quote_all

_CONSTANT = r"(?:N?'(?:[^']|'')*'|-?[\d.]+)"
_FILTER_TERM = (
    rf"(?:\[(?:[^]]|]])+]|\w+)\s*"
    rf"(?:IS(?: NOT)? NULL|(?:[<>!]?=|<>?|>)\s*{_CONSTANT}|IN\s*\({_CONSTANT}(?:,\s*{_CONSTANT})*\))"
)
_FILTER = re.compile(rf"{_FILTER_TERM}(?:\s+AND\s+{_FILTER_TERM})*", re.I)

_HEADERS = {
    Phase.GUARD: "constraints.sql, written by ruleroute: from here on, new rows must obey the rules.",
    Phase.VALIDATE: "validate.sql, written by ruleroute: proves that the old rows obey the rules too.",
    Phase.DROP: "rollback.sql, written by ruleroute: removes what constraints.sql created, and nothing else.",
}
# A filtered index needs the first seven, here and in every session that writes to its table.
_SETTINGS = """\
SET ANSI_NULLS, ANSI_PADDING, ANSI_WARNINGS, ARITHABORT, CONCAT_NULL_YIELDS_NULL, QUOTED_IDENTIFIER ON;
SET NUMERIC_ROUNDABORT OFF;
SET XACT_ABORT ON;
SET LOCK_TIMEOUT 5000;
GO"""


def obstacle(condition: Condition, where: Expression | None) -> str | None:
    match condition:
        case Unique() | ForeignKey() if condition.deferrable:
            return "SQL Server has no deferrable constraints"
        case ForeignKey() if condition.match_full or condition.on_delete_columns:
            return "SQL Server has neither MATCH FULL nor a list of columns to set"
        case Unique() if condition.columns is None:
            return "SQL Server cannot index an expression; add a computed column and make that unique"
        case Unique() if where and not _FILTER.fullmatch(_filter(where)):
            return "a filtered index takes only comparisons of a column with constants, joined by AND"
    return None


def _filter(where: Expression) -> str:
    """A filter has no NOT, but that of a bit column is easily done without."""
    return re.sub(r"'[^']*'|NOT \((\[[^]]+]) = 1\)", lambda m: f"{m[1]} = 0" if m[1] else m[0], where.sql)


def steps_for(addition: Addition) -> list[Step]:
    condition = addition.condition
    match condition:
        case NotNull() | Predicate():
            # ALTER COLUMN ... NOT NULL must restate the column's type, and cannot skip the old rows.
            return _untrusted_first(addition, f"CHECK ({assertion(condition, addition.where)})")
        case ForeignKey(columns, parent, parent_columns, on_delete, on_update):
            # Nothing is deferred here, so RESTRICT is the same as the default.
            actions = {"DELETE": on_delete, "UPDATE": on_update}
            definition = f"FOREIGN KEY ({quote_all(columns)}) "
            definition += f"REFERENCES {qualified(parent)} ({quote_all(parent_columns)})"
            definition += "".join(f" ON {e} {a.upper()}" for e, a in actions.items() if a and a != "restrict")
            return _untrusted_first(addition, definition)
        case Unique():
            return _key(addition, condition)
    raise AssertionError(f"{condition} is not routed to SQL Server's schema")


def _untrusted_first(addition: Addition, definition: str) -> list[Step]:
    table, name = qualified(addition.table), quote(addition.name)
    add = f"ALTER TABLE {table} WITH NOCHECK ADD CONSTRAINT {name}\n        {definition}"
    guard, drop = _marked(addition, "CONSTRAINT", add)
    if isinstance(addition.condition, Predicate | ForeignKey) and not addition.condition.enforced:
        statements = (*guard.statements, f"ALTER TABLE {table} NOCHECK CONSTRAINT {name}")
        return [replace(guard, purpose="declare it, switched off", statements=statements), drop]
    validate = (f"ALTER TABLE {table} WITH CHECK CHECK CONSTRAINT {name}",)
    return [
        guard,
        Step(addition.table, addition.mark.rule, Phase.VALIDATE, "check the old rows", validate, "Sch-M", True),
        drop,
    ]


def _key(addition: Addition, key: Unique) -> list[Step]:
    """UNIQUE takes NULLs for equal. Where they are to be distinct, an index leaves them out."""
    table, name, columns = qualified(addition.table), quote(addition.name), ", ".join(map(key_sql, key.keys))
    nullable = [c for c in key.columns or () if c not in addition.mandatory and not key.nulls_equal]
    tests = [
        *(f"{quote(column)} IS NOT NULL" for column in nullable),
        *([_filter(addition.where)] if addition.where else []),
    ]
    hazards = ["SQL Server builds a key's index offline: writes to the table wait until it is done"]
    if tests or key.index or key.include:
        create = f"CREATE UNIQUE INDEX {name} ON {table} ({columns})"
        create += f" INCLUDE ({quote_all(key.include)})" if key.include else ""
        create += f"\n        WHERE {' AND '.join(tests)}" if tests else ""
        guard, drop = _marked(addition, "INDEX", create)
        guard = replace(guard, lock="S")
    else:
        kind = "PRIMARY KEY NONCLUSTERED" if key.primary else "UNIQUE"
        guard, drop = _marked(addition, "CONSTRAINT", f"ALTER TABLE {table} ADD CONSTRAINT {name} {kind} ({columns})")
    if key.primary:
        hazards.append("on SQL Server, a primary key's columns must already be declared NOT NULL")
    return [replace(guard, scans=True, hazards=tuple(hazards)), drop]


def _marked(addition: Addition, kind: str, create: str) -> tuple[Step, Step]:
    """The steps that create and that drop an object, which an extended property marks as ours."""
    table, mark = addition.table, addition.mark
    path = f"N'SCHEMA', {literal(table.schema)}, N'TABLE', {literal(table.name)}, N'{kind}', {literal(addition.name)}"

    def has(prefix: str) -> str:
        return (
            f"EXISTS (SELECT 1 FROM sys.fn_listextendedproperty(N'ruleroute', {path})\n"
            f"    WHERE CAST(value AS nvarchar(4000)) LIKE N'{prefix}%')"
        )

    # A procedure's argument must be a plain constant, and the mark's JSON can spell `$` another way.
    value = literal(str(mark).replace("$", "\\u0024"))
    label = f"EXEC sys.sp_addextendedproperty N'ruleroute', {value},\n        {path}"
    name = quote(addition.name)
    drop = (
        f"DROP INDEX {name} ON {qualified(table)}"
        if kind == "INDEX"
        else f"ALTER TABLE {qualified(table)} DROP CONSTRAINT {name}"
    )
    return (
        Step(
            table,
            mark.rule,
            Phase.GUARD,
            "guard new rows",
            (create, label),
            "Sch-M",
            when=f"NOT {has(mark.any_rollout)}",
        ),
        Step(table, mark.rule, Phase.DROP, f"remove {addition.name}", (drop,), "Sch-M", when=has(mark.this_rollout)),
    )


def script(phase: Phase, steps: Sequence[Step]) -> str:
    header = f"-- {_HEADERS[phase]}\n-- Run it with sqlcmd -b -f 65001 -i. It is safe to run again.\n\n{_SETTINGS}"
    return "\n\n".join([header, *(map(_step, steps) if steps else ["-- There is nothing to do."])]) + "\n"


def _step(step: Step) -> str:
    blocks = "writes" if step.lock == "S" else "reads and writes"
    lines = [
        comment(f"{step.table}, rule {step.rule}: {step.purpose}"),
        f"-- {step.lock} {'during a scan' if step.scans else 'for a moment'}; blocks {blocks}.",
    ]
    statements = ["BEGIN TRANSACTION", *step.statements, "COMMIT"] if len(step.statements) > 1 else step.statements
    if step.when:
        lines += [f"IF {step.when}", "BEGIN", *(f"    {statement};" for statement in statements), "END;"]
    else:
        lines += [f"{statement};" for statement in statements]
    return "\n".join([*lines, "GO"])
