"""Finds the tables and rules that a user names among those that runs have stored."""

from collections.abc import Iterable, Sequence

from ruleroute.diagnostics import Diagnostics, InputError, closest, refusal
from ruleroute.engine import registry
from ruleroute.model.rules import TableRules
from ruleroute.model.schema import Schema
from ruleroute.rules.file.paths import RuleFiles
from ruleroute.rules.file.reader import read_rulebook


def matching_tables(name: str, known: Sequence[str], complaint: str) -> list[str]:
    """The name may lack its schema. Case counts only if that leaves a match."""
    if exact := [other for other in known if _is_table(name, other)]:
        return exact
    if alike := [other for other in known if _is_table(name.casefold(), other.casefold())]:
        return alike
    raise _unknown(name, known, complaint)


def one_table(name: str, known: Sequence[str]) -> str:
    if len(found := matching_tables(name, known, "no run has had a table")) > 1:
        raise refusal(f"several tables are called {name}", remedy=f"Write {' or '.join(found[:3])}.")
    return found[0]


def _is_table(name: str, full_name: str) -> bool:
    return full_name == name or full_name.endswith(f".{name}")


def require_name(name: str, known: Sequence[str], complaint: str) -> None:
    if name not in known:
        raise _unknown(name, known, complaint)


def _unknown(name: str, known: Sequence[str], complaint: str) -> InputError:
    guess = closest(name, known)
    remedy = f"Did you mean {guess}?" if guess else f"It has: {', '.join(known[:30])}."
    return refusal(f"{complaint} {name}", remedy=remedy)


def written_tables(rules: RuleFiles, db: str, stored: Iterable[str]) -> dict[str, TableRules]:
    """As far as they can be read. They only tell what a source calls a column, and whose a rule is."""
    try:
        rulebook = read_rulebook(rules, registry.for_url(db), Diagnostics())
        return {str(spec.name): spec for spec in rulebook.for_runs(Schema(), stored).tables}
    except InputError:
        return {}
