"""Writes the query for the rows that break a key.

The members are the batch's rows, and those of the target that share a key with one of them. Their columns are:

    id       the row's; NULL for one of the target
    k1 ...   the parts of the key
    who      equal for rows of which at most one passes anyway
    holds    1 if the row has this key in the target already
    spoilt   1 if it is rejected anyway
    o1 ...   what `keep` orders by
"""

from dataclasses import dataclass
from typing import NamedTuple

from ruleroute.model.check_plan import DuplicateCheck, KeyCheck
from ruleroute.model.row_steps import State
from ruleroute.sql.helper_columns import ROW, STATE
from ruleroute.sql.syntax import SortKey, one_if, where
from ruleroute.sql.table import RunTable, is_written_or_there

_GIVER = "ruleroute_giver"


@dataclass(frozen=True)
class KeyTerms:
    """A key's values and tests, as SQL on a row of the batch or of the target."""

    # By their names among the members.
    keys: dict[str, str]
    order: dict[str, SortKey]
    # Whether the rule applies to the row.
    scoped: list[str]


class Members(NamedTuple):
    # The named queries that it takes, in order. The last is the members'.
    parts: dict[str, str]
    has_who: bool


class Judged(NamedTuple):
    """A query for `id`s, in two pieces, since a WITH may have to stand before an INSERT."""

    definitions: str
    # What follows FROM.
    rows: str


def members(
    table: RunTable,
    check: DuplicateCheck,
    terms: KeyTerms,
    rows: str,
    *,
    state: str,
    is_spoilt: str,
    alone: bool = False,
) -> Members:
    """`rows` is the batch's FROM item. `state` and `is_spoilt` are values of its rows. `alone`: with no target."""
    staged = table.check.staged and not alone
    keys = terms.keys
    scoped = list(terms.scoped)
    if not check.key.nulls_equal:
        scoped += [f"{part} IS NOT NULL" for part in keys.values()]
    match = {}
    keyed = "0"
    if staged and table.check.target:
        match = {f"m{number}": part for number, part in enumerate(table.match_parts(table.alias), 1)}
        keyed = one_if(table.same_row(table.alias, table.alias))
    shared = {**keys, **match, "keyed": keyed}
    own = {"id": ROW, "state": state, "spoilt": is_spoilt, "who": table.who(check), **shared}
    own |= {name: key.value for name, key in terms.order.items()}
    filters = [*table.has_values(check.needs), is_written_or_there(state), *scoped]
    parts = {"ruleroute_batch": _select(own, rows, filters)}

    same = table.syntax.same_key_part if check.key.nulls_equal else "({} = {})".format
    same_key = " AND ".join(same(f"o.{name}", f"b.{name}") for name in keys)
    matched = table.equal_parts([f"o.{name}" for name in match], [f"b.{name}" for name in match])
    itself = " AND ".join([same_key, f"b.state <> '{State.NEW}'", "o.keyed = b.keyed", *matched])
    holds = "0"
    if staged and check.order:
        holds = one_if(f"EXISTS (SELECT 1 FROM ruleroute_old AS o WHERE {itself})")
    columns = ["id", "who", "spoilt", f"{holds} AS holds", *keys, *terms.order]
    query = f"SELECT {', '.join(columns)} FROM ruleroute_batch AS b"
    if staged:
        parts["ruleroute_old"] = _select(
            shared, f"{table.target} AS {table.alias}", [*scoped, *is_not_given_up(table, check)]
        )
        is_shared = f"EXISTS (SELECT 1 FROM ruleroute_batch AS b WHERE {same_key})"
        is_restated = f"EXISTS (SELECT 1 FROM ruleroute_batch AS b WHERE {itself})"
        old = ["NULL", table.nobody, "0", "1", *keys, *("NULL" for _ in terms.order)]
        query += f"\nUNION ALL\nSELECT {', '.join(old)} FROM ruleroute_old AS o"
        query += where([is_shared, f"NOT {is_restated}"])
    return Members({**parts, "ruleroute_members": query}, has_who=True)


def duplicated(table: RunTable, check: DuplicateCheck, terms: KeyTerms, among: Members) -> Judged:
    syntax = table.syntax
    definitions = ", ".join(f"{name} AS {syntax.bracketed(query)}" for name, query in among.parts.items())
    broken = syntax.as_flag(_breaks(table, check, terms, has_who=among.has_who))
    judged = syntax.bracketed(f"SELECT id, {broken} AS broken FROM ruleroute_members")
    return Judged(f"WITH {definitions}", f"{judged} AS judged WHERE {syntax.is_flagged('broken')} AND id IS NOT NULL")


def _breaks(table: RunTable, check: DuplicateCheck, terms: KeyTerms, *, has_who: bool) -> str:
    limit = check.key.max_occurrence
    by_key = f"PARTITION BY {', '.join(terms.keys)}"
    is_crowded = f"{table.syntax.count}(*) OVER ({by_key}) > {limit}"
    if check.order:
        order = table.syntax.ordering(SortKey(name, key.direction) for name, key in terms.order.items())
        target_first = "CASE WHEN id IS NULL THEN 0 ELSE 1 END"
        rank = f"ROW_NUMBER() OVER ({by_key} ORDER BY {target_first}, holds DESC, spoilt, {order}, id)"
        return f"{rank} > {limit} OR spoilt = 1 AND {is_crowded}"
    if limit == 1 and has_who:
        return f"MIN(who) OVER ({by_key}) <> MAX(who) OVER ({by_key})"
    return is_crowded


def is_not_given_up(table: RunTable, check: KeyCheck) -> list[str]:
    """The tests for a row of the target whose old values still count against the batch."""
    if not check.handed_over_in:
        return []
    new, old = ([table.match_column(name, row) for name in check.handed_over_in] for row in (_GIVER, table.alias))
    updates = f"SELECT {_GIVER}.*, {table.syntax.count}(*) OVER (PARTITION BY {', '.join(new)}) AS ruleroute_updates"
    updates += f" FROM {table['rows']} AS {_GIVER} WHERE {STATE} = '{State.CHANGED}'"
    tests = ["ruleroute_updates = 1", table.same_row(table.alias, _GIVER), *map(" = ".join, zip(new, old, strict=True))]
    return [f"NOT EXISTS (SELECT 1 FROM ({updates}) AS {_GIVER} WHERE {' AND '.join(tests)})"]


def _select(values: dict[str, str], rows: str, tests: list[str]) -> str:
    columns = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
    return f"SELECT {columns}\nFROM {rows}{where(tests)}"
