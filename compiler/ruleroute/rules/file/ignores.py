"""Reads what a rule file tells `audit` and `lint` to pass over."""

from collections.abc import Sequence
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.model.codes import Code, LintCode
from ruleroute.model.rules import Ignore
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields


class Section(NamedTuple):
    name: str
    codes: Sequence[str]
    keys: tuple[str, ...]
    example: str


AUDIT = Section(
    "audit",
    list(Code),
    ("code", "group", "table", "columns", "reason"),
    "{code: missing-foreign-key, table: audit_log, reason: Outlives its users}",
)
LINT = Section(
    "lint",
    list(LintCode),
    ("code", "table", "rules", "reason"),
    "{code: redundant, table: orders, rules: [positive], reason: Has the clearer message}",
)


def read_ignores(file: Fields, section: Section) -> list[Ignore]:
    if not (written := file.get(section.name, lambda value: read.mapping(value, f"ignore: [{section.example}]"))):
        return []
    fields = Fields(written, file.found)
    fields.allow(["ignore"])
    ignores = []
    for item in fields.get("ignore", read.items) or ():
        with fields.reporting():
            ignores.append(_read_ignore(item, section, file.found))
    return ignores


def _reason(value: Value) -> str:
    if not read.scalar(value).text.strip():
        raise refusal("the reason is empty", value.place, "Say why this is left as it is.")
    return read.text(value)


def _read_ignore(item: Value, section: Section, found: Diagnostics) -> Ignore:
    fields = Fields(read.mapping(item, section.example), found)
    fields.allow(section.keys)
    code = fields.get("code", read.choice("code", {str(code): str(code) for code in section.codes}))
    table = fields.get("table", read.text)
    reason = fields.get("reason", _reason)
    group = fields.get("group", read.text)
    if group and not code:
        code = group.partition(":")[0]
        if code not in section.codes:
            raise refusal(f"{group!r} is not a group", item.place, "Copy its name from the audit's `ignore` line.")
    if not fields.failed and not (reason and (code or table)):
        remedy = f"For example: {section.example}"
        needs = [*([] if reason else ["a `reason`"]), *([] if code or table else ["a `code` or a `table`"])]
        raise refusal(f"an ignore needs {', and '.join(needs)}", item.place, remedy)
    columns, rules = (tuple(fields.each(key, read.text)) for key in ("columns", "rules"))
    return Ignore(code or "*", table or "*", columns, reason or "", item.place, rules, group or "*")
