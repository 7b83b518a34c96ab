"""The statements and steps that all kinds of constraint share."""

from collections.abc import Sequence
from dataclasses import replace

from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.steps import Addition, Effect, Existing, Phase, Renaming, Step
from ruleroute_sqlserver.migrations.plan import keys
from ruleroute_sqlserver.migrations.plan.marks import Part
from ruleroute_sqlserver.sql.conditions import assertion
from ruleroute_sqlserver.sql.text import literal, qualified, quote, quote_all


def step(
    table: TableName,
    rule: str,
    phase: Phase,
    purpose: str,
    when: tuple[str, ...],
    statements: Sequence[str],
    effect: Effect,
) -> Step:
    return Step(table, rule, phase, purpose, tuple(statements), "Sch-M", "reads and writes", effect, when=when)


def enforcement(addition: Addition, part: Part, create: str) -> Step:
    statements = []
    if addition.displaces:
        statements += _making_way(addition.displaces)
    statements += [create, *part.labelling(addition.comment)]
    purpose = f"guard new rows with {part.name}"
    when = _missing(addition, part)
    add = step(part.table, addition.mark.rule, Phase.ENFORCE, purpose, when, statements, Effect.TIGHTENS)
    return replace(add, also_locks=_parent(addition.condition))


def _making_way(renaming: Renaming) -> list[str]:
    statements = []
    for old in keys.parts_of(renaming.existing):
        body = "".join(f"        {statement};\n" for statement in renaming_statements(renaming, old))
        statements.append(f"IF {old.stands_for(renaming.existing)}\n    BEGIN\n{body}    END")
    return statements


def _missing(addition: Addition, part: Part) -> tuple[str, ...]:
    if not addition.restores:
        start = addition.mark.this_rollout if addition.displaces else addition.mark.any_rollout
        return (f"NOT {part.has_mark(start)}",)
    if isinstance(addition.condition, Unique):  # either kind of key is listed among the indexes
        part = part._replace(kind="INDEX")
    if formerly := addition.restores.formerly:
        return f"NOT {part.exists()}", f"NOT ({_is_there(formerly)})"
    return (f"NOT {part.exists()}",)


def _is_there(existing: Existing) -> str:
    return "\n    OR ".join(part.stands_for(existing) for part in keys.parts_of(existing))


def validation(part: Part, rule: str, condition: Condition) -> Step:
    statement = f"ALTER TABLE {qualified(part.table)} WITH CHECK CHECK CONSTRAINT {quote(part.name)}"
    check = step(part.table, rule, Phase.VALIDATE, "check the old rows", (), [statement], Effect.NEUTRAL)
    return replace(check, scans=True, also_locks=_parent(condition))


def _parent(condition: Condition) -> TableName | None:
    return condition.parent if isinstance(condition, ForeignKey) else None


def untrusted(part: Part, condition: Condition, where: Expression | None, *, spares_replication: bool = False) -> str:
    sparing = " NOT FOR REPLICATION" if spares_replication else ""
    match condition:
        case NotNull() | Predicate():
            definition = f"CHECK{sparing} ({assertion(condition, where)})"
        case ForeignKey(columns, parent, parent_columns, on_delete, on_update):
            definition = f"FOREIGN KEY ({quote_all(columns)}) "
            definition += f"REFERENCES {qualified(parent)} ({quote_all(parent_columns)})"
            for event, action in (("DELETE", on_delete), ("UPDATE", on_update)):
                # Nothing is deferred here, so RESTRICT is the same as the default.
                if action and action != "restrict":
                    definition += f" ON {event} {action.upper()}"
            definition += sparing
        case _:
            raise AssertionError(f"{condition} is not routed to SQL Server's schema")
    return f"ALTER TABLE {qualified(part.table)} WITH NOCHECK ADD CONSTRAINT {quote(part.name)}\n        {definition}"


def dropping(part: Part) -> str:
    if part.kind == "INDEX":
        return f"DROP INDEX {quote(part.name)} ON {qualified(part.table)}"
    return f"ALTER TABLE {qualified(part.table)} DROP CONSTRAINT {quote(part.name)}"


def renaming_statements(renaming: Renaming, old: Part) -> list[str]:
    new = old._replace(name=renaming.name)
    if old.kind == "INDEX":
        path = f"{qualified(old.table)}.{quote(old.name)}"
        kind = "INDEX"
    else:
        path = f"{quote(old.table.schema)}.{quote(old.name)}"
        kind = "OBJECT"
    statements = [f"EXEC sys.sp_rename {literal(path)}, {literal(new.name)}, N'{kind}'"]
    for update in new.labelling(renaming.comment, "update"):
        statements.append(f"IF {new.has_mark(PREFIX)}\n        {update}")
    return statements
