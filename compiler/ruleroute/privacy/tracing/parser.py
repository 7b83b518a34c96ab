"""Has sqlglot parse a statement, and leave its calls as they are written."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from ruleroute.engine.capabilities import TracesLineage
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.registry import named
from ruleroute.model.expression import SqlError


@contextmanager
def quietly() -> Iterator[None]:
    """What sqlglot would log, and a tree of a shape that was not foreseen, become a column's reason."""
    logger = logging.getLogger("sqlglot")
    was = logger.disabled
    logger.disabled = True
    try:
        yield
    except ParseError as error:
        said = error.errors[0] if error.errors else {}
        raise SqlError(f"the query cannot be parsed, at {str(said.get('highlight'))[:40]!r}") from None
    except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise SqlError(f"the query cannot be traced: {' '.join(str(error).split())[:80]}") from None
    finally:
        logger.disabled = was


def parse(sql: str, dialect: Dialect) -> exp.Expr:
    """sqlglot would take a user's function for another engine's of that name, and drop some arguments."""
    reader = sqlglot.Dialect.get_or_raise(TracesLineage.of(dialect).lineage.parser)
    tokens = reader.tokenize(sql)
    for token in tokens:
        token.comments = ["sqlglot.anonymous"] if token.token_type is TokenType.R_PAREN else []
    trees = [tree for tree in reader.parser().parse(tokens, sql) if tree]
    if len(trees) != 1:
        raise SqlError("it is not one statement; end each with a semicolon")
    for node in trees[0].walk():
        node.comments = None
    return trees[0]


def folded(identifier: exp.Expr, dialect: Dialect) -> str:
    if not isinstance(identifier, exp.Identifier) or identifier.quoted:
        return identifier.name
    name = _fold(identifier.name, dialect.name)
    for flag, prefix in TracesLineage.of(dialect).lineage.temporary_prefixes.items():
        if identifier.args.get(flag):
            return prefix + name
    return name


@lru_cache(maxsize=1 << 14)
def _fold(name: str, dialect: str) -> str:
    try:
        return named(dialect).language.parse_name(name)[0] if re.fullmatch(r"[\w$]+", name) else name
    except SqlError:
        return name.lower()
