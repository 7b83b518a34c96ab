"""Reads and writes `alert`: what owners have been told, and has not recovered."""

from collections.abc import Collection, Sequence

from ruleroute.model.alerts import Told
from ruleroute.store.store import PER_STATEMENT, Store


def read_told(store: Store) -> list[Told]:
    syntax = store.syntax
    times = ", ".join(map(syntax.timestamp_output, ("since", "told_at")))
    query = f"SELECT table_name, kind, {syntax.sql.quote('rule')}, severity, owner, {times} FROM {store.schema}.alert"
    return [
        Told(table, kind, rule, severity, owner, syntax.read_timestamp(since), syntax.read_timestamp(told_at))
        for table, kind, rule, severity, owner, since, told_at in store.execute(query)
    ]


def replace_told(store: Store, tables: Collection[str], told: Sequence[Told]) -> None:
    """All rows of these tables."""
    names = sorted(tables)
    with store.transaction():
        for start in range(0, len(names), PER_STATEMENT):
            listed = store.syntax.constants(names[start : start + PER_STATEMENT])
            store.execute(f"DELETE FROM {store.schema}.alert WHERE table_name IN ({listed})")
        store.insert("alert", [item._asdict() for item in told])
