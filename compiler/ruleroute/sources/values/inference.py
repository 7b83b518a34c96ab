"""Infers how each column writes its dates and numbers, from its values, or asks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ruleroute.diagnostics import InputError, Place, quoted, refusal
from ruleroute.model.conventions import DATE_ORDERS, Conventions, Notation, TextColumn
from ruleroute.sources.values.dates import DOUBTFUL_YEARS, Day, Written, dates_inside, take_apart
from ruleroute.sources.values.numbers import possible_marks, without_currency
from ruleroute.sources.values.respelling import chosen_day
from ruleroute.sources.values.width import narrowed


class Sample(NamedTuple):
    column: TextColumn
    value: str
    # A file's name and line, or else the name of the source.
    place: Place


@dataclass
class _Evidence:
    """About one custom: the first value that allows just these choices, and the first that depends on the choice."""

    allowing: dict[frozenset[str], Sample] = field(default_factory=dict)
    doubtful: Sample | None = None
    # A number has both marks, as no typing error gives.
    is_certain: bool = False

    def note(self, choices: Iterable[str], sample: Sample, *, is_doubtful: bool) -> None:
        self.allowing.setdefault(frozenset(choices), sample)
        if is_doubtful and self.doubtful is None:
            self.doubtful = sample

    @property
    def shown(self) -> dict[str, Sample]:
        return {min(choices): sample for choices, sample in self.allowing.items() if len(choices) == 1}


def _left_by(evidence: Iterable[_Evidence]) -> set[str]:
    """The choices that fit every value."""
    allowed = [choices for one in evidence for choices in one.allowing]
    return set(allowed[0]).intersection(*allowed) if allowed else set()


class _DateColumn(NamedTuple):
    """The dates of a column that have one character between their parts."""

    source: str
    separator: str


class _FileInference:
    """A column's own values decide. Failing that, the other columns do, if they are written alike and all agree."""

    def __init__(self, known: Conventions, *, point_is_usual: bool, currency: str) -> None:
        self.known = known
        self.point_is_usual = point_is_usual
        self.currency = currency
        self._dates: dict[_DateColumn, _Evidence] = defaultdict(_Evidence)
        self._numbers: dict[str, _Evidence] = defaultdict(_Evidence)
        # For each order in which a column can have a year of doubtful century, the first such date.
        self._years: dict[tuple[str, str | None, str], tuple[Sample, Written]] = {}

    @property
    def has_marks(self) -> bool:
        return bool(self._numbers)

    def note(self, sample: Sample) -> None:
        """It needs every value that is not plain, and for each column of numbers one that has a decimal point."""
        sample = sample._replace(value=narrowed(sample.value))
        match sample.column.notation:
            case Notation.DATE:
                self._note_date(sample.value, sample)
            case Notation.DATES:
                for value in dates_inside(sample.value):
                    self._note_date(value, sample)
            case Notation.MONEY:
                self._note_number(without_currency(sample.value, self.currency), sample)
            case _:
                self._note_number(sample.value, sample)

    def _note_date(self, value: str, sample: Sample) -> None:
        written = take_apart(value)
        if not (written and written.is_whole):  # it will be a finding, and is no witness
            return
        for order, day in written.days.items():
            if _has_doubtful_year(day):
                self._years.setdefault((sample.column.source, written.separator, order), (sample, written))
        if written.separator is not None and (likely := written.likely()):
            evidence = self._dates[_DateColumn(sample.column.source, written.separator)]
            evidence.note(likely, sample, is_doubtful=len(set(likely.values())) > 1)

    def _note_number(self, value: str, sample: Sample) -> None:
        if marks := possible_marks(value):
            evidence = self._numbers[sample.column.source]
            evidence.note(marks, sample, is_doubtful=len(marks) > 1)
            if "." in value and "," in value:
                evidence.is_certain = True
            if len(marks) > 1 and "," in value and evidence.doubtful and "," not in evidence.doubtful.value:
                evidence.doubtful = sample  # 1,234 is in doubt even where 1.234 is not

    def conventions(self) -> Conventions:
        """Raises InputError where a value could be read in two ways."""
        known = self.known
        orders = defaultdict(dict, {column: dict(by_separator) for column, by_separator in known.date_orders.items()})
        if not known.stated.date_order:
            for dates in self._dates:
                if dates.separator not in orders[dates.source]:
                    orders[dates.source][dates.separator] = self._date_order(dates)
        marks = dict(known.decimal_marks)
        if not known.stated.decimal:
            for column in self._numbers.keys() - marks.keys():
                marks[column] = self._decimal_mark(column)
        conventions = replace(known, date_orders=dict(orders), decimal_marks=marks)
        if not known.stated.first_year:
            self._refuse_doubtful_years(conventions)
        return conventions

    def _refuse_doubtful_years(self, conventions: Conventions) -> None:
        for sample, written in self._years.values():
            day = chosen_day(written, sample.column, conventions)
            if day and _has_doubtful_year(day):
                doubt = f"could be in 19{day.year} or in 20{day.year}"
                remedy = "Add --first-year with the first of the hundred years that are meant, such as 1930 or 1970."
                raise _refusal(sample, doubt, remedy)

    def _date_order(self, dates: _DateColumn) -> str:
        own = self._dates[dates]
        left = _left_by([own])
        if own.doubtful is None:  # dates that go against the first are findings
            return min(frozenset(left) or next(iter(own.allowing.keys())), key=DATE_ORDERS.index)
        if len(left) > 1:
            alike = _left_by(evidence for other, evidence in self._dates.items() if other.separator == dates.separator)
            if len(alike) == 1:
                left = alike
        if len(left) == 1:
            return left.pop()
        if "ymd" in left:
            raise _unsettled(own, "does not show which part is the year", "--date-order dmy, mdy or ymd")
        raise _unsettled(own, "could be day first or month first", "--date-order dmy or mdy")

    def _decimal_mark(self, column: str) -> str:
        own = self._numbers[column]
        shown = set(own.shown) or {mark for other in self._numbers.values() for mark in other.shown}
        usual = "." if self.point_is_usual else ","
        # One stray 1,5 must not make thousands of a column of 1.234.
        overturns = shown and usual not in shown and own.doubtful and usual in own.doubtful.value
        if overturns and own.doubtful and not any(other.is_certain for other in self._numbers.values()):
            doubt = f"could have a decimal or a thousands mark, since other values have a decimal {shown.pop()!r}"
            raise _refusal(own.doubtful, doubt, "Add --decimal . or --decimal ,")
        if len(shown) == 1:
            return shown.pop()
        if own.doubtful is None:
            return usual
        if not shown and self._takes_point_at_its_word(own.doubtful):
            return "."
        raise _unsettled(own, "could have a decimal or a thousands mark", "--decimal . or --decimal ,")

    def _takes_point_at_its_word(self, sample: Sample) -> bool:
        """1.234 is how programs write that number. But not 1.000 for a whole one, nor beside dates like 13.05.2024."""
        if "," in sample.value or sample.column.notation is not Notation.NUMBER:
            return False
        return self.point_is_usual and all(dates.separator != "." for dates in self._dates)


def infer_conventions(
    samples: Iterable[Sample],
    with_point: Callable[[], Iterable[Sample]],
    known: Conventions,
    *,
    point_is_usual: bool,
    currency: str = "",
) -> Conventions:
    """Each file speaks for itself, and several must then agree.

    `samples` has each file's values that are not plain, and those like 1.234. `with_point` gives one like 1.5 for
    each file and column.
    """
    by_file: dict[str, _FileInference] = defaultdict(
        lambda: _FileInference(known, point_is_usual=point_is_usual, currency=currency)
    )
    for sample in samples:
        by_file[sample.place.file].note(sample)
    with_marks = {file for file, inference in by_file.items() if inference.has_marks and not known.stated.decimal}
    if with_marks:
        for sample in with_point():
            if sample.place.file in with_marks:
                by_file[sample.place.file].note(sample)
    orders: dict[str, dict[str, str]] = {column: dict(own) for column, own in known.date_orders.items()}
    marks = dict(known.decimal_marks)
    for file, inference in by_file.items():
        own = inference.conventions()
        for column, mark in own.decimal_marks.items():
            if marks.setdefault(column, mark) != mark:
                raise _unlike_earlier_files(file, column)
        for column, by_separator in own.date_orders.items():
            agreed = orders.setdefault(column, {})
            for separator, order in by_separator.items():
                if agreed.setdefault(separator, order) != order:
                    raise _unlike_earlier_files(file, column)
    return replace(known, date_orders=orders, decimal_marks=marks)


def _unlike_earlier_files(file: str, column: str) -> InputError:
    said = f"this file writes {column} in another way than one before it"
    return refusal(said, Place(file), "Load them one at a time.")


def _has_doubtful_year(day: Day) -> bool:
    return len(day.year) == 2 and int(day.year) in DOUBTFUL_YEARS and day.dated(2000) is not None


def _unsettled(evidence: _Evidence, doubt: str, option: str) -> InputError:
    assert evidence.doubtful
    return _refusal(evidence.doubtful, f"{doubt}, and {_disagreement(evidence.shown)}", f"Add {option}.")


def _disagreement(shown: Mapping[str, Sample]) -> str:
    if len(shown) < 2:
        return "no other value settles it"
    values = (
        quoted(sample.value) + (f" on line {sample.place.line}" if sample.place.line else "")
        for sample in shown.values()
    )
    return f"the column has both {' and '.join(values)}"


def _refusal(sample: Sample, doubt: str, remedy: str) -> InputError:
    return refusal(f"{quoted(sample.value)} in {sample.column.source} {doubt}", sample.place, remedy)
