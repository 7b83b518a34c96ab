"""How ruleroute knows its own work in a catalog. docs/migrations.md specifies these formats."""

import json
import re
from dataclasses import dataclass

from ruleroute.model.names import TableName, digest

PREFIX = "ruleroute/1 "
# The rollout of a constraint that was put back or renamed without its first mark being known.
ANY_ROLLOUT = "any"

_MARK = re.compile(rf"^{PREFIX}([0-9a-f]+) (\w+) (\{{.*\}})\r?$", re.M)


@dataclass(frozen=True, slots=True)
class Mark:
    """A line in the comment on what ruleroute creates."""

    # A hash of the project and of what the constraint does.
    definition: str
    # A hash of the plan that created it.
    rollout: str
    project: str | None
    rule: str
    # The name that its rule asked for. A person or a naming convention may have given it another.
    constraint: str
    # It only leads up to the constraint: a helper CHECK, or the index or foreign key of one partition.
    part: bool = False
    # Without a project: the rule file's name, less its suffix, and the folder that it was applied from.
    file: str | None = None
    folder: str | None = None
    # It, or the constraint that it replaced, was someone else's first, or the models declare it too.
    adopted: bool = False

    @staticmethod
    def within(comment: str | None) -> "Mark | None":
        found = _MARK.search(comment or "")
        if not found:
            return None
        definition, rollout, text = found.groups()
        try:
            fields = json.loads(text)
        except ValueError:
            return None
        if "rule" not in fields or "constraint" not in fields:
            return None
        file = str(fields["file"]) if "file" in fields else None
        folder = str(fields["folder"]) if "folder" in fields else None
        return Mark(
            definition,
            rollout,
            project=fields.get("project"),
            rule=str(fields["rule"]),
            constraint=str(fields["constraint"]),
            part=fields.get("part") is True,
            file=file,
            folder=folder,
            adopted=fields.get("adopted") is True,
        )

    @property
    def any_rollout(self) -> str:
        """How the mark of this same constraint starts, whichever plan created it."""
        return f"{PREFIX}{self.definition} "

    @property
    def this_rollout(self) -> str:
        return f"{self.any_rollout}{self.rollout} "

    @property
    def owner(self) -> str:
        """Text that the marks of this project hold, and no others."""
        if self.project:
            return f' {{"project": {json.dumps(self.project)}, "rule": '
        return ' {"rule": '

    def __str__(self) -> str:
        keys = ("project", "rule", "constraint", "part", "file", "folder", "adopted")
        return self.this_rollout + json.dumps({key: value for key in keys if (value := getattr(self, key))})


def with_mark(comment: str | None, mark: Mark | None) -> str | None:
    """The comment with this mark, or none, in place of the one that it has."""
    lines = []
    if comment:
        lines = [line for line in comment.split("\n") if not _MARK.match(line)]
    if mark:
        lines.append(str(mark))
    return "\n".join(lines) or None


def draft_name(table: TableName, definition: str) -> str:
    """For an index while it is built or removed, so that what a failure leaves can be told from anyone's work."""
    return f"ruleroute_{digest(f'{table} {definition}')}"


def is_draft(name: str | None) -> bool:
    return bool(re.fullmatch(r"ruleroute_[0-9a-f]{16}", name or ""))


def retired_name(project: str | None, table: TableName, name: str, rollout: str) -> str:
    """For a constraint that has given its name to its replacement. The new name records that it is to go."""
    return _retired(project) + digest(f"{table} {name} {rollout}", 8)


def is_retired(name: str | None, project: str | None) -> bool:
    return bool(re.fullmatch(_retired(project) + "[0-9a-f]{8}", name or ""))


def _retired(project: str | None) -> str:
    return f"ruleroute_old_{digest(project or '', 4)}"
