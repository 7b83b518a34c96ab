"""Names, constants, and a few forms that DuckDB's SQL lacks."""

from collections.abc import Callable, Iterable, Mapping

from ruleroute.sql.syntax import only_if

# Names, texts and comments, inside which nothing is SQL.
QUOTED = r"""(?<!\w)[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|--[^\n]*|/\*.*?\*/"""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A file's name need not be Unicode."""
    return "'" + text.encode(errors="replace").decode().replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def select_list(values: Mapping[str, str]) -> str:
    """No longer than it must be, since DuckDB takes longer to plan a small run than to do it."""
    named = ((quote(name), sql) for name, sql in values.items())
    return ", ".join(sql if sql in (name, f"s.{name}") else f"{sql} AS {name}" for name, sql in named)


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def raising(test: str, message: str, value: str) -> str:
    """The value, or an error where the test is true. TRY cannot catch error(), so this is a cast that fails."""
    return only_if(f"CAST({only_if(test, literal(message))} AS BOOLEAN) IS NULL", value)


def let(name: str, value: str, body: Callable[[str], str]) -> str:
    """Computes a value once that is used several times."""
    variable = f"ruleroute_{name}"
    return f"list_transform([{value}], lambda {variable}: {body(variable)})[1]"
