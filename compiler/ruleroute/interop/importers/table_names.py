"""The tables that a test's rules read must be those that the other tool read."""

import re
from collections import Counter

from ruleroute.interop.importers.draft import Draft, Settings, Test
from ruleroute.interop.importers.forms import INERT, SOURCE
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName

_SQL_KEYS = ("query", "check", "fail_when", "where")
# After these words FROM names no table.
_NO_TABLE = r"(?i:\bdistinct\s+from\b|\bextract\s*\(\s*\w+\s+from\b)"


def with_schemas(draft: Draft, test: Test, rule: Settings) -> Settings:
    """A rule file looks for a bare name in the engine's default schema. Raises SqlError."""
    if test.schema in (None, draft.dialect.default_schema):
        return rule
    texts = {key: text for key in _SQL_KEYS if isinstance(text := rule.get(key), str)}
    return rule | {key: _qualified(draft, text, str(test.schema), key == "query") for key, text in texts.items()}


def _qualified(draft: Draft, sql: str, schema: str, is_query: bool) -> str:
    language = draft.dialect.language

    def bare_names(text: str) -> set[str]:
        query = text.replace(SOURCE, "s.t") if is_query else f"SELECT 1 AS n WHERE {text}"
        return {language.name_key(name[0]) for name in language.read_query(query)[1] if len(name) == 1}

    def qualify(found: re.Match[str]) -> str:
        if found[1] and language.name_key(draft.parts(found[2])[-1]) in bare:
            return f"{found[1]}{language.quote(schema)}.{found[2]}"
        return found[0]

    if not (bare := bare_names(sql)):
        return sql
    draft.used.add("--schema")
    sql = re.sub(rf"""{INERT}|{_NO_TABLE}|(\b(?i:from|join)\s+)("[^"]+"|\[[^]]+]|[\w$]+)(?![\w$.(])""", qualify, sql)
    if left := bare_names(sql):
        raise SqlError(f"its SQL names {min(left)} without a schema; write {schema}.{min(left)}")
    return sql


def elsewhere(draft: Draft) -> dict[TableName, str]:
    """Rules run in one database, the one with the most tests. Gives the other tables, each with the reason."""
    uses = Counter(name for test in draft.tests if test.table for name in draft.databases.get(test.table, ()) if name)
    main = max(sorted(uses), key=uses.__getitem__, default=None)
    reasons = {}
    for table, names in draft.databases.items():
        if len(names) > 1:
            reasons[table] = f"{table} stands for tables in several databases; import each database's tests apart"
        elif main and names - {main, ""}:
            reasons[table] = f"{table} is in the database {min(names)}, and most of the tests are in {main}"
    return reasons
