"""Whether one set of rules rejects a row that another lets through."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, partial

from ruleroute.model.batch import BatchTest, Freshness, NullRate, RowCount
from ruleroute.model.conditions import Exclusion, ForeignKey, Predicate, Unique, meaning
from ruleroute.model.routes import RoutedRule
from ruleroute.model.rules import Severity, Threshold
from ruleroute.model.trials import Row, RowTest
from ruleroute.proofs.examining import comparer_for, out_of_reach
from ruleroute.proofs.keys import implies, is_understood, kept_by
from ruleroute.proofs.prover import Answer, Doubt, Proof, Prover, Witness
from ruleroute.proofs.reasoner import Reasoner
from ruleroute.proofs.tables import RowRule, RowTable, covers_all, judges_one_row
from ruleroute.solver.solutions import Values
from ruleroute.solver.values import as_text

_NO_LIMIT = Decimal("Infinity")


@dataclass(frozen=True)
class Shift:
    """Rows that go from one side to the other."""

    # None where that is undecided.
    exists: bool | None
    row: Row | None = None
    # Why it is undecided, or has no row.
    reason: str | None = None


NONE = Shift(False)


def effect_of(tightening: Shift, loosening: Shift) -> str:
    if tightening.exists is None or loosening.exists is None:
        return "undecided"
    if tightening.exists:
        return "both" if loosening.exists else "tightens"
    return "loosens" if loosening.exists else "same"


def strongest(shifts: Sequence[Shift]) -> Shift:
    return max(
        shifts, key=lambda shift: (shift.row is not None, shift.exists is True, shift.exists is None), default=NONE
    )


def identity(routed: RoutedRule) -> Hashable:
    """Equal for rules that flag the same rows by the same test."""
    if routed.rule.batch:
        return routed.rule.fingerprint
    return meaning(routed.condition, routed.where), kept_by(routed.condition)


def tolerates_no_more(one: Threshold | None, other: Threshold | None) -> bool:
    return one is None or (other is not None and one.percent == other.percent and one.amount <= other.amount)


class Side:
    """The E rules and constraints before or after a change."""

    def __init__(self, reasoner: Reasoner, table: RowTable, rules: Sequence[RoutedRule]) -> None:
        self.reasoner = reasoner
        self.table = table
        self.rules = [routed for routed in rules if routed.rule.severity is Severity.ERROR and covers_all(routed)]
        self.row_rules = table.row_rules(routed for routed in self.rules if routed.rule.is_strict)
        self._by_identity: dict[Hashable, list[RoutedRule]] = {}
        self._asked: dict[int, list[RowRule]] = {}
        self._groups: dict[RowRule, tuple[Callable[[], Prover], list[RowRule]]] = {}
        for routed in self.rules:
            self._by_identity.setdefault(identity(routed), []).append(routed)

    def lacks(self, routed: RoutedRule) -> bool:
        same = self._by_identity.get(identity(routed), ())
        return not any(tolerates_no_more(own.rule.tolerate, routed.rule.tolerate) for own in same)

    def shift_to(self, other: "Side", *, shown: bool) -> Shift:
        """The rows that this side lets through, and the other rejects."""
        shift = NONE
        replaced = [routed for routed in self.rules if other.lacks(routed)]
        added = list(filter(self.lacks, other.rules))
        self.expect(added)
        for routed in added:
            shift = strongest([shift, *self.shifts_by(routed, replaced, shown=shown)])
            if shift.row is not None or (shift.exists and not shown):
                break
        return shift

    def implies(self, routed: RoutedRule) -> bool:
        """Of one that is expected."""
        return not self.lacks(routed) or all(shift.exists is False for shift in self.shifts_by(routed, (), shown=False))

    def shifts_by(self, routed: RoutedRule, replaced: Sequence[RoutedRule], *, shown: bool) -> Iterator[Shift]:
        """`replaced` has the rules of this side that the other lacks."""
        as_strict = [own for own in self.rules if tolerates_no_more(own.rule.tolerate, routed.rule.tolerate)]
        for rule in self._asked[id(routed)]:
            yield self._by_row(rule, as_strict, shown=shown)
        if isinstance(routed.condition, Unique | ForeignKey | Exclusion):
            yield self._by_key(routed, as_strict, replaced)
        elif not judges_one_row(routed):
            yield self._by_other(routed, replaced)

    # Rules that judge one row

    def expect(self, rules: Iterable[RoutedRule]) -> None:
        """Those that will be asked about, so that the questions on one group share a prover."""
        asked = {id(routed): self.table.row_rules([routed]) for routed in rules}
        self._asked |= asked
        new = {rule for some in asked.values() for rule in some}
        for group in self.table.groups([*self.row_rules, *(rule for some in asked.values() for rule in some)]):
            own = [rule for rule in group if rule not in new]
            start = cache(partial(self.reasoner.prover, self.table, group))
            self._groups |= {rule: (start, own) for rule in group if rule in new}

    def _ask(self, rule: RowRule, more: Sequence[RowRule], *, shown: bool) -> Answer:
        """Whether a row breaks it that passes this side's strict rules, and some more."""
        if more or rule not in self._groups:
            group = self.table.groups([rule, *more, *self.row_rules])[0]
            prover, premises = self.reasoner.prover(self.table, group), group[1:]
        else:
            start, premises = self._groups[rule]
            prover = start()
        passing = [prover[other].passes for other in premises]
        # A row on which the rule is false tells more than one on which it raises an error.
        answer = prover.ask([prover[rule].fails, *passing], shown=shown)
        if not isinstance(answer, Witness):
            answer = prover.ask([prover[rule].is_broken, *passing], shown=shown)
        return answer

    def _by_row(self, rule: RowRule, as_strict: Sequence[RoutedRule], *, shown: bool) -> Shift:
        if tolerate := rule.rule.tolerate:
            # Two rules that each tolerate some rows do not add up to one.
            lenient = [self.table.row_rules([own]) for own in as_strict if own.rule.tolerate]
            answers = [self._ask(rule, more, shown=False) for more in ([], *lenient)]
            if any(isinstance(answer, Proof) for answer in answers):
                return NONE
            if isinstance(answers[0], Witness):
                return Shift(True, reason=f"{rule.name} rejects rows only beyond the {tolerate} that it tolerates")
            return Shift(None, reason=str(answers[0]))
        answer = self._ask(rule, (), shown=shown)
        if isinstance(answer, Proof):
            return NONE
        if isinstance(answer, Doubt):
            return Shift(None, reason=str(answer))
        if answer.values is None:
            return Shift(True, reason=answer.unshown or None)
        return self._completed(answer.values)

    def _completed(self, values: Values) -> Shift:
        """With values for the other columns that this side has rules for, where some are found."""
        whole = dict(values)
        lacking: list[str] = []
        for group in self.table.groups(self.row_rules):
            if whole.keys().isdisjoint(group[0].columns):
                prover = self.reasoner.prover(self.table, group)
                answer = prover.ask([prover[rule].passes for rule in group], shown=True)
                if isinstance(answer, Proof):
                    return NONE
                if isinstance(answer, Witness) and answer.values is not None:
                    whole |= answer.values
                else:
                    lacking += prover.columns
        note = f"the row leaves out {', '.join(lacking)}, for which no values could be tried" if lacking else None
        return Shift(True, {name: as_text(whole[name]) for name in self.table.columns if name in whole}, note)

    # The others

    def _by_key(self, routed: RoutedRule, as_strict: Sequence[RoutedRule], replaced: Sequence[RoutedRule]) -> Shift:
        comparer = comparer_for(self.table, self.row_rules)
        key = routed.condition
        # That a primary key has values is a matter of single rows.
        subject = replace(routed, condition=replace(key, primary=False)) if isinstance(key, Unique) else routed
        doubts = []

        def covers(one: RoutedRule, other: RoutedRule) -> bool:
            answer = self._ask(self._scope(other), [self._scope(one)], shown=False)
            doubts.extend([str(answer)] if isinstance(answer, Doubt) else [])
            return isinstance(answer, Proof)

        if any(implies(own, subject, comparer, covers) for own in as_strict if type(own.condition) is type(key)):
            return NONE
        for own in (own for own in replaced if type(own.condition) is type(key)):
            keys = (own.condition, key)
            is_clear = all(
                isinstance(k, ForeignKey) or (isinstance(k, Unique) and is_understood(k, comparer)) for k in keys
            )
            if not is_clear and identity(own) != identity(routed) and {*own.reads.columns} & {*routed.reads.columns}:
                pair = " and ".join(sorted({routed.rule.name, own.rule.name}))
                doubts.append(f"{pair} cannot be compared by their structure")
        if doubts:
            return Shift(None, reason=doubts[0])
        return _by_rows_together(routed)

    def _scope(self, routed: RoutedRule) -> RowRule:
        """A rule that flags the rows to which this one applies."""
        where = routed.where or self.table.engine.language.parse("1 = 1")
        return self.table.row_rule(routed, RowTest(Predicate(where, fails_on=True), None))

    def _by_other(self, routed: RoutedRule, replaced: Sequence[RoutedRule]) -> Shift:
        """It counts as a demand of its own, unless it may only say in other words what a rule said before."""
        name = routed.rule.name
        rivals = [own for own in replaced if out_of_reach(own) and type(own.rule.batch) is type(routed.rule.batch)]
        bounds = _bounds(routed.rule.batch)
        for own in (own for own in rivals if identity(own) != identity(routed)):
            earlier = _bounds(own.rule.batch)
            if not (bounds and earlier):
                return Shift(None, reason=f"{name} cannot be compared with what it was, since {out_of_reach(routed)}")
            is_of_same = meaning(own.condition, own.where) == meaning(routed.condition, routed.where)
            if is_of_same and bounds[0] <= earlier[0] and earlier[1] <= bounds[1]:
                return NONE
        return NONE if bounds == (Decimal(0), _NO_LIMIT) else _by_rows_together(routed)


def _by_rows_together(routed: RoutedRule) -> Shift:
    return Shift(True, reason=f"no single row shows what {routed.rule.name} rejects")


def _bounds(test: BatchTest | None) -> tuple[Decimal, Decimal] | None:
    """Those within which its measure lets a batch through."""
    match test:
        case RowCount(least, most) | NullRate(least, most):
            return Decimal(least or 0), _NO_LIMIT if most is None else Decimal(most)
        case Freshness(_, error_after):
            return Decimal(0), _NO_LIMIT if error_after is None else Decimal(error_after)
    return None
