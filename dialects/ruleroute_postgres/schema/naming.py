"""The names that PostgreSQL gives to constraints and indexes that were created without one."""

from collections.abc import Container, Sequence
from itertools import count

from ruleroute.draft import DraftTable, columns_of
from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Unique
from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Constraint
from ruleroute_postgres.text import MAX_NAME_BYTES, clip


def default_name(table: str, constraint: Constraint, taken: Container[str]) -> str:
    match constraint.condition:
        case Unique() | Exclusion() as key:
            return free_name(table, *name_words(key), taken)
        case ForeignKey(columns):
            return free_name(table, "_".join(columns), "fkey", taken)
    read = columns_of(constraint)
    return free_name(table, read.pop() if len(read) == 1 else "", "check", taken)


def name_words(key: Unique | Exclusion) -> tuple[str, str]:
    """What follows the table's name in that of its index."""
    if isinstance(key, Unique) and key.primary:
        return "", "pkey"
    label = "excl" if isinstance(key, Exclusion) else "idx" if key.index else "key"
    return key_words([*(_title(part.tree) for part in key.keys), *key.include]), label


def not_null_named(table: DraftTable, name: str) -> str | None:
    """The column whose NOT NULL has this name. One that PostgreSQL 18 made up starts with the table's name then."""
    if constraint := table.constraint(name):
        return constraint.condition.column if isinstance(constraint.condition, NotNull) else None
    exact = [
        c.name for c in table.columns.values() if name == (c.not_null_name or not_null_name(table.name.name, c.name))
    ]
    return max(exact or [c for c in table.columns if name.endswith(f"_{c}_not_null")], key=len, default=None)


def not_null_name(table: str, column: str, taken: Container[str] = ()) -> str:
    return free_name(table, column, "not_null", taken)


def free_name(first: str, second: str, label: str, taken: Container[str]) -> str:
    return next(name for n in count() if (name := _joined(first, second, f"{label}{n or ''}")) not in taken)


def key_words(titles: Sequence[str | None]) -> str:
    words: list[str] = []
    for title in titles:
        words.append(next(word for n in count() if (word := f"{title or 'expr'}{n or ''}") not in words))
    return "_".join(words)


def _joined(first: str, second: str, label: str) -> str:
    """`first_second_label`, where the longer of the two gives way until the whole fits."""
    sizes = [len(first.encode()), len(second.encode())]
    while sum(sizes) > MAX_NAME_BYTES - len(label) - 1 - bool(second):
        sizes[sizes[0] <= sizes[1]] -= 1
    return "_".join(filter(None, [clip(first, sizes[0]), clip(second, sizes[1]), label]))


def _title(node: Node) -> str | None:
    """What the server would call the expression as an output column."""
    if node.op in (Op.NAME, Op.OWN, Op.CALL):
        return node.text
    if node.op is Op.CAST:
        return _title(node.args[0]) or node.args[1].text.removesuffix("[]")
    if node.op is Op.SPECIAL and node.text in ("collate", "element", "slice"):
        return _title(node.args[0])
    return "case" if node.op is Op.CASE else None
