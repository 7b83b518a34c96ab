"""Masks what a run has stored by today's marks too, since a column may have been classified after it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from ruleroute.diagnostics import MASK, Diagnostic, Diagnostics, InputError, refusal
from ruleroute.engine import registry
from ruleroute.engine.capabilities import StoresRuns
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.model.batch import Freshness
from ruleroute.model.finding_results import Finding, RejectedRow
from ruleroute.model.gate_rules import MALFORMED_RECORD, unconverted_messages
from ruleroute.model.history import StoredRule, StoredTable
from ruleroute.model.masks import EVERYTHING, Masks, TableMasks, masked
from ruleroute.model.names import TableName
from ruleroute.model.results import NEWEST, PARENT_FELL, RAISES
from ruleroute.model.rules import RuleSet
from ruleroute.privacy.marks import Marks
from ruleroute.privacy.origins import origins
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook
from ruleroute.store.archive import Archive


@dataclass(frozen=True)
class Screen:
    """Tables go by their names as text."""

    tables: Mapping[str, TableMasks] = field(default_factory=dict)
    is_active: bool = False
    # The fingerprints of today's freshness rules, each with its table, whose column is not masked.
    ages: frozenset[tuple[str, str]] = frozenset()
    warnings: tuple[str, ...] = ()

    def of(self, table: str) -> TableMasks:
        unknown = EVERYTHING if self.is_active else TableMasks()
        return self.tables.get(table, unknown)

    def result(self, table: StoredTable) -> StoredTable:
        return replace(table, rules=tuple(self._rule(table.table_name, rule) for rule in table.rules))

    def _rule(self, table: str, rule: StoredRule) -> StoredRule:
        """The age of the newest value gives that value away."""
        if has_age(rule) and self.of(table) and (table, rule.fingerprint) not in self.ages:
            return replace(rule, detail=NEWEST.format(MASK), measure=None)
        return rule


def has_age(rule: StoredRule) -> bool:
    return (rule.detail or "").startswith(NEWEST.partition("{")[0])


@dataclass
class RunScreen:
    """For the findings and the rejected rows of one run."""

    screen: Screen
    archive: Archive
    run_id: int
    results: Sequence[StoredTable]

    def __post_init__(self) -> None:
        shown = map(self.screen.result, self.results)
        self._rules = {(table.table_name, rule.rule): rule for table in shown for rule in table.rules}
        # By table and row, the columns whose text did not convert. No query can run once findings are streaming.
        self._faulty: dict[tuple[str, int | None], set[str]] = {}
        for (table, name), rule in self._rules.items():
            if rule.findings and self.screen.of(table) and (column := self._converted(table, name)):
                for row_id in self.archive.rows_breaking(self.run_id, table, name):
                    self._faulty.setdefault((table, row_id), set()).add(column)

    def finding(self, finding: Finding) -> Finding:
        if not self.screen.is_active:
            return finding
        masks = self.screen.of(finding.table)
        rule = self._rules.get((finding.table, finding.rule))
        if finding.row_id is None:  # of a query, which can reach any table; or of the batch
            message = f"{rule.message}: {rule.detail}" if rule and has_age(rule) else finding.message
            key = masked(finding.row_key, masks.hides)  # of a row that a snapshot lacks
            return replace(finding, row_key=key, value=masked(finding.value, lambda _: True), message=message)
        hides = partial(self._hides, masks, finding)
        is_conversion = self._converted(finding.table, finding.rule)
        value = masked(finding.value, lambda name: bool(masks and is_conversion) or hides(name))
        message = _without_error(finding.message, [rule]) if rule else finding.message
        return replace(finding, row_key=masked(finding.row_key, hides), value=value, message=message)

    def row(self, row: RejectedRow) -> RejectedRow:
        """A raw record cannot be told apart into columns."""
        masks = self.screen.of(row.table)
        names = [name.casefold() for name in row.data]
        if self.screen.is_active:
            rules = [self._rules[key] for name in row.rules if (key := (row.table, name)) in self._rules]
            row = replace(row, messages=tuple(_without_error(message, rules) for message in row.messages))
        gone = masks.gone(names) if self.screen.is_active and not row.line else set()
        if not (masks or row.masked or gone):
            return row
        hidden = {*row.masked, *filter(masks.hides_input, names), *masks.strange(names), *gone}
        # Text that does not convert may have slipped in from another field.
        for rule_name in row.rules:
            if column := self._converted(row.table, rule_name):
                inputs = {*masks.mapping.get(column.casefold(), ()), column.casefold()}.intersection(names)
                hidden.update(inputs or names)
                if row.line:
                    hidden.update(filter(masks.hides_beside_fault, names))
        data = masked(row.data, lambda name: name.casefold() in hidden)
        record = MASK if row.record else row.record
        return replace(row, data=data, record=record, masked=tuple(sorted(hidden)))

    def _converted(self, table: str, name: str) -> str | None:
        """The column, if the rule is the one on its conversion."""
        rule = self._rules.get((table, name))
        return _converted_by(rule) if rule else None

    def _hides(self, masks: TableMasks, finding: Finding, name: str) -> bool:
        faulty = self._faulty.get((finding.table, finding.row_id), ())
        if name in faulty or (faulty and finding.line and masks.hides_beside_fault(name)):
            return True
        return masks.hides(name) or bool(masks.strange([name]) or (not finding.line and masks.gone([name])))


def _converted_by(rule: StoredRule) -> str | None:
    column = rule.rule.rpartition("_type")[0]
    return column if rule.implied and rule.message.startswith(unconverted_messages(column)) else None


def _without_error(message: str, rules: Sequence[StoredRule]) -> str:
    """What follows a rule's own message may be the server's words, which can quote a row of any table."""
    rule = max((r for r in rules if message.startswith(r.message)), key=lambda r: len(r.message), default=None)
    if rule is None:
        return MASK
    is_own = _converted_by(rule) or (rule.implied and rule.message == MALFORMED_RECORD)
    if is_own or message.removeprefix(rule.message) in ("", f": {PARENT_FELL}"):
        return message
    return f"{rule.message}: {RAISES}"


def read_screen(rules: RuleFiles, db: str, session: Session, store: str, runs: Iterable[tuple[int, str]]) -> Screen:
    """`runs` has each stored table with its run. Where the marks cannot be read, no value is shown."""
    engine = registry.for_url(db)
    found = Diagnostics()
    try:
        rulebook = read_rulebook(rules, engine, found)
        found.raise_errors()
        if not rulebook.sketch.has_marks:
            return Screen()
        sources = _sources(session, store, runs)
        rule_set = rulebook.for_runs(rulebook.catalog(session), sources)
        found.raise_errors()
        return _screen(rule_set, engine.for_rules(registry.named(rule_set.dialect)), session, sources)
    except InputError as error:
        first = error.diagnostics[0]
        said = f"every value is masked, since it is not known which are PII: {first.message}"
        return Screen(is_active=True, warnings=(str(Diagnostic(said, first.place, first.remedy, is_error=False)),))


def _sources(session: Session, store: str, runs: Iterable[tuple[int, str]]) -> dict[str, set[TableName]]:
    sources: dict[str, set[TableName]] = {}
    with StoresRuns.of(session).stored(store) as archive:
        for run_id, table in runs:
            given = sources.setdefault(table, set())
            if any(result.table_name == table and result.source_name != table for result in archive.results(run_id)):
                given.add(TableName("", "its input"))
            given.update(origins(archive, run_id, table))
    return sources


def _screen(rule_set: RuleSet, engine: Dialect, session: Session, sources: Mapping[str, set[TableName]]) -> Screen:
    named = {*sources, *(str(source) for given in sources.values() for source in given)}
    found = Diagnostics()
    schema = session.read_schema(lambda name: str(name) in named, related=True)
    known = {str(name): name for name in schema.names}
    _refuse_other_schemas(rule_set, known, sources)
    # Of a table that is gone, nothing says what its columns were.
    tables = {}
    for table, given in sources.items():
        if table in known:
            tables[known[table]] = [known.get(str(source), source) for source in sorted(given)]
    masks = Marks(rule_set, engine, schema, session).masks(tables, found)
    return Screen(
        tables={str(name): masks.of(name) for name in tables},
        is_active=True,
        ages=frozenset(_clear_ages(rule_set, masks)),
        warnings=tuple(map(str, found.warnings)),
    )


def _refuse_other_schemas(rule_set: RuleSet, known: Collection[str], stored: Iterable[str]) -> None:
    """The run may have had a --schema-map that this command lacks."""
    present = {name.casefold() for name in known}
    described = {str(spec.name).casefold() for spec in rule_set.tables}
    marked = (spec for spec in rule_set.tables if any(said.is_masked for said in spec.classified.values()))
    missing = {spec.name.name.casefold(): spec for spec in marked if str(spec.name).casefold() not in present}
    for name in (TableName.stored(table) for table in stored if table.casefold() not in described):
        if spec := missing.get(name.name.casefold()):
            remedy = f"If they are the same, add --schema-map {spec.name.schema}={name.schema}."
            raise refusal(f"the rules classify {spec.name}, and the run has {name}", spec.place, remedy)


def _clear_ages(rule_set: RuleSet, masks: Masks) -> Iterator[tuple[str, str]]:
    for spec, name in product(rule_set.tables, masks.tables):
        if str(name).casefold() != str(spec.name).casefold():
            continue
        for rule in spec.batch_rules:
            if isinstance(rule.batch, Freshness) and not masks.of(name).hides(getattr(rule.condition, "column", "")):
                yield str(name), rule.fingerprint
