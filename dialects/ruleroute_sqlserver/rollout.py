"""Adds constraints on SQL Server, renames them and drops them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ruleroute.model.conditions import Condition, ForeignKey, NotNull, Predicate, Unique
from ruleroute.model.expression import Expression
from ruleroute.model.marks import ANY_ROLLOUT, PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.schema import Schema
from ruleroute.model.steps import Addition, Block, Effect, Existing, Phase, Procedure, Removal, Renaming, Script, Step
from ruleroute_sqlserver import script
from ruleroute_sqlserver.conditions import assertion, key_sql
from ruleroute_sqlserver.text import literal, qualified, quote, quote_all

_CONSTANT = r"(?:N?'(?:[^']|'')*'|-?[\d.]+)"
_FILTER_TERM = (
    rf"(?:\[(?:[^]]|]])+]|\w+)\s*"
    rf"(?:IS(?: NOT)? NULL|(?:[<>!]?=|<>?|>)\s*{_CONSTANT}|IN\s*\({_CONSTANT}(?:,\s*{_CONSTANT})*\))"
)
_FILTER = re.compile(rf"{_FILTER_TERM}(?:\s+AND\s+{_FILTER_TERM})*", re.I)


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


@dataclass(frozen=True)
class SqlServerRollout:
    schema: Schema

    def add(self, addition: Addition) -> Procedure:
        condition = addition.condition
        if isinstance(condition, Unique):
            if addition.succeeds:
                return Procedure((), referable=False)
            kind, create = _key(addition, condition)
            hazards = ["SQL Server builds a key's index offline: writes to the table wait until it is done"]
            hazards += ["on SQL Server, a primary key's columns must already be declared NOT NULL"] * condition.primary
            guard = replace(_guard(addition, kind, create), scans=True, hazards=tuple(hazards))
            return Procedure(
                (replace(guard, lock="S", blocks="writes") if kind == "INDEX" and not addition.displaces else guard,)
            )
        guard = _guard(addition, "CONSTRAINT", _untrusted(addition.table, addition.name, condition, addition.where))
        off, on = (
            f"ALTER TABLE {qualified(addition.table)} {word} CONSTRAINT {quote(addition.name)}"
            for word in ("NOCHECK", "CHECK")
        )
        if isinstance(condition, Predicate | ForeignKey) and not condition.enforced:
            statements = (*guard.statements, off)
            return Procedure(
                (replace(guard, purpose="declare it, switched off", statements=statements, effect=Effect.NEUTRAL),)
            )
        ours = _has_mark(addition.table, "CONSTRAINT", addition.name, addition.mark.this_rollout)
        # Switched off and on again, it is no longer trusted.
        unvalidate = replace(
            guard, purpose="guard only new rows again", statements=(off, on), when=ours, effect=Effect.NEUTRAL
        )
        validate = _validation(addition.table, addition.mark.rule, addition.name)
        if addition.restores:
            validate = replace(validate, when=_exists(addition.table, "CONSTRAINT", addition.name))
        return Procedure((guard,), (validate,), (unvalidate,))

    def validate(self, existing: Existing) -> list[Step]:
        return [_validation(existing.table, existing.rule, existing.name)] if existing.name else []

    def rename(self, renaming: Renaming) -> list[Step]:
        old, purpose = renaming.existing, f"rename {renaming.existing.name} to {renaming.name}"
        return [_step(old.table, old.rule, Phase.GUARD, purpose, _is_there(old), _renaming(renaming), Effect.NEUTRAL)]

    def remove(self, removal: Removal) -> list[Step]:
        old, successor, dependents = removal.existing, removal.successor, removal.dependents
        statements = [*map(_dropping, dependents), _dropping(old)]
        if successor and isinstance(successor.condition, Unique):
            statements += _guard(successor, *_key(successor, successor.condition)).statements
        for reference in dependents:
            statements.append(_untrusted(reference.table, reference.name, reference.condition, None))
            statements += _labelling(reference.table, "CONSTRAINT", reference.name, reference.constraint.comment)
        purpose = f"put the new primary key in the place of {old.name}" if successor else f"remove {old.name}"
        drop = _step(old.table, old.rule, Phase.DROP, purpose, _is_there(old), statements, Effect.LOOSENS)
        if successor:
            drop = replace(
                drop,
                scans=True,
                hazards=("SQL Server builds the new key's index offline, and the table is locked meanwhile",),
            )
        return [drop, *(_validation(r.table, r.rule or old.rule, r.name) for r in dependents if r.constraint.validated)]

    def cannot_remove(self, existing: Existing) -> str | None:
        if isinstance(existing.condition, NotNull) and existing.evidence == "seen":
            return "ALTER COLUMN must restate the column's collation, which a script need not show"
        return None if existing.name else "the DDL does not show the name that the server made up for it"

    def names_clash(self, one: Condition, other: Condition) -> bool:
        return True

    def sql(self, step: Step) -> str:
        return "\n".join(f"{statement};" for statement in step.statements)

    def script(self, name: Script, steps: Sequence[Step]) -> str:
        return script.script(name, steps)

    def blocks(self, steps: Sequence[Step]) -> list[Block]:
        return script.blocks(steps)


def _step(
    table: TableName, rule: str, phase: Phase, purpose: str, when: str | None, statements: Sequence[str], effect: Effect
) -> Step:
    return Step(table, rule, phase, purpose, tuple(statements), "Sch-M", "reads and writes", effect, when=when)


def _guard(addition: Addition, kind: str, create: str) -> Step:
    table, name, mark = addition.table, addition.name, addition.mark
    statements = [create, *_labelling(table, kind, name, addition.comment)]
    if renaming := addition.displaces:
        body = "".join(f"        {statement};\n" for statement in _renaming(renaming))
        statements.insert(0, f"IF {_is_there(renaming.existing)}\n    BEGIN\n{body}    END")
    there = _has_mark(table, kind, name, mark.this_rollout if renaming else mark.any_rollout)
    when = f"NOT {_exists(table, kind, name) if addition.restores else there}"
    if addition.restores and addition.restores.formerly:
        when += f"\n    AND NOT ({_is_there(addition.restores.formerly)})"
    return _step(table, mark.rule, Phase.GUARD, f"guard new rows with {name}", when, statements, Effect.TIGHTENS)


def _validation(table: TableName, rule: str, name: str) -> Step:
    statement = f"ALTER TABLE {qualified(table)} WITH CHECK CHECK CONSTRAINT {quote(name)}"
    return replace(
        _step(table, rule, Phase.VALIDATE, "check the old rows", None, [statement], Effect.NEUTRAL), scans=True
    )


def _untrusted(table: TableName, name: str, condition: Condition, where: Expression | None) -> str:
    match condition:
        case NotNull() | Predicate():
            # ALTER COLUMN ... NOT NULL must restate the column's type, and cannot skip the old rows.
            definition = f"CHECK ({assertion(condition, where)})"
        case ForeignKey(columns, parent, parent_columns, on_delete, on_update):
            # Nothing is deferred here, so RESTRICT is the same as the default.
            actions = {"DELETE": on_delete, "UPDATE": on_update}
            definition = f"FOREIGN KEY ({quote_all(columns)}) "
            definition += f"REFERENCES {qualified(parent)} ({quote_all(parent_columns)})"
            definition += "".join(f" ON {e} {a.upper()}" for e, a in actions.items() if a and a != "restrict")
        case _:
            raise AssertionError(f"{condition} is not routed to SQL Server's schema")
    return f"ALTER TABLE {qualified(table)} WITH NOCHECK ADD CONSTRAINT {quote(name)}\n        {definition}"


def _filter_terms(key: Unique, where: Expression | None, mandatory: frozenset[str]) -> list[str]:
    """UNIQUE takes NULLs for equal. Where they are to be distinct, an index leaves them out."""
    nullable = [c for c in key.columns or () if c not in mandatory and not key.nulls_equal and not key.primary]
    return [*(f"{quote(column)} IS NOT NULL" for column in nullable), *([_filter(where)] if where else [])]


def _key(addition: Addition, key: Unique) -> tuple[str, str]:
    """The kind of object, and the statement that creates it."""
    table, name, columns = qualified(addition.table), quote(addition.name), ", ".join(map(key_sql, key.keys))
    tests = _filter_terms(key, addition.where, addition.mandatory)
    if tests or key.index or key.include:
        create = f"CREATE UNIQUE INDEX {name} ON {table} ({columns})"
        create += f" INCLUDE ({quote_all(key.include)})" if key.include else ""
        return "INDEX", create + (f"\n        WHERE {' AND '.join(tests)}" if tests else "")
    kind = "PRIMARY KEY NONCLUSTERED" if key.primary else "UNIQUE"
    return "CONSTRAINT", f"ALTER TABLE {table} ADD CONSTRAINT {name} {kind} ({columns})"


def _kind(existing: Existing) -> str:
    key = existing.condition
    if not isinstance(key, Unique):
        return "CONSTRAINT"
    filtered = existing.evidence != "seen" and _filter_terms(key, existing.constraint.where, existing.mandatory)
    return "INDEX" if key.index or key.include or filtered else "CONSTRAINT"


def _dropping(existing: Existing) -> str:
    table, name = qualified(existing.table), quote(existing.name)
    return (
        f"DROP INDEX {name} ON {table}" if _kind(existing) == "INDEX" else f"ALTER TABLE {table} DROP CONSTRAINT {name}"
    )


def _renaming(renaming: Renaming) -> list[str]:
    old, kind = renaming.existing, _kind(renaming.existing)
    owner, sort = (qualified(old.table), "INDEX") if kind == "INDEX" else (quote(old.table.schema), "OBJECT")
    statements = [f"EXEC sys.sp_rename {literal(f'{owner}.{quote(old.name)}')}, {literal(renaming.name)}, N'{sort}'"]
    for update in _labelling(old.table, kind, renaming.name, renaming.comment, "update"):
        statements.append(f"IF {_has_mark(old.table, kind, renaming.name, PREFIX)}\n        {update}")
    return statements


def _path(table: TableName, kind: str, name: str) -> str:
    return f"N'SCHEMA', {literal(table.schema)}, N'TABLE', {literal(table.name)}, N'{kind}', {literal(name)}"


def _labelling(table: TableName, kind: str, name: str, mark: str | None, verb: str = "add") -> list[str]:
    """A mark is an extended property."""
    value = literal(_stored(mark or ""))
    return [f"EXEC sys.sp_{verb}extendedproperty N'ruleroute', {value},\n        {_path(table, kind, name)}"] * bool(
        mark
    )


def _stored(mark: str) -> str:
    """A procedure's argument must be a plain constant, and the mark's JSON can spell `$` another way."""
    return mark.replace("$", "\\u0024")


def _has_mark(table: TableName, kind: str, name: str, *starts: str) -> str:
    tests = " OR ".join(f"CAST(value AS nvarchar(4000)) LIKE {literal(start + '%')}" for start in starts)
    marks = f"sys.fn_listextendedproperty(N'ruleroute', {_path(table, kind, name)})"
    return f"EXISTS (SELECT 1 FROM {marks}\n    WHERE {tests})"


def _exists(table: TableName, kind: str, name: str) -> str:
    view, owner = ("sys.indexes", "object_id") if kind == "INDEX" else ("sys.objects", "parent_object_id")
    row = f"{owner} = OBJECT_ID({literal(qualified(table))}) AND name = {literal(name)}"
    return f"EXISTS (SELECT 1 FROM {view} WHERE {row})"


def _is_there(existing: Existing) -> str:
    """By its name and its mark, which tells it from its replacement."""
    place, mark = (existing.table, _kind(existing), existing.name), existing.mark
    unmarked = f"{_exists(*place)}\n    AND NOT {_has_mark(*place, PREFIX)}"
    if mark is None or existing.evidence == "seen":
        return _has_mark(*place, mark.any_rollout) if mark else unmarked
    if existing.evidence == "added":
        ours = _has_mark(*place, mark.this_rollout, f"{PREFIX}{'_' * len(mark.definition)} {ANY_ROLLOUT} ")
    else:  # the rule may have been reworded since its mark was made
        ours = _has_mark(*place, f"{PREFIX}%" + re.sub(r"[\[%_]", r"[\g<0>]", _stored(mark.owner)))
    if existing.rivals:
        ours += f"\n    AND NOT {_has_mark(*place, *(PREFIX + rival for rival in existing.rivals))}"
    return ours + f"\n    OR {unmarked}" * (existing.evidence == "presumed")
