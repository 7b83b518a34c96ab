"""What one table's rows keep to, or nearly, and how far that can be chance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from ruleroute.audits import words
from ruleroute.audits.caveats import Caveat
from ruleroute.audits.keys import CandidateKey, is_keyless, keyless, suggested_keys
from ruleroute.audits.observations import HIGH, LOW, MEDIUM, Observation, proposal
from ruleroute.audits.profiles import NEARLY, Columns, Profile
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.scanner import RowScanner
from ruleroute.model.codes import Code
from ruleroute.model.conditions import Condition, NotNull, Predicate
from ruleroute.model.feeds import ValueKind
from ruleroute.model.measures import Breaking, Distinct, Filled

# Rows. Below the first nothing is proposed. With no exception in n rows, fewer than 3 in n are to be expected.
FEW = 10
ENOUGH = 100
MANY = 1000

_MOST_VALUES = 10
_MOST_STRAYS = 20
_ROWS_PER_VALUE = 5


def _by_rows(rows: int, *, is_apt: bool = True) -> str:
    """`is_apt` says that the column's name suggests the same."""
    if rows >= MANY:
        return HIGH if is_apt else MEDIUM
    if rows >= ENOUGH and is_apt:
        return MEDIUM
    return LOW


@dataclass(frozen=True)
class Patterns:
    scanner: RowScanner
    parents: Parents
    profile: Profile

    @cached_property
    def key(self) -> CandidateKey:
        audited = self.scanner.audited
        table = self.profile.table
        profile = self.profile
        if not table.columns:
            return CandidateKey(is_proven=True)
        if not is_keyless(audited, table):
            return CandidateKey(audited.keys(table)[0].columns or (), is_proven=True)
        suggested = suggested_keys(audited, self.parents, table)
        candidates = list(suggested)
        has_enough_rows = profile.rows >= 3 * FEW
        if has_enough_rows:
            candidates += sorted(profile.keys, key=lambda key: (key[0] != next(iter(table.columns)), len(key)))
        tolerated = NEARLY * profile.rows
        if profile.rows >= ENOUGH:
            tolerated = max(tolerated, 1)
        for key in candidates:
            is_declared = audited.is_identified_by(table, key)
            if is_declared:
                return CandidateKey(key, suggested[key].reason if key in suggested else "", is_proven=True)
            if profile.rows < FEW and not suggested[key].is_plain:
                continue
            if not profile.rows:
                return CandidateKey(key, suggested[key].reason)
            faults = profile.rows - profile.whole[Distinct(key)] if key in profile.keys else None
            if audited.has_key(table, key, holding=True) and len(key) == 1:
                faults = profile.rows - profile.filled(*key)
            if faults == 0 and (key in suggested or all(self._could_identify(column) for column in key)):
                return CandidateKey(key, f"is unique and never NULL in all {profile.rows:,} rows", key in suggested)
            if faults and key in suggested and faults <= tolerated:
                return CandidateKey(key, f"would be its key but for {faults:,} of {profile.rows:,} rows")
        if has_enough_rows:
            return CandidateKey(reason="no column or pair of columns is seen to identify its rows")
        return CandidateKey()

    def _could_identify(self, column: str) -> bool:
        kind = self.scanner.audited.kind(self.profile.table, column)
        return kind is not ValueKind.NUMBER and not words.says(column, words.AMOUNTS | words.OPEN_ENDED - {"name"})

    @property
    def unique_columns(self) -> list[Columns]:
        """What other tables may refer to, the primary key first."""
        unique = [
            key
            for key in self.profile.keys
            if len(key) == 1 and self.profile.repeats(key) == 0 and not self._is_reference(key[0])
        ]
        return [self.key.columns, *unique] if self.key.columns else []

    def observations(self) -> Iterator[Observation]:
        audited = self.scanner.audited
        table = self.profile.table
        if is_keyless(audited, table):
            yield keyless(audited, table, self.key)
        if not audited.copies.original_of(table):
            for found in (self._nulls(), self._keys(), self._tests(), self._value_sets()):
                yield from found

    def _judge(
        self, code: Code, condition: Condition, claim: str, rows: int, faults: int, confidence: str
    ) -> Iterator[Observation]:
        name = self.profile.table.name
        if rows >= FEW and not faults:
            yield proposal(code, name, condition, f"{claim} in all {rows:,} rows", confidence)
        elif faults and faults <= NEARLY * rows:
            found = proposal(code, name, condition, f"{claim} in all but {faults:,} of {rows:,} rows", confidence)
            found = self.scanner.near_miss(found, faults, self.key.columns)
            is_pending = isinstance(condition, NotNull) and words.is_milestone(condition.column)
            yield replace(found, caveats=(*found.caveats, Caveat.NOT_YET)) if is_pending else found

    def _nulls(self) -> Iterator[Observation]:
        audited = self.scanner.audited
        table = self.profile.table
        rows = self.profile.rows
        required = audited.mandatory(table) | {c.column for c, where in audited.stated(table) if isinstance(c, NotNull)}
        # NOT NULL on these would keep their parents from being deleted.
        keys = (key for key in audited.referring(table) if {"set null", "set default"} & {*key.actions})
        cleared = {name for key in keys for name in key.columns}
        for name, column in table.columns.items():
            faults = rows - self.profile.filled(name)
            if name not in required | cleared and not column.generated and (faults or name not in self.key.columns):
                yield from self._judge(
                    Code.NEVER_NULL, NotNull(name), f"{name} has a value", rows, faults, _by_rows(rows)
                )

    def _keys(self) -> Iterator[Observation]:
        audited = self.scanner.audited
        table = self.profile.table
        profile = self.profile
        declared = [key.columns or () for key in audited.keys(table)]
        known = [*declared, self.key.columns]
        known += (key for key in profile.keys if len(key) == 1 and profile.repeats(key) == 0)
        for key in profile.keys:
            rows = profile.filled(*key)
            faults = profile.repeats(key) or 0
            is_main = key == self.key.columns
            if (
                (is_main and not faults)
                or any(other and {*other} < {*key} for other in known)
                or (len(key) > 2 and not is_main)
            ):
                continue
            confidence = HIGH if is_main else self._confidence_in_key(key, rows, faults)
            claim = f"({', '.join(key)}) is unique"
            if wider := next((other for other in declared if not is_main and {*other} > {*key}), None):
                confidence = LOW
                claim = f"the key is ({', '.join(wider)}), but {claim} too"
            if not (faults and confidence == LOW):
                yield from self._judge(
                    Code.ALWAYS_UNIQUE, audited.key(key, primary=is_main), claim, rows, faults, confidence
                )

    def _confidence_in_key(self, key: Columns, rows: int, faults: int) -> str:
        audited = self.scanner.audited
        table = self.profile.table
        profile = self.profile
        if len(key) == 1:
            (column,) = key
            is_apt = words.says(column, words.IDENTIFIERS) or audited.kind(table, column) is ValueKind.UUID
            is_prose = words.says(column, words.OPEN_ENDED) or self._is_reference(column)
            if not is_apt or (is_prose and faults):
                return LOW
            return _by_rows(rows, is_apt=not is_prose)
        # How many pairs of rows would share it if its columns had nothing to do with each other.
        expected = rows**2 / (2 * max(profile.distinct(key[0]) * profile.distinct(key[1]), 1))
        has_date = any(audited.kind(table, column) is ValueKind.DATE for column in key)
        is_spread = any(profile.distinct(column) > 0.5 * profile.sample[Filled()] for column in key)
        if expected >= 10 + 20 * faults and rows >= ENOUGH and not (has_date and is_spread):
            return MEDIUM
        return LOW

    def _is_reference(self, column: str) -> bool:
        stem = self.parents.stem(self.profile.table, column)
        marker = self.scanner.audited.parts(self.profile.table, column).marker
        return marker in words.ID_MARKERS and any(self.parents.ends_a_name(stem[at:]) for at in range(len(stem)))

    def _tests(self) -> Iterator[Observation]:
        profile = self.profile
        for columns, test in profile.tests.items():
            rows = profile.filled(*columns)
            faults = profile.whole[Breaking(test)]
            if len(columns) == 1:
                yield from self._judge(
                    Code.NEVER_NEGATIVE, test, f"{columns[0]} is 0 or more", rows, faults, _by_rows(rows)
                )
            elif columns[::-1] not in profile.tests:  # or they are simply equal
                early, late = columns
                is_apt = words.says(early, words.EARLY) and words.says(late, words.LATE)
                confidence = _by_rows(rows, is_apt=is_apt)
                if is_apt or not faults or rows >= MANY:
                    yield from self._judge(
                        Code.ORDERED_DATES, test, f"{early} is not after {late}", rows, faults, confidence
                    )

    def _value_sets(self) -> Iterator[Observation]:
        audited = self.scanner.audited
        table = self.profile.table
        profile = self.profile
        taken = {name for key in audited.referring(table) for name in key.columns} | {
            r.column for r in table.type_rules
        }

        checked = audited.checked_columns(table)
        hidden = audited.hidden(table)

        def may_be_listed(name: str) -> bool:
            kind = audited.kind(table, name)
            sampled = profile.sample[Filled((name,))]
            is_code = kind is ValueKind.TEXT or (kind is ValueKind.INTEGER and words.says(name, words.CATEGORIES))
            is_free = name not in taken and {name} not in checked and not table.columns[name].generated
            is_small = 1 < profile.distinct(name) <= min(_MOST_VALUES + _MOST_STRAYS, sampled / FEW)
            return is_code and is_free and is_small and audited.parts(table, name).marker not in words.ID_MARKERS

        # The rule would spell a masked column's values out.
        columns = [name for name in filter(may_be_listed, table.columns) if name.casefold() not in hidden]
        for name, counts in self.scanner.frequencies(table, columns, _MOST_VALUES + _MOST_STRAYS).items():
            rows = profile.filled(name)
            common = [value for value, count in counts.items() if count > NEARLY * rows]
            # A rare value is a typo if it is very rare, or nearly a common one.
            folded = [value.strip().lower() for value in common]
            values = [
                value
                for value, count in counts.items()
                if value in common
                or (count >= _ROWS_PER_VALUE and not get_close_matches(value.strip().lower(), folded, 1, 0.8))
            ]
            if not 1 < len(values) <= _MOST_VALUES or any(len(v) > 40 or not v.isprintable() for v in values):
                continue
            is_text = audited.kind(table, name) is ValueKind.TEXT
            language = audited.engine.language
            constants = map(language.literal, values) if is_text else sorted(values, key=int)
            listed = ", ".join(constants)
            test = Predicate(language.parse(f"{language.quote(name)} IN ({listed})"), fails_on=False)
            is_apt = words.says(name, words.CATEGORIES)
            faults = max(rows - sum(counts[value] for value in values), 0)
            # Values that came only once or twice suggest that more are to come.
            is_open = min(counts[value] for value in values) < _ROWS_PER_VALUE or (
                words.says(name, words.OPEN_ENDED) and not is_apt
            )
            confidence = LOW if is_open else _by_rows(rows, is_apt=is_apt)
            shown = listed if len(listed) <= 60 else f"{len(values)} values"
            for seen in self._judge(Code.FEW_VALUES, test, f"{name} is one of {shown}", rows, faults, confidence):
                yield replace(seen, lists=(name,))
