"""Measures one table: a sample proposes, and one scan of all rows confirms."""

from dataclasses import dataclass, field
from itertools import combinations, permutations

from ruleroute.audits import words
from ruleroute.audits.keys import is_keyless, suggested_keys
from ruleroute.audits.references.parents import Parents
from ruleroute.audits.scanner import RowScanner
from ruleroute.engine.capabilities import HoldsConstraints
from ruleroute.model.conditions import Predicate
from ruleroute.model.feeds import ValueKind
from ruleroute.model.measures import Breaking, Distinct, Extreme, Filled, Measure
from ruleroute.model.schema import Table

# The share of rows that may break what the data alone suggests, for it to be a near miss.
NEARLY = 0.005

_MOST_IN_PAIRS = 7
_MOST_PAIRS = 6
_MOST_DATES = 8
_SCALARS = (ValueKind.INTEGER, ValueKind.NUMBER, ValueKind.TEXT, ValueKind.UUID, ValueKind.DATE)
_IDENTIFYING = (ValueKind.INTEGER, ValueKind.TEXT, ValueKind.UUID)

Columns = tuple[str, ...]


@dataclass
class Profile:
    table: Table
    sample: dict[Measure, int]
    whole: dict[Measure, int] = field(default_factory=dict)
    # What the sample has left standing: possible keys, and tests by the columns that they read.
    keys: list[Columns] = field(default_factory=list)
    tests: dict[Columns, Predicate] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.whole[Filled()]

    def filled(self, *columns: str) -> int:
        return self.whole[Filled(columns)]

    def distinct(self, column: str) -> int:
        """At least."""
        return self.whole.get(Distinct((column,)), self.sample.get(Distinct((column,)), 0))

    def repeats(self, columns: Columns) -> int | None:
        """How many rows repeat another's key; None if the sample has shown that many do."""
        return self.filled(*columns) - self.whole[Distinct(columns)] if columns in self.keys else None

    def span(self, column: str) -> tuple[int, int]:
        return self.whole[Extreme(column, greatest=False)], self.whole[Extreme(column, greatest=True)]


def profile(scanner: RowScanner, parents: Parents, table: Table) -> Profile:
    audited = scanner.audited
    kinds = {name: audited.kind(table, name) for name in table.columns}
    singles: list[Columns] = [(name,) for name, kind in kinds.items() if kind in _SCALARS]
    tests = _tests(scanner, table)
    counts = [Filled(), *(Filled((name,)) for name in kinds)]
    measures: list[Measure] = [*counts, *map(Distinct, singles), *map(Filled, tests), *map(Breaking, tests.values())]
    sample = scanner.measure(table, measures, sampled=True)
    found = Profile(table, sample)

    def nearly_unique(key: Columns) -> bool:
        return sample[Filled(key)] - sample[Distinct(key)] <= max(2 * NEARLY * sample[Filled(key)], 1)

    named: list[Columns] = []
    if is_keyless(audited, table):
        leading = (tuple(table.columns)[:length] for length in (1, 2, 3, 4))
        scalars = {name for (name,) in singles}
        named = [key for key in (*suggested_keys(audited, parents, table), *leading) if scalars.issuperset(key)]
    repeating = [key[0] for key in singles if sample[Distinct(key)] > 1 and not nearly_unique(key)]
    members = [c for c in repeating if kinds[c] is ValueKind.DATE or words.says(c, words.IDENTIFIERS)][:_MOST_IN_PAIRS]
    dates = {name for name, kind in kinds.items() if kind is ValueKind.DATE}
    pairs: list[Columns] = [pair for pair in combinations(members, 2) if not dates.issuperset(pair)]
    several = [key for key in (*named, *pairs) if len(key) > 1]
    sample |= scanner.measure(table, [*map(Filled, several), *map(Distinct, several)], sampled=True)
    # The fewer values its columns have, the less a pair is unique by chance.
    pairs = sorted(filter(nearly_unique, pairs), key=lambda p: sample[Distinct(p[:1])] * sample[Distinct(p[1:])])
    alone = [key for key in singles if kinds[key[0]] in _IDENTIFYING and not words.says(key[0], words.AMOUNTS)]
    found.keys = [
        key
        for key in dict.fromkeys([*named, *alone, *pairs[:_MOST_PAIRS]])
        if nearly_unique(key) and not audited.has_key(table, key)
    ]
    found.tests = {
        columns: test
        for columns, test in tests.items()
        if sample[Breaking(test)] <= 2 * NEARLY * sample[Filled(columns)]
    }
    extremes = []
    for name, kind in kinds.items():
        if kind is ValueKind.INTEGER:
            extremes += [Extreme(name, greatest=False), Extreme(name, greatest=True)]
    measures = [*counts, *extremes, *map(Filled, [*found.keys, *found.tests]), *map(Distinct, found.keys)]
    found.whole = scanner.measure(table, [*measures, *map(Breaking, found.tests.values())])
    return found


def _tests(scanner: RowScanner, table: Table) -> dict[Columns, Predicate]:
    """That a number is not negative, or one date not after another; unless a CHECK or a rule reads those already."""
    audited = scanner.audited
    tests: dict[Columns, Predicate] = {}
    judged = audited.checked_columns(table)
    for name, column in table.columns.items():
        is_number = audited.kind(table, name) in (ValueKind.INTEGER, ValueKind.NUMBER) and not column.generated
        if (
            is_number
            and words.says(name, words.AMOUNTS)
            and not audited.parts(table, name).marker
            and {name} not in judged
        ):
            tests[name,] = Predicate(
                audited.expression(f"{{}} >= {HoldsConstraints.of(audited.engine).zero(column)}", name), fails_on=False
            )
    dates = [name for name in table.columns if audited.kind(table, name) is ValueKind.DATE][:_MOST_DATES]
    for early, late in permutations(dates, 2):
        # Between different types the result could depend on the session's time zone.
        if table.columns[early].type == table.columns[late].type and not any({early, late} <= read for read in judged):
            tests[early, late] = Predicate(audited.expression("{} <= {}", early, late), fails_on=False)
    return tests
