"""Translates an expression between any two dialects: its own language types it, and the engine prints the tree."""

from collections.abc import Mapping

from ruleroute.engine.dialect import Dialect
from ruleroute.engine.language import Context, Translation
from ruleroute.model.expression import Node, SqlError
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Untranslatable
from ruleroute.sql.expressions.printer import LaterVersion


def _own_text(written_in: Dialect, engine: Dialect) -> str:
    one, other = sorted([written_in.name, engine.name])
    return f"give each engine its own text: `{{{one}: ..., {other}: ...}}`."


def translate(
    tree: Node, row: Mapping[str, Column], schema: Schema, written_in: Dialect, engine: Dialect, context: Context
) -> Translation:
    """`tree` is bound, and `row` has its own columns, if they are known.

    Raises SqlError, which names the construct, where the engine has no faithful form.
    """
    try:
        typed = written_in.language.typed(tree, row, schema, boolean=context.is_condition)
        printed = engine.printed(typed.tree, context)
    except LaterVersion as error:
        remedy = (
            f"Add --server-version {error.version}{error.proviso}. Or: rewrite it, or {_own_text(written_in, engine)}"
        )
        raise SqlError(f"{error.what} needs {engine.title} {error.version}", error.start, remedy) from None
    except Untranslatable as error:
        message = f"{error.what} has no faithful translation for {engine.title}"
        raise SqlError(
            message, error.start, error.remedy or f"Rewrite it, or {_own_text(written_in, engine)}"
        ) from None
    caveats = dict.fromkeys([*typed.caveats, *printed.caveats])
    titled = [caveat.format(language=written_in.title, engine=engine.title) for caveat in caveats]
    return Translation(printed.sql, tuple(titled))
