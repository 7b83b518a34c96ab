"""What a finding says besides its rule's message."""

from ruleroute.engine import registry
from ruleroute.model.check_plan import Check, OrphanCheck
from ruleroute.model.results import RAISES
from ruleroute.model.rules import Origin
from ruleroute.model.value_types import MOMENTS, TEXTS, Container, Family
from ruleroute.sql.emulation.digits import MAX_DIGITS
from ruleroute.sql.emulation.spellings import NUMBER
from ruleroute.sql.helper_columns import MALFORMED
from ruleroute.sql.renderer import Renderer
from ruleroute.sql.scope import EngineTable
from ruleroute.sql.table import RunTable

_NULL_WORD = r"(?i)null|none|#?n/?a|\\n"
_TIMED = r".*[T ](0?[1-9]|[12][0-9]|0?0:(0[1-9]|[1-5][0-9])):.*"
_ZONED = r".*:[0-9]{2}(\.[0-9]+)? ?(Z|UTC|[-+][0-9:]+)"


def cause_of(renderer: Renderer[EngineTable], check: Check, has_raised: str | None) -> str | None:
    """As SQL on the row under test. `has_raised` is a test for a row on which the rule cannot be evaluated."""
    table = renderer.table
    rule = check.rule
    if rule.rule.origin is Origin.VALUES and not rule.reads.columns:
        return MALFORMED
    if column := table.check.unconverted_column(rule):
        return _why_unconverted(table, column)
    cause = renderer.orphan_cause(check) if isinstance(check, OrphanCheck) and check.parent_is_loaded else None
    if has_raised:
        return f"CASE WHEN {has_raised} THEN {table.syntax.literal(RAISES)} ELSE {cause or 'NULL'} END"
    return cause


def _why_unconverted(table: RunTable, name: str) -> str | None:
    syntax = table.syntax
    beyond = f"which the server takes, but {syntax.title} cannot hold"
    assert table.check.target
    kind = registry.declared_type(table.check.target.columns[name])
    given = table.check.mapping[name].column or name
    causes = {}
    if table.check.feed and kind.family not in TEXTS:
        causes[_NULL_WORD] = "if it stands for NULL, add --null with it"
    match kind.family:
        case Family.INTEGER:
            causes[r"-?[0-9]*\.[0-9]*[1-9][0-9]*"] = "its fraction would be lost"
        case Family.DECIMAL:
            causes["(?i)nan"] = f"if it stands for NULL, add --null with it; otherwise it is a value {beyond}"
            if kind.precision is None:
                causes[NUMBER] = f"its column would need more than the {MAX_DIGITS} digits that {syntax.title} holds"
        case Family.DATE:
            causes[_TIMED] = f"its time of day would be lost; to drop it, write `from: CAST({given} AS date)`"
        case Family.TIMESTAMP | Family.TIME:
            causes[_ZONED] = "its offset would be lost"
    if kind.family in MOMENTS:
        causes[r"(?i)[0-9]{5,7}-[0-9]{2}-.*|.* bc"] = f"a year before 1 or after 9999, {beyond}"
    if kind.container is Container.ARRAY:
        causes[r"(?s)\s*(\{\s*\{|\[[-0-9]+:).*"] = f"an array with bounds or more dimensions, {beyond}"
    cases = " ".join(
        f"WHEN {syntax.matches(table.fault(name), shape)} THEN {syntax.literal(said)}" for shape, said in causes.items()
    )
    return f"CASE {cases} END" if cases else None
