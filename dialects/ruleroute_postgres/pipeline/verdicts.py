"""Which findings reject their row. That of a tolerant rule does so only once the rule is beyond its tolerance."""

from collections.abc import Iterable

from ruleroute.model.rules import Severity
from ruleroute_postgres.pipeline.helper_columns import RULE
from ruleroute_postgres.pipeline.scope import Numbered, Subject


def rejects(subject: Subject, found: str, among: Iterable[Numbered] | None = None) -> str:
    """Whether a row of `found` is an E finding."""
    errors = [
        (n, rule) for n, rule in (subject.rules if among is None else among) if rule.rule.severity is Severity.ERROR
    ]
    strict = ", ".join(str(number) for number, rule in errors if not rule.rule.tolerate)
    tests = [f"{RULE} IN ({strict})"] if strict else []
    tests += (f"{RULE} = {n} AND {is_strict(subject, found, (n, rule))}" for n, rule in errors if rule.rule.tolerate)
    return f"({' OR '.join(tests)})" if tests else "false"


def is_strict(subject: Subject, found: str, numbered: Numbered) -> str:
    """Whether the rule's findings reject their rows."""
    number, rule = numbered[0], numbered[1].rule
    if rule.severity is not Severity.ERROR or not rule.tolerate:
        return "true" if rule.severity is Severity.ERROR else "false"
    count, limit = f"(SELECT count(*) FROM {found} WHERE {RULE} = {number})", f"{rule.tolerate.amount:f}"
    if rule.tolerate.percent:
        rows = subject["prepared" if subject.check.table.spec.collapse else "rows"]
        return f"{count} * 100 > {limit} * (SELECT count(*) FROM {rows})"
    return f"{count} > {limit}"
