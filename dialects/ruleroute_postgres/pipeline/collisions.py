"""The rows that break a key or an exclusion, among themselves or with the target."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.model.conditions import Exclusion, Unique
from ruleroute.model.routes import RoutedRule
from ruleroute_postgres.conditions import comparable
from ruleroute_postgres.language.library import library_of
from ruleroute_postgres.pipeline.helper_columns import OWNER, ROW, STATE
from ruleroute_postgres.pipeline.origins import address
from ruleroute_postgres.pipeline.scope import Scope, Subject
from ruleroute_postgres.text import bracketed, literal, quote

# By type: a number that is equal for equal values, given a value and a seed. Text's follows its collation.
_HASHES = {
    **dict.fromkeys(("int2", "int4", "int8"), "hashint8extended({}, {})"),
    **dict.fromkeys(("text", "varchar"), "hashtextextended({}, {})"),
    **dict.fromkeys(("timestamp", "timestamptz", "date"), "hash_record_extended(ROW({}), {})"),
    **{"bpchar": "hashbpcharextended({}, {})", "uuid": "uuid_hash_extended({}, {})"},
    "numeric": "hash_numeric_extended({}, {})",
}
_SLOTS = 2**22 - 1
_NUMBER = r"^\s*[-+]?[0-9]{1,200}(\.[0-9]{1,200})?\s*$"
_BOUNDS = "ruleroute_bounds"


def keeps(rule: RoutedRule) -> bool:
    return isinstance(rule.condition, Unique) and bool(rule.condition.keep)


def where(tests: Sequence[str]) -> str:
    return "\nWHERE " + "\n  AND ".join(tests) if tests else ""


@dataclass(frozen=True)
class Collisions:
    """Each query gives row ids. An updated row meets the others' old values too, so no order of writes fails."""

    subject: Subject
    scope: Scope
    rule: RoutedRule
    # The relation with the rows to judge.
    rows: str

    @property
    def upserts(self) -> bool:
        return self.subject.check.staged and self.subject.check.table.spec.upsert

    def _values(self, rule: RoutedRule) -> list[str]:
        assert isinstance(rule.condition, Unique | Exclusion)
        columns = self.subject.check.target.columns if self.subject.check.target else {}
        values = []
        for key in rule.condition.keys:
            value = f"({self.scope.seen_by(self.subject, key).sql})"
            values.append(comparable(value, columns[key.column]) if key.column and key.column in columns else value)
        return values

    @property
    def _scoped(self) -> list[str]:
        return [f"({self.scope.seen_by(self.subject, self.rule.where).sql}) IS TRUE"] if self.rule.where else []

    @property
    def _keys(self) -> str:
        return ", ".join(f"{value} AS k{position}" for position, value in enumerate(self._values(self.rule), 1))

    def _batch(self, tests: Sequence[str], extras: Sequence[str] = ()) -> str:
        subject, check, rows = self.subject, self.subject.check, self.rows
        if check.staged and not self.upserts and rows == subject["rows"] and check.target:
            rows = (
                rows
                if set(self.rule.reads.columns) <= set(check.loaded) or not check.has_unloaded
                else subject["standing"]
            )
        tests = [
            *subject.sound(self.rule.reads.columns),
            *[f"{STATE} NOT IN ('stale', 'seen')"] * self.upserts,
            *self._scoped,
            *tests,
        ]
        columns = [f"{ROW} AS id", self._keys, *[f"{OWNER} AS owner"] * self.upserts, *extras]
        return f"SELECT {', '.join(columns)}\nFROM {rows} AS {subject.alias}{where(tests)}"

    def _target(self, tests: Sequence[str], extras: Sequence[str] = ()) -> str:
        """In an insert, without the rows that have their copy in the batch."""
        subject, target = self.subject, self.subject.check.target
        owner = [f"{address(target, subject.alias)}"] if self.upserts and target else []
        rows = subject.target if self.upserts else subject["others"]
        columns = ", ".join(["NULL AS id", self._keys, *owner, *extras])
        return f"SELECT {columns}\nFROM {rows} AS {subject.alias}{where([*self._scoped, *tests])}"

    def conflicting(self, exclusion: Exclusion) -> str:
        identity = self._identity()
        batch = everything = self._batch([], [f"{identity} AS who"] if identity else [])
        if self.subject.check.staged:
            everything += "\nUNION ALL\n" + self._target([], ["'target'"] if identity else [])
        clash = " AND ".join(f"a.k{n} {operator} b.k{n}" for n, operator in enumerate(exclusion.operators, 1))
        other = "a.who <> b.who" if identity else "a.id IS DISTINCT FROM b.id"
        other += " AND (a.owner = b.owner) IS NOT TRUE" * self.upserts
        return f"SELECT a.id\nFROM {bracketed(batch)} AS a\nJOIN {bracketed(everything)} AS b ON {clash} AND {other}"

    def duplicated(self, key: Unique, rejected: str | None) -> str:
        """`rejected` gives the ids that `keep` passes over."""
        names = ", ".join(f"k{position}" for position in range(1, len(key.keys) + 1))
        limit, group = key.max_occurrence, f"OVER (PARTITION BY {names})"
        if rejected is not None:
            extras, for_target, order = self._ranking(key, rejected)
            rank = f"row_number() OVER (PARTITION BY {names} ORDER BY id IS NOT NULL, {order}, id)"
            breaks = f"{rank} > {limit} OR spoilt AND count(*) {group} > {limit}"
        elif limit == 1 and (identity := self._identity()):
            extras, for_target = [f"{identity} AS who"], ["'target'"]
            breaks = f"min(who) {group} <> max(who) {group}"
        else:
            extras, for_target, breaks = [], [], f"count(*) {group} > {limit}"
        members = self._members(key, names, extras, for_target)
        judged = f"SELECT id, {breaks} AS breaks\nFROM {bracketed(members)} AS members"
        return f"SELECT id FROM {bracketed(judged)} AS judged WHERE breaks"

    def _members(self, key: Unique, names: str, extras: list[str], for_target: list[str]) -> str:
        parts = ", ".join(self._values(self.rule))
        complete = [] if key.nulls_equal else [f"num_nulls({parts}) = 0"]
        if not self.subject.check.staged:
            return self._suspects(key, complete, [], extras)
        # Through the target's index where it has one, so that a small batch does not sort a large table.
        shared = f"({parts}) IN (SELECT {names} FROM {bracketed(self._batch(complete))} AS batch)"
        lookups = [[shared], [f"num_nulls({parts}) > 0"]] if key.nulls_equal else [[shared]]
        # A first load need not read its batch to learn that an empty table shares no key with it.
        lookups = [[f"EXISTS (SELECT FROM {self.subject.target} AS t)", *tests] for tests in lookups]
        members = self._suspects(key, complete, lookups, extras)
        members = "\nUNION ALL\n".join([members, *(self._target(tests, for_target) for tests in lookups)])
        if not self.upserts:
            return members
        # A row that keeps its value stands for its old self.
        twins = f"OVER (PARTITION BY {names}, owner)"
        paired = f"SELECT *, bool_or(id IS NULL) {twins} AS holds, bool_or(id IS NOT NULL) {twins} AS restated"
        paired += f"\nFROM {bracketed(members)} AS members"
        return f"SELECT * FROM {bracketed(paired)} AS paired WHERE id IS NOT NULL OR NOT restated"

    def _suspects(self, key: Unique, complete: list[str], lookups: list[list[str]], extras: list[str]) -> str:
        """The batch without most of the rows whose key no other has. Sorting one number for each row finds the others.

        In an upsert most rows share their key with their old selves, so there is little to spare. An expression in
        `keep` is tried on every row, since one on which it raises is a finding.
        """
        target, library = self.subject.check.target, library_of(self.subject.schema)
        types = [library.base(target.columns[name].type) for name in key.columns or ()] if target else []
        is_computed = any(order.column is None for order, _ in key.keep)
        if self.upserts or is_computed or not types or not _HASHES.keys() >= {*types}:
            return self._batch(complete, extras)

        def hashed(values: Sequence[str]) -> str:
            pairs = enumerate(zip(types, values, strict=True))
            return " # ".join(f"coalesce({_HASHES[kind].format(value, seed)}, {seed})" for seed, (kind, value) in pairs)

        own = hashed([f"k{position}" for position in range(1, len(types) + 1)])
        ordered = f"SELECT {own} AS hash FROM {bracketed(self._batch(complete))} AS keys ORDER BY 1 OFFSET 0"
        repeated = f"SELECT hash FROM {bracketed(ordered)} AS ordered GROUP BY hash HAVING count(*) > 1"
        taken = (f"SELECT {own} FROM {bracketed(self._target(tests))} AS keys" for tests in lookups)
        suspects = "\nUNION ALL\n".join([repeated, *taken])
        # As one sorted array, which parallel workers can be handed, and search by halving. Fewer bits bound its size.
        # A slot s has the bounds 2s and 2s + 1, so of all even numbers only 2s falls into an odd bucket.
        slots = f"SELECT DISTINCT (hash & {_SLOTS})::int AS slot FROM {bracketed(suspects)} AS suspects (hash)"
        bounds = "SELECT array_agg(2 * slot + side ORDER BY slot, side)"
        bounds += f"\nFROM {bracketed(slots)} AS slots, (VALUES (0), (1)) AS sides (side)"
        slot = f"(({hashed(self._values(self.rule))}) & {_SLOTS})::int"
        # Where nothing is suspected, the first test spares the whole scan.
        tests = [f"(TABLE {_BOUNDS}) IS NOT NULL", f"width_bucket(2 * {slot}, (TABLE {_BOUNDS})) % 2 = 1"]
        return f"WITH {_BOUNDS} AS MATERIALIZED {bracketed(bounds)}\n{self._batch([*complete, *tests], extras)}"

    def _ranking(self, key: Unique, rejected: str) -> tuple[list[str], list[str], str]:
        """A row that has the key in the target already cannot give it up to another."""
        subject = self.subject
        extras = [f"{ROW} IN ({rejected}) AS spoilt"]
        order = ["holds DESC"] * subject.check.staged + ["spoilt"]
        if subject.check.staged and not self.upserts:
            extras.append(f"{ROW} IN (SELECT {ROW} FROM {subject['copies']}) AS holds")
        for position, (expression, way) in enumerate(key.keep, 1):
            value = f"({self.scope.seen_by(subject, expression).sql})"
            if expression.column in subject.ordered_texts:  # 10 comes after 9
                is_number = f'{value}::text COLLATE "C" ~ {literal(_NUMBER)}'
                extras.append(f"CASE WHEN {is_number} THEN {value}::numeric END AS n{position}")
                order.append(f"n{position} {way}".rstrip())
            extras.append(f"{value} AS o{position}")
            order.append(f"o{position} {way}".rstrip())
        return extras, ["NULL"] * len(extras), ", ".join(order)

    def _identity(self) -> str | None:
        """Of the rows that share a key with `keep`, at most one passes, so they are no rivals for another key."""
        for rule in self.subject.check.rules:
            key, sure = rule.condition, rule.rule.is_strict and not rule.where
            if isinstance(key, Unique) and key.keep and key.columns and key.max_occurrence == 1 and sure:
                parts = ", ".join(map(quote, key.columns))
                return (
                    f"""CASE WHEN num_nulls({parts}) = 0 THEN ROW({parts})::text ELSE '#' || {ROW} END COLLATE "C\""""
                )
        return None
