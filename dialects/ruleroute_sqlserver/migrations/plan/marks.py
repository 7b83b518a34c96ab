"""A mark is an extended property. These write it, and ask the catalog for it."""

import re
from typing import Literal, NamedTuple

from ruleroute.model.marks import ANY_ROLLOUT, PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.steps import Existing
from ruleroute_sqlserver.sql.text import literal, qualified


class Part(NamedTuple):
    """Of a table."""

    table: TableName
    kind: Literal["CONSTRAINT", "INDEX", "COLUMN"]
    name: str

    @property
    def path(self) -> str:
        return (
            f"N'SCHEMA', {literal(self.table.schema)}, N'TABLE', {literal(self.table.name)}, N'{self.kind}', "
            f"{literal(self.name)}"
        )

    def labelling(self, mark: str | None, verb: str = "add") -> list[str]:
        if not mark:
            return []
        return [f"EXEC sys.sp_{verb}extendedproperty N'ruleroute', {literal(_stored(mark))},\n        {self.path}"]

    def unlabelling(self, start: str = PREFIX) -> str:
        return f"IF {self.has_mark(start)}\n        EXEC sys.sp_dropextendedproperty N'ruleroute', {self.path}"

    def has_mark(self, *starts: str) -> str:
        tests = " OR ".join(f"CAST(value AS nvarchar(4000)) LIKE {literal(start + '%')}" for start in starts)
        return f"EXISTS (SELECT 1 FROM sys.fn_listextendedproperty(N'ruleroute', {self.path})\n    WHERE {tests})"

    def exists(self, *tests: str) -> str:
        view = {"CONSTRAINT": "sys.objects", "INDEX": "sys.indexes", "COLUMN": "sys.columns"}[self.kind]
        table_id = "parent_object_id" if self.kind == "CONSTRAINT" else "object_id"
        owner = f"{table_id} = OBJECT_ID({literal(qualified(self.table))})"
        return f"EXISTS (SELECT 1 FROM {view} WHERE {' AND '.join([owner, f'name = {literal(self.name)}', *tests])})"

    def stands_for(self, existing: Existing) -> str:
        """By its name and its mark, which tells it from its replacement."""
        mark = existing.mark
        if mark is None:
            return self._is_unmarked()
        namesakes = [PREFIX + start for start in existing.namesakes]
        if existing.evidence == "seen":
            test = self.has_mark(mark.any_rollout)
            namesakes = [start for start in namesakes if start.startswith(mark.any_rollout)]
        elif existing.evidence == "added":
            any_definition = "_" * len(mark.definition)
            test = self.has_mark(mark.this_rollout, f"{PREFIX}{any_definition} {ANY_ROLLOUT} ")
        else:  # the rule may have been reworded since its mark was made
            test = self.has_mark(f"{PREFIX}%" + re.sub(r"[\[%_]", r"[\g<0>]", _stored(mark.owner)))
        if namesakes:
            test += f"\n    AND NOT {self.has_mark(*namesakes)}"
        if existing.evidence == "allowed":
            test += f"\n    OR {self._is_unmarked()}"
        return test

    def _is_unmarked(self) -> str:
        tests = []
        if self.kind == "INDEX":  # a key that is a constraint is listed among the indexes too
            tests = ["is_unique_constraint = 0", "is_primary_key = 0"]
        return f"{self.exists(*tests)}\n    AND NOT {self.has_mark(PREFIX)}"


def _stored(mark: str) -> str:
    """A procedure's argument must be a plain constant, and the mark's JSON can spell `$` another way."""
    return mark.replace("$", "\\u0024")
