"""Writes SQL as the Python of an Alembic revision."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ruleroute.diagnostics import printable
from ruleroute.model.steps import Code

AS_SQL = "op.get_context().as_sql"
AUTOCOMMIT = "with op.get_context().autocommit_block():"

# SQLAlchemy takes :name for a parameter even inside a string, and \: for a colon.
_LOOKS_BOUND = re.compile(r"\\:|(?<![:\w]):[\w$]")
_LONGEST_LINE = 200

REFUSE = """
def refuse(message: str) -> None:
    from alembic.util import CommandError

    raise CommandError(message) from None
"""
_HELPERS = {
    "refuse": REFUSE,
    "commit": """
def commit() -> None:
    try:
        with op.get_context().autocommit_block():
            pass
    except AssertionError:
        refuse(
            "This revision commits step by step, but env.py has a transaction open. Use engine.connect() there, not "
            "engine.begin(), and call connection.commit() after any statement that comes before context.configure()."
        )
""",
}
_PERCENT_CHECK = (
    f'if {AS_SQL} and op.get_context().dialect.paramstyle in ("format", "pyformat"):',
    """    refuse("--sql would double each percent sign: give env.py dialect_opts={'paramstyle': 'named'}")""",
)


def code(upgrade: Sequence[str], downgrade: Sequence[str], helpers: Mapping[str, str]) -> Code:
    """Of the helpers, by name, it takes those that are called."""
    upgrade = _with_percent_check(upgrade)
    downgrade = _with_percent_check(downgrade)
    known = {**_HELPERS, **helpers}
    used = set()
    unread = _without_comments([*upgrade, *downgrade])
    while unread:
        for name in re.findall(r"(?<![\w.])(\w+)\(", unread.pop()):
            if name in known and name not in used:
                used.add(name)
                unread.append(known[name])
    return Code("\n\n\n".join(source.strip() for name, source in known.items() if name in used), upgrade, downgrade)


def _with_percent_check(lines: Sequence[str]) -> tuple[str, ...]:
    if any("%" in line for line in _without_comments(lines)):
        return (*_PERCENT_CHECK, *lines)
    return tuple(lines)


def _without_comments(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not line.lstrip().startswith("#")]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def comment(text: str) -> str:
    return "# " + printable(text)


def is_plain(text: str) -> bool:
    """Whether it means the same wherever it is put into SQL that SQLAlchemy sends."""
    return text.isprintable() and not re.search(r"[\\$%]|^:|:$", text) and not _LOOKS_BOUND.search(text)


def string(text: str) -> str:
    """On one line, in the quotes that spare it most escapes."""
    fitting = (quotes for quotes in ('"', "'", '"""') if quotes not in text and not text.endswith(quotes[0]))
    quotes = next(fitting, '"')
    return f"{quotes}{_escaped(text, quotes)}{quotes}"


def sql_string(sql: str) -> str:
    return string(_unbound(sql))


def call(function: str, *arguments: str, **keywords: object) -> str:
    """The arguments are Python already. A keyword that is None, False or empty is left out."""
    given = (f"{key}={value}" for key, value in keywords.items() if value)
    return f"{function}({', '.join([*arguments, *given])})"


def running(function: str, sql: str) -> list[str]:
    """The dialect has kept line breaks out of constants, so the text's layout does not bear on its meaning."""
    joined = on_one_line(sql)
    if "\n" not in sql or (len(joined) <= _LONGEST_LINE and "\n" not in joined):
        return [call(function, sql_string(joined))]
    sql = _unbound(sql)
    lines = sql.split("\n")
    if "\\" in sql and '"""' not in sql and sql.replace("\n", "").isprintable():
        opening = 'r"""'
    else:
        opening = '"""'
        lines = [_escaped(line, '"""') for line in lines]
    return [f"{function}({opening}", *indented(line.rstrip(" ") for line in lines), '""")']


def on_one_line(sql: str) -> str:
    """Unless a line break may end a comment, or continue a string."""
    return sql if re.search(r"--|'\s*\n\s*'", sql) else re.sub(r"\n\s*", " ", sql)


def _unbound(sql: str) -> str:
    return sql.replace(":", "\\:") if _LOOKS_BOUND.search(sql) else sql


def _escaped(text: str, quotes: str) -> str:
    text = text.replace("\\", "\\\\").replace(quotes, f"\\{quotes[0]}" * len(quotes))
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
