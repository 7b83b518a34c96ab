"""The members of a key, as `ruleroute.sql.duplicates` defines them, but found through hashes and the target's index.

The standard query would copy every key of the batch, and sort them all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruleroute.model.check_plan import DuplicateCheck, KeyCheck
from ruleroute.sql.duplicates import KeyTerms, Members, is_not_given_up
from ruleroute.sql.graph.relations import union
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import one_if, only_if, where
from ruleroute.sql.table import is_written_or_there
from ruleroute_postgres.checks.exactness import INTEGERS
from ruleroute_postgres.checks.origins import address
from ruleroute_postgres.checks.table import OWNER, PostgresTable
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.sql.text import bracketed, quote_all

# By type: a number that is equal for equal values, given a value and a seed. Text's follows its collation.
_HASHES = {
    **dict.fromkeys(("int2", "int4", "int8"), "hashint8extended({}, {})"),
    **dict.fromkeys(("text", "varchar"), "hashtextextended({}, {})"),
    **dict.fromkeys(("timestamp", "timestamptz", "date"), "hash_record_extended(ROW({}), {})"),
    "bpchar": "hashbpcharextended({}, {})",
    "uuid": "uuid_hash_extended({}, {})",
    "numeric": "hash_numeric_extended({}, {})",
}
_SLOTS = 2**22 - 1
_BOUNDS = "ruleroute_bounds"


@dataclass(frozen=True)
class KeyRows:
    table: PostgresTable
    check: KeyCheck
    terms: KeyTerms
    # The FROM item with the batch's rows.
    rows: str

    def members(self, check: DuplicateCheck, is_spoilt: str) -> Members:
        table = self.table
        extras = {}
        if check.order:
            extras["spoilt"] = is_spoilt
            if not table.check.staged:
                extras["holds"] = "0"
            elif not self.table.plan.merges:
                extras["holds"] = one_if(f"{ROW} IN (SELECT {ROW} FROM {table['copies']})")
            extras |= {name: key.value for name, key in self.terms.order.items()}
        elif check.key.max_occurrence == 1:
            extras = self._who()
        return Members({"ruleroute_members": self._members(check, extras)}, has_who="who" in extras)

    def of_batch(self) -> str:
        """A query for all its members."""
        return self._batch([], self._who())

    def of_target(self) -> str:
        return self._target([], self._who())

    def _who(self) -> dict[str, str]:
        if not self.check.one_per:
            return {}
        parts = quote_all(self.check.one_per)
        return {
            "who": f"""CASE WHEN num_nulls({parts}) = 0 THEN ROW({parts})::text ELSE '#' || {ROW} END COLLATE "C\""""
        }

    def _select(self, row_id: str, owner: str | None, extras: Mapping[str, str]) -> str:
        values = {"id": row_id, **self.terms.keys}
        if self.table.plan.merges and owner:
            values["owner"] = owner
        return "SELECT " + ", ".join(f"{sql} AS {name}" for name, sql in {**values, **extras}.items())

    def _batch(self, tests: Sequence[str], extras: Mapping[str, str]) -> str:
        filters = self.table.has_values(self.check.needs)
        if self.table.plan.merges:
            filters.append(is_written_or_there())
        return f"{self._select(ROW, OWNER, extras)}\nFROM {self.rows}{where([*filters, *self.terms.scoped, *tests])}"

    def _target(self, tests: Sequence[str], extras: Mapping[str, str]) -> str:
        """In an insert, without the rows that have their copy in the batch."""
        table = self.table
        target = table.check.target
        blanks = {name: "'target'" if name == "who" else "NULL" for name in extras}
        select = self._select("NULL", address(target, table.alias) if target else None, blanks)
        rows = table.target if self.table.plan.merges else table["others"]
        filters = [*self.terms.scoped, *tests, *is_not_given_up(table, self.check)]
        return f"{select}\nFROM {rows} AS {table.alias}{where(filters)}"

    def _complete(self, check: DuplicateCheck) -> list[str]:
        parts = self.terms.keys.values()
        if check.key.nulls_equal:
            return []
        if self._hashes(check):  # none of those types is composite
            return [f"{part} IS NOT NULL" for part in parts]
        return [f"num_nulls({', '.join(parts)}) = 0"]

    def _lookups(self, check: DuplicateCheck) -> list[list[str]]:
        """Each has the tests for rows of the target that may share a key with one of the batch."""
        if not self.table.check.staged:
            return []
        names = ", ".join(self.terms.keys)
        parts = ", ".join(self.terms.keys.values())
        batch = bracketed(self._batch(self._complete(check), {}))
        # A first load need not read its batch to learn that an empty table shares no key with it.
        has_rows = f"EXISTS (SELECT FROM {self.table.target} AS t)"
        # Through the target's index where it has one, so that a small batch does not sort a large table.
        lookups = [[has_rows, f"({parts}) IN (SELECT {names} FROM {batch} AS batch)"]]
        if check.key.nulls_equal:
            lookups.append([has_rows, f"num_nulls({parts}) > 0"])
        return lookups

    def _members(self, check: DuplicateCheck, extras: Mapping[str, str]) -> str:
        names = ", ".join(self.terms.keys)
        members = union(
            [self.suspects(check, extras), *(self._target(tests, extras) for tests in self._lookups(check))]
        )
        if not self.table.plan.merges:
            return members
        # A row and its old self have one owner.
        of_row = f"OVER (PARTITION BY {names}, owner)"
        paired = f"SELECT *, (bool_or(id IS NULL) {of_row})::int AS holds, bool_or(id IS NOT NULL) {of_row} AS restated"
        paired += f"\nFROM {bracketed(members)} AS members"
        return f"SELECT * FROM {bracketed(paired)} AS paired WHERE id IS NOT NULL OR NOT restated"

    def _hashes(self, check: DuplicateCheck) -> list[str] | None:
        """For each part of the key. None where the batch is better taken whole.

        In an upsert most rows share their key with their old selves, so there is little to spare. An expression in
        `keep` is tried on every row, since one on which it raises is a finding.
        """
        target = self.table.check.target
        columns = check.key.columns
        if self.table.plan.merges or not (target and columns) or any(term.value.column is None for term in check.order):
            return None
        types = [library_of(self.table.schema).base(target.columns[name].type) for name in columns]
        if len(types) == 1 and types[0] in INTEGERS:  # it sorts quicker than its hash, since it mostly comes in order
            return ["({0}::bigint # ({0}::bigint >> 32))"]
        return [_HASHES[kind] for kind in types] if _HASHES.keys() >= set(types) else None

    def hash_of_row(self, check: DuplicateCheck) -> str | None:
        """NULL in one that the key does not cover. None where that is not all that makes it a suspect."""
        hashes = self._hashes(check)
        if hashes is None or self.table.check.staged:
            return None
        own = _hashed(check, hashes, list(self.terms.keys.values()))
        return only_if(" AND ".join(self.terms.scoped), own) if self.terms.scoped else own

    def suspects(self, check: DuplicateCheck, extras: Mapping[str, str]) -> str:
        """The batch without most of the rows whose key no other has. Sorting a hash of each finds the others."""
        complete = self._complete(check)
        hashes = self._hashes(check)
        if hashes is None or check.number in self.table.screen.suspects:
            return self._batch(complete, extras)
        own = _hashed(check, hashes, list(self.terms.keys))
        ordered = f"SELECT {own} AS hash FROM {bracketed(self._batch(complete, {}))} AS keys ORDER BY 1 OFFSET 0"
        repeated = f"SELECT hash FROM {bracketed(ordered)} AS ordered GROUP BY hash HAVING count(*) > 1"
        taken = [f"SELECT {own} FROM {bracketed(self._target(tests, {}))} AS keys" for tests in self._lookups(check)]
        suspects = bracketed(union([repeated, *taken]))
        # As one sorted array, which parallel workers can be handed, and search by halving. Fewer bits bound its size.
        # A slot s has the bounds 2s and 2s + 1, so of all even numbers only 2s falls into an odd bucket.
        slots = f"SELECT DISTINCT (hash & {_SLOTS})::int AS slot FROM {suspects} AS suspects (hash)"
        bounds = "SELECT array_agg(2 * slot + side ORDER BY slot, side)"
        bounds += f"\nFROM {bracketed(slots)} AS slots, (VALUES (0), (1)) AS sides (side)"
        slot = f"(({_hashed(check, hashes, list(self.terms.keys.values()))}) & {_SLOTS})::int"
        # Where nothing is suspected, the first test spares the whole scan.
        tests = [f"(TABLE {_BOUNDS}) IS NOT NULL", f"width_bucket(2 * {slot}, (TABLE {_BOUNDS})) % 2 = 1"]
        return f"WITH {_BOUNDS} AS MATERIALIZED {bracketed(bounds)}\n{self._batch([*complete, *tests], extras)}"


def _hashed(check: DuplicateCheck, hashes: Sequence[str], values: Sequence[str]) -> str:
    parts = [function.format(value, seed) for seed, (function, value) in enumerate(zip(hashes, values, strict=True))]
    return " # ".join(f"coalesce({part}, 0)" if check.key.nulls_equal else part for part in parts)
