"""A mark is an extended property. These write it, and ask the catalog for it."""

import re
from typing import Literal, NamedTuple

from ruleroute.model.marks import ANY_ROLLOUT, PREFIX
from ruleroute.model.names import TableName
from ruleroute.model.steps import Existing
from ruleroute_sqlserver.text import literal, qualified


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
        statement = (
            f"EXEC sys.sp_{verb}extendedproperty N'ruleroute', {literal(_stored(mark or ''))},\n        {self.path}"
        )
        return [statement] * bool(mark)

    def unlabelling(self, start: str = PREFIX) -> str:
        return f"IF {self.has_mark(start)}\n        EXEC sys.sp_dropextendedproperty N'ruleroute', {self.path}"

    def has_mark(self, *starts: str) -> str:
        tests = " OR ".join(f"CAST(value AS nvarchar(4000)) LIKE {literal(start + '%')}" for start in starts)
        return f"EXISTS (SELECT 1 FROM sys.fn_listextendedproperty(N'ruleroute', {self.path})\n    WHERE {tests})"

    def exists(self, *tests: str) -> str:
        view = {"CONSTRAINT": "sys.objects", "INDEX": "sys.indexes", "COLUMN": "sys.columns"}[self.kind]
        owner = f"{'parent_' * (self.kind == 'CONSTRAINT')}object_id = OBJECT_ID({literal(qualified(self.table))})"
        return f"EXISTS (SELECT 1 FROM {view} WHERE {' AND '.join([owner, f'name = {literal(self.name)}', *tests])})"

    def stands_for(self, existing: Existing) -> str:
        """By its name and its mark, which tells it from its replacement."""
        mark = existing.mark
        # A key that is a constraint is listed among the indexes too.
        bare = ["is_unique_constraint = 0", "is_primary_key = 0"] * (self.kind == "INDEX")
        unmarked = f"{self.exists(*bare)}\n    AND NOT {self.has_mark(PREFIX)}"
        if mark is None:
            return unmarked
        rivals = [PREFIX + rival for rival in existing.namesakes]
        if existing.evidence == "seen":
            ours, rivals = self.has_mark(mark.any_rollout), [r for r in rivals if r.startswith(mark.any_rollout)]
        elif existing.evidence == "added":
            ours = self.has_mark(mark.this_rollout, f"{PREFIX}{'_' * len(mark.definition)} {ANY_ROLLOUT} ")
        else:  # the rule may have been reworded since its mark was made
            ours = self.has_mark(f"{PREFIX}%" + re.sub(r"[\[%_]", r"[\g<0>]", _stored(mark.owner)))
        if rivals:
            ours += f"\n    AND NOT {self.has_mark(*rivals)}"
        return ours + f"\n    OR {unmarked}" * (existing.evidence == "allowed")


def _stored(mark: str) -> str:
    """A procedure's argument must be a plain constant, and the mark's JSON can spell `$` another way."""
    return mark.replace("$", "\\u0024")
