"""Works out whether the statements under an IF run."""

import re
from collections.abc import Sequence

from ruleroute_sqlserver.language.tokens import Token
from ruleroute_sqlserver.schema.elements import STARTERS
from ruleroute_sqlserver.schema.state import State

_ASKS_CATALOG = re.compile(r"SYS\w*|INFORMATION_SCHEMA|OBJECT_ID|TYPE_ID|COL_LENGTH|\w+PROPERTY")
# In a query on the catalog, these strings name a kind of object or a property, not an object.
_NOT_A_NAME = re.compile(r"u|v|p|f|c|d|pk|uq|is[a-z]+|base table|columnid|indexid|dbo")


def condition_end(tokens: Sequence[Token], start: int) -> int:
    """The position of the first statement after the IF, ELSE or WHILE at `start`."""
    depth = 0
    for position in range(start + 1, len(tokens)):
        key = tokens[position].key
        if key in STARTERS and not depth:
            return position
        if key in ("(", "CASE"):
            depth += 1
        elif key in (")", "END"):
            depth -= 1
    return len(tokens)


def block_end(tokens: Sequence[Token], start: int) -> int:
    """The position of the END that closes a BEGIN; or where the next statement starts, if there is no BEGIN."""
    if start >= len(tokens) or tokens[start].key != "BEGIN":
        return condition_end(tokens, start) - 1
    depth = 0
    for end in range(start, len(tokens)):
        key = tokens[end].key
        follows = tokens[end + 1].key if end + 1 < len(tokens) else ""
        if key == "CASE" or (key == "BEGIN" and not follows.startswith(("TRAN", "DISTRIB"))):
            depth += 1
        elif key == "END":
            depth -= 1
        if depth <= 0:
            return end
    return len(tokens)


def outcome(condition: Sequence[Token], governed: Sequence[Token], state: State) -> tuple[bool | None, bool | None]:
    """Whether to apply what stands under the IF, and what under its ELSE. None where that cannot be told."""
    keys = [token.key for token in condition]
    if "OR" in keys or any(key.startswith("@") for key in keys):
        return None, None
    if_missing = keys[:2] == ["NOT", "EXISTS"] or keys[-2:] == ["IS", "NULL"]
    if if_missing and any(
        re.search("(?i)migration|history", token.text) for token in condition if token.kind != "string"
    ):
        return True, False  # a migration that has not run yet, as none has in a new database
    schemas = {name.schema.lower() for name in state.tables}
    strings = (token.text.rpartition(".")[2].strip('[]"').lower() for token in condition if token.kind == "string")
    names = {name for name in strings if state.has_table(name) or not (name in schemas or _NOT_A_NAME.fullmatch(name))}
    if not names or not any(map(_ASKS_CATALOG.fullmatch, keys)):
        return None, None
    missing = names - state.objects_among(names)
    if not missing:
        return not if_missing, if_missing
    # Not every kind of object is tracked. But making or dropping the very one in question is safe either way.
    if missing & {token.text.lower() for token in governed}:
        return True, True
    return None, None
