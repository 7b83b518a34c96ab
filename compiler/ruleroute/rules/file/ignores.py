"""Reads the findings that a rule file tells the audit to pass over."""

from ruleroute.diagnostics import Diagnostics, refusal
from ruleroute.model.codes import Code
from ruleroute.model.rules import Ignore
from ruleroute.rules.file import fields as read
from ruleroute.rules.file.document import Value
from ruleroute.rules.file.fields import Fields

IGNORE_KEYS = ("code", "table", "columns", "reason")
_EXAMPLE = "{code: missing-foreign-key, table: audit_log, reason: Outlives its users}"


def read_ignores(file: Fields) -> list[Ignore]:
    if not (section := file.get("audit", lambda value: read.mapping(value, f"ignore: [{_EXAMPLE}]"))):
        return []
    fields = Fields(section, file.found)
    fields.allow(["ignore"])
    ignores = []
    for item in fields.get("ignore", read.items) or ():
        with fields.reporting():
            ignores.append(_read_ignore(item, file.found))
    return ignores


def _read_ignore(item: Value, found: Diagnostics) -> Ignore:
    fields = Fields(read.mapping(item, _EXAMPLE), found)
    fields.allow(IGNORE_KEYS)
    code = fields.get("code", read.choice("code", {code.value: code.value for code in Code}))
    table = fields.get("table", read.text)
    reason = fields.get("reason", read.text)
    if not fields.failed and not (reason and (code or table)):
        raise refusal("an ignore needs a `reason`, and a `code` or a `table`", item.place, f"For example: {_EXAMPLE}")
    return Ignore(code or "*", table or "*", tuple(fields.each("columns", read.text)), reason or "", item.place)
