"""Settles how a row finds its own copy in the target."""

from collections.abc import Collection
from dataclasses import replace

from ruleroute.diagnostics import Diagnostics
from ruleroute.engine.language import Lexicon
from ruleroute.model.checks import MatchKey, TableCheck, nullable_among
from ruleroute.model.conditions import Unique, meaning
from ruleroute.model.expression import Expression, Node, Op
from ruleroute.model.names import digest
from ruleroute.model.routes import Reads, Route, RoutedRule, RoutedTable, RuleClass
from ruleroute.model.rules import Origin, Rule, Severity
from ruleroute.model.schema import Table


def default_match(table: RoutedTable, target: Table | None, loaded: Collection[str]) -> tuple[str, ...]:
    """Without a primary key in the source, another key that it supplies; for choice one without NULLs."""
    keys = [(c.condition, c.where) for c in target.constraints] if target else []
    keys += [(r.condition, r.where) for r in table.rules if r.rule.severity is Severity.ERROR]
    plain = [key.columns for key, where in keys if isinstance(key, Unique) and not where and key.max_occurrence == 1]
    supplied = [columns for columns in plain if columns and (target is None or set(columns) <= set(loaded))]
    return min(supplied, key=lambda columns: bool(nullable_among(table, target, columns)), default=())


def identified(check: TableCheck, found: Diagnostics) -> TableCheck:
    """Matching follows the key on the `match` columns as it is defined: its expressions, its filter and its NULLs."""
    key = _defining_key(check, found) if check.staged else None
    nullable = nullable_among(check.table, check.target, check.match)
    is_made_up = bool({*check.omissible, *check.volatile} & {*check.match})
    if key is None:
        return replace(check, can_double=check.staged and bool(nullable or is_made_up or not check.match))
    is_partial = key.where is not None or key.key.columns is None
    return replace(check, match_key=key, can_double=is_partial or is_made_up)


def _defining_key(check: TableCheck, found: Diagnostics) -> MatchKey | None:
    keys = [key for key in _keys(check) if _columns_of(key.key) == set(check.match)]
    if whole := [key for key in keys if key.key.columns and not key.where]:
        nullable = nullable_among(check.table, check.target, check.match)
        return next((key for key in whole if key.key.nulls_equal and nullable), None)
    if not keys or _is_unique(check):
        return None
    spec = check.table.spec
    columns = check.target.columns if check.target else {}
    place = spec.places.get("match", spec.place)
    if len({meaning(key.key, key.where) for key in keys}) > 1:
        remedy = "Add the columns that tell those keys apart to `match`."
        found.error(f"{check.name} has several keys on ({', '.join(check.match)})", place, remedy)
    generated = [name for name in keys[0].reads if name in columns and columns[name].generated]
    if spec.upsert:
        for name in generated:
            said = f"the key on ({', '.join(check.match)}) reads {name}, which {check.name} generates"
            found.error(said, place, "Match on other columns, or on all that the key reads.")
    return keys[0]


def _keys(check: TableCheck) -> list[MatchKey]:
    """What one partition adds is no key of the table."""
    is_partitioned = check.target is not None and check.target.kind == "partitioned"
    own = {constraint.name for constraint in check.target.constraints} if check.target else set()
    return [
        MatchKey(routed.condition, routed.where, routed.reads.columns)
        for routed in check.rules
        if isinstance(routed.condition, Unique)
        and routed.condition.max_occurrence == 1
        and routed.rule.is_strict
        and not routed.reads.subquery
        and not (is_partitioned and routed.rule.origin is Origin.CONSTRAINT and routed.rule.name not in own)
    ]


def _columns_of(key: Unique) -> set[str]:
    return {node.text for part in key.keys for node in part.tree.walk() if node.op in (Op.OWN, Op.NAME)}


def _is_unique(check: TableCheck) -> bool:
    """Whether some of the `match` columns are a key of all rows."""
    return any(not k.where and k.key.columns and {*k.key.columns} <= {*check.match} for k in _keys(check))


def match_rules(check: TableCheck, lexicon: Lexicon) -> list[RoutedRule]:
    """The columns by which rows are matched must be unique, even if nothing else says so."""
    spec = check.table.spec
    if check.match_key or _is_unique(check) or not (check.match and (spec.upsert or spec.match)):
        return []
    key = Unique(tuple(Expression(lexicon.quote(name), Node(Op.OWN, (name,))) for name in check.match))
    rule = Rule("match", key, spec.place, digest(meaning(key, None)), origin=Origin.TARGET)
    return [RoutedRule(rule, key, None, Reads(check.match), RuleClass.CROSS_ROW, Route.PIPELINE, "")]
