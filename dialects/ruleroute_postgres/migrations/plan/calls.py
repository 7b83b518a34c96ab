"""SQL that a revision can say more briefly: as one of Alembic's operations, or as a call of a function of its own.

Any other text that is made of such SQL is plain SQL again, which a revision runs as it is.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec

from ruleroute.migrations.python_code import call, indented, is_plain, on_one_line, sql_string, string
from ruleroute.model.names import TableName
from ruleroute.model.steps import Call, Sql
from ruleroute_postgres.sql.text import dollar_quoted, qualified, without_layout

Arguments = ParamSpec("Arguments")

# The functions that a revision may have to define, by name.
HELPERS: dict[str, str] = {}

# Reserved words that SQLAlchemy does not quote.
_UNQUOTED = ("collation", "concurrently", "lateral", "system_user", "tablesample")
_ANY_TABLE = TableName("{schema}", "{table}")


def negated(test: Sql) -> Sql:
    if isinstance(test, Call):
        return Call(f"NOT {test.sql}", f'"NOT " + {test.python}')
    return f"NOT {test}"


def as_python(sql: Sql) -> str:
    """An expression that gives the SQL."""
    if isinstance(sql, Call):
        return sql.python
    return sql_string(on_one_line(without_layout(str(sql))))


def is_ordinary(*names: str) -> bool:
    """Whether SQLAlchemy writes them as PostgreSQL needs them."""
    return all(re.fullmatch(r"[\w -]+", name, re.ASCII) and name not in _UNQUOTED for name in names)


def operation(sql: str, python: str, table: TableName, *names: str) -> Sql:
    return Call(sql, python) if is_ordinary(table.schema, table.name, *names) else sql


def string_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(string, texts))}]"


def final_name(name: str) -> str:
    """A naming convention leaves it alone."""
    return call("op.f", string(name))


def helper(*, runs: bool) -> Callable[[Callable[Arguments, str]], Callable[Arguments, Sql]]:
    """A revision gets a function of the same name, which `runs` that SQL or else returns it.

    The SQL must have one form for all arguments. All but `sql` must stand in constants or quoted names.
    """

    def decorate(build: Callable[Arguments, str]) -> Callable[Arguments, Sql]:
        parameters = list(inspect.signature(build).parameters)
        HELPERS[build.__name__] = _source(build, parameters, runs=runs)

        @wraps(build)
        def built(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Sql:
            texts = [qualified(arg) if isinstance(arg, TableName) else str(arg) for arg in args]
            sql = build(*args, **kwargs)
            if all(map(_fits, parameters, texts)):
                return Call(sql, call(build.__name__, *map(string, texts)))
            return sql

        return built

    return decorate


def _fits(parameter: str, text: str) -> bool:
    quotes = {"sql": "", "table": "'", "parent": "'", "mark": "'"}.get(parameter, "'\"")
    return is_plain(text) and not any(quote in text for quote in quotes)


def _source(build: Callable[..., str], parameters: list[str], *, runs: bool) -> str:
    """The function for a revision: the SQL as an f-string, made by building it for placeholders."""
    placeholders = [_ANY_TABLE if name == "table" else f"{{{name}}}" for name in parameters]
    sql = build(*placeholders).replace(qualified(_ANY_TABLE), "{table}")
    if runs:
        block = "\n".join(indented(f"{sql};".split("\n")))
        sql = "DO " + dollar_quoted(f" BEGIN\n{block}\nEND ")
    prefix = "rf" if "\\" in sql else "f"
    text = f'{prefix}"""{sql}"""'
    statement = f"op.execute({text})" if runs else f"return {text}"
    body = statement.split("\n")
    if build.__doc__:
        body.insert(0, f'"""{inspect.getdoc(build)}"""')
    signature = ", ".join(f"{name}: str" for name in parameters)
    result = "None" if runs else "str"
    return "\n".join([f"def {build.__name__}({signature}) -> {result}:", *indented(body)])
