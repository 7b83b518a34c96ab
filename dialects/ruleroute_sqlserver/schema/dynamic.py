"""Finds the strings of a batch that may be executed, as opposed to printed, raised or stored."""

from collections.abc import Collection, Iterator, Sequence

from ruleroute_sqlserver.language.tokens import Token
from ruleroute_sqlserver.schema.elements import STARTERS

# The system procedures that run an argument. Of a user's procedure that is assumed, unless its body is known.
_RUNNERS = ("sp_executesql", "sp_sqlexec", "sp_prepexec", "sp_msforeachtable", "sp_msforeachdb", "xp_cmdshell")
_MESSAGES = ("PRINT", "RAISERROR", "THROW")
_STORING = ("INSERT", "UPDATE", "MERGE", "SELECT")


def executed_strings(tokens: Sequence[Token], inert_procedures: Collection[str]) -> list[Token]:
    """Goes back from each EXEC through the statements that set its variables."""
    statements = [statement for statement in _statements(tokens) if statement[0].key not in _MESSAGES]
    reaching = [statement for statement in statements if _runs_text(statement, inert_procedures)]
    others = [statement for statement in statements if not _runs_text(statement, inert_procedures)]
    followed = 0
    while followed < len(reaching):
        new = reaching[followed:]
        followed = len(reaching)
        variables = {token.key for statement in new for token in statement if token.key.startswith("@")}
        reads_rows = any(token.key in ("FROM", "FETCH") for statement in new for token in statement)
        pending = others
        others = []
        for statement in pending:
            stores = any(token.key in _STORING for token in statement)
            if _sets(statement, variables) or (reads_rows and stores):
                reaching.append(statement)
            else:
                others.append(statement)
    return [token for statement in reaching for token in statement if token.kind == "string"]


def _statements(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    statement: list[Token] = []
    depth = cases = 0
    for token in tokens:
        # The SET of an UPDATE goes on with it.
        continues = token.key == "SET" and statement and statement[0].key == "UPDATE"
        if token.key in STARTERS and statement and not (depth or cases or continues):
            yield statement
            statement = []
        statement.append(token)
        depth += {"(": 1, ")": -1}.get(token.key, 0)
        cases = max(cases + {"CASE": 1, "END": -1}.get(token.key, 0), 0)
    if statement:
        yield statement


def _runs_text(statement: Sequence[Token], inert_procedures: Collection[str]) -> bool:
    if statement[0].key not in ("EXEC", "EXECUTE"):
        return False
    names = {token.text.lower() for token in statement[1:] if token.kind in ("word", "name")}
    if names.intersection(_RUNNERS) or [token.key for token in statement[1:2]] == ["("]:
        return True
    return not any(name in inert_procedures or name.endswith("extendedproperty") for name in names)


def _sets(statement: Sequence[Token], variables: Collection[str]) -> bool:
    """True unless the opposite is certain."""
    assigns = statement[0].key in ("DECLARE", "SET", "SELECT", "FETCH", "UPDATE", "EXEC", "EXECUTE", "CREATE", "ALTER")
    return assigns and any(token.key in variables for token in statement)
