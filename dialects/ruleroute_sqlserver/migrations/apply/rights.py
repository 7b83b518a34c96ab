"""Asks for all the permissions that a plan needs, before it takes a lock."""

from collections.abc import Sequence

from ruleroute.model.conditions import ForeignKey
from ruleroute.model.steps import Action
from ruleroute_sqlserver.connection import Connection
from ruleroute_sqlserver.sql.text import literal, qualified, quote


def missing_rights(connection: Connection, actions: Sequence[Action], quarantine_in: str | None) -> list[str]:
    """By what a person would ask for, the arguments of HAS_PERMS_BY_NAME. Where that cannot tell, it gives NULL."""
    needs = {}
    for action in (action for action in actions if action.steps):
        for table in (step.table for step in action.steps):
            needs[f"ALTER on {table}"] = f"{literal(qualified(table))}, 'OBJECT', 'ALTER'"
        if not (addition := action.proves):
            continue
        if isinstance(key := addition.condition, ForeignKey):
            for column in key.parent_columns:
                asked = f"{literal(qualified(key.parent))}, 'OBJECT', 'REFERENCES', {literal(quote(column))}, 'COLUMN'"
                needs[f"REFERENCES on {key.parent} ({column})"] = asked
        if quarantine_in:
            for right in ("SELECT", "DELETE"):
                needs[f"{right} on {addition.table}"] = f"{literal(qualified(addition.table))}, 'OBJECT', '{right}'"
    rows = ",\n".join(f"    ({number}, HAS_PERMS_BY_NAME({asked}))" for number, asked in enumerate(needs.values()))
    lacking = connection.execute(f"SELECT number FROM (VALUES\n{rows}\n) AS needs (number, held) WHERE held = 0")
    names = list(needs)
    return [names[number] for (number,) in sorted(lacking)]
