"""The names that PostgreSQL gives to constraints and indexes that were created without one."""

from collections.abc import Container, Sequence

from ruleroute.model.conditions import Exclusion, ForeignKey, NotNull, Unique
from ruleroute.model.expression import Node, Op
from ruleroute.model.schema import Constraint
from ruleroute.rules.draft import DraftTable, columns_of
from ruleroute_postgres.sql.text import MAX_NAME_BYTES, clip


def default_name(table: str, constraint: Constraint, taken: Container[str]) -> str:
    match constraint.condition:
        case Unique() | Exclusion() as key:
            return free_name(table, *name_words(key), taken)
        case ForeignKey(columns):
            return free_name(table, "_".join(columns), "fkey", taken)
    read = columns_of(constraint)
    only_column = read.pop() if len(read) == 1 else ""
    return free_name(table, only_column, "check", taken)


def name_words(key: Unique | Exclusion) -> tuple[str, str]:
    """What follows the table's name in that of its index."""
    if isinstance(key, Unique) and key.primary:
        return "", "pkey"
    if isinstance(key, Exclusion):
        label = "excl"
    elif key.index:
        label = "idx"
    else:
        label = "key"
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
    name = _joined(first, second, label)
    number = 0
    while name in taken:
        number += 1
        name = _joined(first, second, f"{label}{number}")
    return name


def key_words(titles: Sequence[str | None]) -> str:
    words: list[str] = []
    for title in titles:
        word = stem = title or "expr"
        number = 0
        while word in words:
            number += 1
            word = f"{stem}{number}"
        words.append(word)
    return "_".join(words)


def _joined(first: str, second: str, label: str) -> str:
    """`first_second_label`, where the longer of the two gives way until the whole fits."""
    first_size = len(first.encode())
    second_size = len(second.encode())
    underscores = 2 if second else 1
    while first_size + second_size > MAX_NAME_BYTES - len(label) - underscores:
        if first_size > second_size:
            first_size -= 1
        else:
            second_size -= 1
    parts = (clip(first, first_size), clip(second, second_size), label)
    return "_".join(part for part in parts if part)


def _title(node: Node) -> str | None:
    """What the server would call the expression as an output column."""
    if node.op in (Op.NAME, Op.OWN, Op.CALL):
        return node.text
    if node.op is Op.CAST:
        return _title(node.args[0]) or node.args[1].text.removesuffix("[]")
    if node.op is Op.SPECIAL and node.text in ("collate", "element", "slice"):
        return _title(node.args[0])
    return "case" if node.op is Op.CASE else None
