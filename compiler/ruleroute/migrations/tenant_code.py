"""Turns the Python of a stand-in's steps into loops over the tenants that a revision finds when it runs."""

import io
import json
import re
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from ruleroute.migrations.python_code import REFUSE, indented, string
from ruleroute.model.names import TableName
from ruleroute.model.steps import Code

# With a number. It needs quotes in every engine, so any name without a special character can take its place.
STAND_IN = "ruleroute-tenant-"
_STAND_IN = re.compile(rf"{STAND_IN}\d+")

_FINDING = '''
def find_tenants() -> dict:
    """The schemas, by a table and the entries that are for it there. With --sql they come from -x tenants=a,b."""
    import re
    from collections import defaultdict
    from fnmatch import fnmatchcase

    def fits(entry: str, schema: str) -> bool:
        matches, *excluded = (fnmatchcase(schema.lower(), pattern.lower()) for pattern in entry.split(" !"))
        return matches and not any(excluded)

    arguments = getattr(getattr(op.get_context().config, "cmd_opts", None), "x", None) or ()
    given = ",".join(x.removeprefix("tenants=") for x in arguments if x.startswith("tenants="))
    inspector = None
    if op.get_context().as_sql:
        schemas = [name.strip() for name in given.split(",") if name.strip()]
        if not schemas:
            refuse("With --sql this revision cannot look for the tenants. Name them all: alembic -x tenants=a,b ...")
    elif given:
        refuse("-x tenants is for --sql. On a database, this revision finds them all itself.")
    else:
        inspector = sa.inspect(op.get_bind())
        schemas = inspector.get_schema_names()
    tenants = defaultdict(list)
    for schema in sorted(set(schemas)):
        kinds = {table: tuple(e for e in known["entries"] if fits(e, schema)) for table, known in TENANTS.items()}
        kinds = {table: kind for table, kind in kinds.items() if kind}
        if not (kinds or inspector):
            refuse(f"{schema} is no tenant of this revision: it fits no pattern, or is left out.")
        tables = inspector.get_table_names(schema) if kinds and inspector else kinds
        for table in kinds.keys() & {name.lower() for name in tables}:
            if list(kinds[table]) not in TENANTS[table]["seen"]:
                refuse(
                    f"{schema}.{table} has rules that no tenant had when this revision was written. Write it again "
                    "against a database that has such a tenant."
                )
            if not re.fullmatch(r"[\\w@ -]+", schema):
                refuse(f"This revision cannot spell the schema {schema}. Leave it out with `exclude`, and use apply.")
            tenants[(table, *kinds[table])].append(schema)
    return tenants
'''


class Loop(NamedTuple):
    # What people call its tenants.
    pattern: str
    # Those that are for them.
    entries: tuple[str, ...]


class Entries(NamedTuple):
    """Of the rule file, for one table: each as a pattern for schemas, with ! before those that it leaves out."""

    entries: tuple[str, ...]
    # The combinations that the tenants at hand have.
    seen: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Loops:
    # By the stand-in's table.
    tables: dict[TableName, Loop] = field(default_factory=dict)
    entries: dict[str, Entries] = field(default_factory=dict)
    _used: set[str] = field(default_factory=set)

    def shown(self, text: str) -> str:
        patterns = {table.schema: loop.pattern for table, loop in self.tables.items()}
        return _STAND_IN.sub(lambda found: patterns.get(found[0], found[0]), text)

    def around(self, table: TableName, lines: Sequence[str]) -> list[str]:
        """The lines of a step on that table, for each of its tenants."""
        if table not in self.tables:
            return list(lines)
        self._used.add(table.name)
        key = ", ".join(map(string, (table.name.lower(), *self.tables[table].entries)))
        return [f"for tenant in tenants[{key}]:", *indented(_for_tenant("\n".join(lines)).split("\n"))]

    def finished(self, code: Code) -> Code:
        if not self._used:
            return code
        listed = (
            f"    {string(table.lower())}: {json.dumps(entries._asdict(), ensure_ascii=False)},\n"
            for table, entries in sorted(self.entries.items())
            if table in self._used
        )
        constant = (
            "# By table: the rules' patterns for schemas, with ! before what one leaves out, and the combinations\n"
            f"# of them that the steps are written for.\nTENANTS = {{\n{''.join(listed)}}}"
        )
        refuse = [] if "def refuse(" in code.helpers else [REFUSE.strip()]
        helpers = "\n\n\n".join(filter(None, [constant, code.helpers, *refuse, _FINDING.strip()]))
        return replace(code, helpers=helpers, upgrade=self._body(code.upgrade), downgrade=self._body(code.downgrade))

    def _body(self, lines: Sequence[str]) -> tuple[str, ...]:
        finding = (
            ["tenants = find_tenants()"] if any(line.lstrip().startswith("for tenant in ") for line in lines) else []
        )
        return (*finding, *map(self.shown, lines))


def _for_tenant(python: str) -> str:
    """With the variable `tenant` wherever a string has a stand-in."""
    starts = [0, *accumulate(len(line) + 1 for line in python.split("\n"))]
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(python).readline))):
        if token.type != tokenize.STRING or STAND_IN not in token.string:
            continue
        text = "f" + _STAND_IN.sub("{tenant}", token.string.replace("{", "{{").replace("}", "}}"))
        start, end = (starts[line - 1] + column for line, column in (token.start, token.end))
        python = python[:start] + ("tenant" if text == 'f"{tenant}"' else text) + python[end:]
    return python
