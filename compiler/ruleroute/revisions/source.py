"""Steps as the Python of a revision, which needs only Alembic's `op` and SQLAlchemy as `sa`."""

import re
from collections.abc import Sequence

from ruleroute.diagnostics import printable
from ruleroute.model.steps import Block

MARKER = "autocommit_block"

# SQLAlchemy takes :name for a parameter even inside a string, and \: for a colon.
_LOOKS_BOUND = re.compile(r"\\:|(?<![:\w]):[\w$]")
_PERCENT_GUARD = [
    'if op.get_context().as_sql and op.get_context().dialect.paramstyle in ("format", "pyformat"):',
    """    raise RuntimeError("--sql would double each %: give env.py dialect_opts={'paramstyle': 'named'}")""",
]


def python_lines(blocks: Sequence[Block], heading: str) -> list[str]:
    lines = _comment(heading)
    lines += _PERCENT_GUARD * any("%" in sql for b in blocks for sql in (*b.statements, b.trial or ""))
    lines += ["# Each statement commits on its own, so no scan runs under an earlier lock, and can be run again."]
    lines += [f"with op.get_context().{MARKER}():"]
    for number, block in enumerate(blocks):
        body = [line for sql in block.statements for line in _call("op.execute(", sql, ")")]
        if block.excuse and block.trial:
            raising = f'raise RuntimeError(f"{{type(error.orig).__name__}}: " + {block.excuse!r}) from None'
            offline = ["if op.get_context().as_sql:", *indented(_call("op.execute(", block.trial, ")"))]
            body = [*offline, "try:", *indented(body), "except sa.exc.DBAPIError as error:", *indented([raising])]
        if block.question:
            body = [
                *_call("if op.get_context().as_sql or op.get_bind().scalar(sa.text(", block.question, ")):"),
                *indented(body),
            ]
        lines += [""] * bool(number) + indented([*_comment(block.comment), *body])
    return lines


def indented(lines: Sequence[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _comment(text: str) -> list[str]:
    return ["# " + printable(line) for line in text.split("\n") if line]


def _call(opening: str, sql: str, closing: str) -> list[str]:
    """The dialect has kept line breaks out of constants, so indenting the text leaves its meaning alone."""
    if _LOOKS_BOUND.search(sql):
        sql = sql.replace(":", "\\:")
    if "\n" not in sql:
        return [f'{opening}"{_escaped(sql, chr(34))}"{closing}']
    raw = "\\" in sql and '"""' not in sql and sql.replace("\n", "").isprintable()
    lines = [line.rstrip(" ") if raw else _escaped(line, '"""').rstrip(" ") for line in sql.split("\n")]
    return [f'{opening}{"r" * raw}"""', *indented(lines), f'"""{closing}']


def _escaped(text: str, quotes: str) -> str:
    text = text.replace("\\", "\\\\").replace(quotes, '\\"' * len(quotes))
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
