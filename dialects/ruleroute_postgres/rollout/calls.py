"""SQL that a revision can say more briefly: as one of Alembic's operations, or as a call of a function of its own.

Any other text that is made of such SQL is plain SQL again, which a revision runs as it is.
"""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, Self

from ruleroute.model.names import TableName
from ruleroute.python_code import call, indented, is_plain, on_one_line, sql_string, string
from ruleroute_postgres.text import dollar_quoted, qualified, without_layout

Arguments = ParamSpec("Arguments")

# The functions that a revision may have to define, by name.
HELPERS: dict[str, str] = {}

# Reserved words that SQLAlchemy does not quote.
_UNQUOTED = ("collation", "concurrently", "lateral", "system_user", "tablesample")
_ANY_TABLE = TableName("{schema}", "{table}")


class Sql(str):
    python: str

    def __new__(cls, sql: str, python: str) -> Self:
        self = super().__new__(cls, sql)
        self.python = python
        return self


class Conjunction(str):
    tests: tuple[str, ...]

    def __new__(cls, *tests: str) -> Self:
        self = super().__new__(cls, "\nAND ".join(tests))
        self.tests = tuple(part for test in tests for part in parts_of(test))
        return self


def parts_of(condition: str | None) -> tuple[str, ...]:
    if isinstance(condition, Conjunction):
        return condition.tests
    return (condition,) if condition else ()


def negated(test: str) -> str:
    return Sql(f"NOT {test}", f'"NOT " + {test.python}') if isinstance(test, Sql) else f"NOT {test}"


def as_python(sql: str) -> str:
    """An expression that gives the SQL."""
    if isinstance(sql, Sql):
        return sql.python
    return sql_string(on_one_line(without_layout(sql)))


def is_ordinary(*names: str) -> bool:
    """Whether SQLAlchemy writes them as PostgreSQL needs them."""
    return all(re.fullmatch(r"[\w -]+", name, re.ASCII) and name not in _UNQUOTED for name in names)


def operation(sql: str, python: str, table: TableName, *names: str) -> str:
    return Sql(sql, python) if is_ordinary(table.schema, table.name, *names) else sql


def final_name(name: str) -> str:
    """A naming convention leaves it alone."""
    return call("op.f", string(name))


def helper(*, runs: bool) -> Callable[[Callable[Arguments, str]], Callable[Arguments, str]]:
    """A revision gets a function of the same name, which `runs` that SQL or else returns it.

    The SQL must have one form for all arguments. All but `sql` must stand in constants or quoted names.
    """

    def decorate(build: Callable[Arguments, str]) -> Callable[Arguments, str]:
        parameters = list(inspect.signature(build).parameters)
        HELPERS[build.__name__] = _source(build, parameters, runs=runs)

        @wraps(build)
        def built(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
            texts = [qualified(arg) if isinstance(arg, TableName) else str(arg) for arg in args]
            sql = build(*args, **kwargs)
            if all(map(_fits, parameters, texts)):
                return Sql(sql, call(build.__name__, *map(string, texts)))
            return sql

        return built

    return decorate


def _fits(parameter: str, text: str) -> bool:
    quotes = {"sql": "", "table": "'", "parent": "'", "mark": "'"}.get(parameter, "'\"")
    return is_plain(text) and not any(quote in text for quote in quotes)


def _source(build: Callable[..., str], parameters: list[str], *, runs: bool) -> str:
    sql = build(*(_ANY_TABLE if name == "table" else f"{{{name}}}" for name in parameters))
    sql = sql.replace(qualified(_ANY_TABLE), "{table}")
    if runs:
        sql = "DO " + dollar_quoted(" BEGIN\n" + "\n".join(indented(f"{sql};".split("\n"))) + "\nEND ")
    text = ('rf"""' if "\\" in sql else 'f"""') + sql + '"""'
    signature = ", ".join(f"{name}: str" for name in parameters)
    body = [f'"""{inspect.getdoc(build)}"""'] if build.__doc__ else []
    body += (f"op.execute({text})" if runs else f"return {text}").split("\n")
    return "\n".join([f"def {build.__name__}({signature}) -> {None if runs else 'str'}:", *indented(body)])
