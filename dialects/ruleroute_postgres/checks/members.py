"""The members of a key, as `ruleroute.sql.duplicates` defines them, but found through hashes and the target's index.

The standard query would copy every key of the batch, and sort them all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruleroute.model.check_plan import DuplicateCheck, ExclusionCheck, KeyCheck
from ruleroute.sql.duplicates import KeyTerms, Members, is_not_given_up
from ruleroute.sql.graph.relations import union
from ruleroute.sql.helper_columns import ROW
from ruleroute.sql.syntax import one_if, where
from ruleroute.sql.table import is_written_or_there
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

    def conflicting(self, check: ExclusionCheck) -> str:
        """A query for the ids of the rows that break an exclusion."""
        extras = self._who()
        batch = self._batch([], extras)
        everything = union([batch, self._target([], extras)]) if self.table.check.staged else batch
        pairs = zip(self.terms.keys, check.exclusion.operators, strict=True)
        tests = [f"a.{name} {operator} b.{name}" for name, operator in pairs]
        tests.append("a.who <> b.who" if extras else "a.id IS DISTINCT FROM b.id")
        if self.table.plan.merges:
            tests.append("(a.owner = b.owner) IS NOT TRUE")
        return f"SELECT a.id\nFROM {bracketed(batch)} AS a\nJOIN {bracketed(everything)} AS b ON {' AND '.join(tests)}"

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

    def _members(self, check: DuplicateCheck, extras: Mapping[str, str]) -> str:
        names = ", ".join(self.terms.keys)
        parts = ", ".join(self.terms.keys.values())
        complete = [] if check.key.nulls_equal else [f"num_nulls({parts}) = 0"]
        if not self.table.check.staged:
            return self._suspects(check, complete, [], extras)
        # A first load need not read its batch to learn that an empty table shares no key with it.
        has_rows = f"EXISTS (SELECT FROM {self.table.target} AS t)"
        # Through the target's index where it has one, so that a small batch does not sort a large table.
        lookups = [[has_rows, f"({parts}) IN (SELECT {names} FROM {bracketed(self._batch(complete, {}))} AS batch)"]]
        if check.key.nulls_equal:
            lookups.append([has_rows, f"num_nulls({parts}) > 0"])
        batch = self._suspects(check, complete, lookups, extras)
        members = union([batch, *(self._target(tests, extras) for tests in lookups)])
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
        return [_HASHES[kind] for kind in types] if _HASHES.keys() >= set(types) else None

    def _suspects(
        self, check: DuplicateCheck, complete: list[str], lookups: list[list[str]], extras: Mapping[str, str]
    ) -> str:
        """The batch without most of the rows whose key no other has. Sorting a hash of each finds the others."""
        hashes = self._hashes(check)
        if hashes is None:
            return self._batch(complete, extras)
        own = _hashed(hashes, list(self.terms.keys))
        ordered = f"SELECT {own} AS hash FROM {bracketed(self._batch(complete, {}))} AS keys ORDER BY 1 OFFSET 0"
        repeated = f"SELECT hash FROM {bracketed(ordered)} AS ordered GROUP BY hash HAVING count(*) > 1"
        taken = [f"SELECT {own} FROM {bracketed(self._target(tests, {}))} AS keys" for tests in lookups]
        suspects = bracketed(union([repeated, *taken]))
        # As one sorted array, which parallel workers can be handed, and search by halving. Fewer bits bound its size.
        # A slot s has the bounds 2s and 2s + 1, so of all even numbers only 2s falls into an odd bucket.
        slots = f"SELECT DISTINCT (hash & {_SLOTS})::int AS slot FROM {suspects} AS suspects (hash)"
        bounds = "SELECT array_agg(2 * slot + side ORDER BY slot, side)"
        bounds += f"\nFROM {bracketed(slots)} AS slots, (VALUES (0), (1)) AS sides (side)"
        slot = f"(({_hashed(hashes, list(self.terms.keys.values()))}) & {_SLOTS})::int"
        # Where nothing is suspected, the first test spares the whole scan.
        tests = [f"(TABLE {_BOUNDS}) IS NOT NULL", f"width_bucket(2 * {slot}, (TABLE {_BOUNDS})) % 2 = 1"]
        return f"WITH {_BOUNDS} AS MATERIALIZED {bracketed(bounds)}\n{self._batch([*complete, *tests], extras)}"


def _hashed(hashes: Sequence[str], values: Sequence[str]) -> str:
    pairs = enumerate(zip(hashes, values, strict=True))
    return " # ".join(f"coalesce({function.format(value, seed)}, {seed})" for seed, (function, value) in pairs)
