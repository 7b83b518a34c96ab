"""Names, constants, and a few forms that Spark's SQL lacks."""

import re
from collections.abc import Callable, Iterable, Mapping

# Names, texts and comments, inside which nothing is SQL.
QUOTED = r"""(?<!\w)[rR](?:'[^']*'|"[^"]*")|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""
_RAISES = ") THEN raise_error('a value is out of range, does not convert, or is divided by zero') ELSE ("


def quote(name: str) -> str:
    """Spark would put a setting's value for ${...}, even in a name. The run names its columns itself."""
    return "`" + name.replace("`", "``").replace("${", "$ {") + "`"


def literal(text: str) -> str:
    """A file's name need not be Unicode."""
    escaped = re.sub(r"[\\']", r"\\\g<0>", text.encode(errors="replace").decode())
    return "'" + re.sub(r"\$(?=\{)|[\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", escaped) + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def select_list(values: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {quote(name)}" for name, sql in values.items())


def matches(text: str, pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    return f"regexp_like({text}, {literal(whole)})"


def lowered(text: str) -> str:
    """A server goes letter by letter. Spark knows a final sigma, and gives the dotted I two characters."""
    return f"lower(translate({text}, '\u0130\u03a3', 'i\u03c3'))"


def any_of(tests: Iterable[str | None]) -> str | None:
    """None stands for a test that is never true."""
    given = list(dict.fromkeys(filter(None, tests)))
    if len(given) < 2:
        return given[0] if given else None
    middle = len(given) // 2  # Spark walks a long chain by recursion
    return f"({any_of(given[:middle])}) OR ({any_of(given[middle:])})"


def let(name: str, value: str, body: Callable[[str], str]) -> str:
    """Computes a value once that is used several times."""
    variable = f"ruleroute_{name}"
    return f"get(transform(array({value}), {variable} -> {body(variable)}), 0)"


def json_object(members: Iterable[tuple[str, str]]) -> str:
    listed = ", ".join(f"{literal(name)}, CAST({value} AS STRING)" for name, value in members)
    return f"to_json(named_struct({listed}), map('ignoreNullFields', 'false'))" if listed else "'{}'"


def guarded(raises: str | None, value: str) -> str:
    """The value, or an error where the test is true. Neither raises one by itself."""
    return f"CASE WHEN ({raises}{_RAISES}{value}) END" if raises else value


def unguarded(sql: str) -> tuple[str | None, str]:
    """The two again. Spark cannot catch an error, so this is how a run finds the rows that would raise it."""
    raises, found, value = sql.partition(_RAISES)
    if not (found and raises.startswith("CASE WHEN (") and value.endswith(") END")):
        return None, sql
    return raises.removeprefix("CASE WHEN ("), value.removesuffix(") END")
