"""What T-SQL's patterns, collations and functions of text mean, as a typed tree."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ruleroute.model.expression import Node, Op
from ruleroute.model.typed import ColumnRef, Constant, Match, Operation, Typed
from ruleroute.model.value_types import BOOLEAN, INTEGER, TEXT, TEXTS, Family
from ruleroute.sql.expressions.nodes import constant, converted, integer, made, origin, refused, whole_number
from ruleroute.sql.expressions.typer import Typer
from ruleroute_sqlserver.language import patterns
from ruleroute_sqlserver.language.typer_types import declared

CASE_MATTERS = "{engine} tells capitals apart, where SQL Server's usual collations do not"
_RANGES = "a range in a LIKE pattern follows SQL Server's collation, and here takes only its own code points"
_BLANKS = "SQL Server's LIKE ignores trailing blanks in a varchar, but not in an nvarchar; here they count"
_UNFILLED = "a char(n) keeps its filling through ISNULL, COALESCE and CASE on SQL Server, and loses it here"

# These give the same with a char(n)'s padding as without, as far as a comparison can tell.
_BLIND_TO_PADDING = {
    "lower": Operation.LOWER,
    "upper": Operation.UPPER,
    "trim": Operation.TRIM,
    "ltrim": Operation.TRIM_START,
    "rtrim": Operation.TRIM_END,
}
_SEE_PADDING = ("reverse", "left", "right", "substring", "charindex", "replace")
FUNCTIONS = (*_BLIND_TO_PADDING, *_SEE_PADDING, "len", "isjson")


class Uncollated(NamedTuple):
    nodes: list[Node]
    # What their COLLATE says; None if there is none.
    ignore_case: bool | None


def _is_collate(node: Node) -> bool:
    return node.op is Op.SPECIAL and node.text == "collate"


def uncollated(nodes: Sequence[Node]) -> Uncollated:
    ignore_case = None
    for node in filter(_is_collate, nodes):
        collation = node.name[0]
        if not re.search(r"_bin2?(_|$)|_c[si]_as", collation):
            raise refused(node, f"the collation {collation}")
        ignore_case = "_ci_" in collation
    return Uncollated([node.args[0] if _is_collate(node) else node for node in nodes], ignore_case)


def case_of_columns(values: Sequence[Typed]) -> bool | None:
    """Whether their collation ignores case; None where that is left to a server."""
    known = (part.type.ignores_case for value in values for part in value.walk())
    return next((ignores for ignores in known if ignores is not None), None)


def has_case(nodes: Sequence[Node]) -> bool:
    """Whether a collation that ignores case could find more of them equal."""
    texts = [node.text for node in nodes if node.op is Op.STRING]
    if len(texts) < len(nodes) - 1:
        return True
    function = nodes[0].text if nodes[0].op is Op.CALL else None
    if function == "upper":
        return any(text != text.upper() for text in texts)
    if function == "lower":
        return any(text != text.lower() for text in texts)
    return any(text.lower() != text.upper() for text in texts)


def _regex_match(node: Node, value: Typed, regex: str, *, ignore_case: bool, dot_all: bool = True) -> Match:
    pattern = Constant(Operation.CONSTANT, TEXT, (), origin(node), regex, regex, quoted=True)
    return Match(Operation.REGEX, BOOLEAN, (value, pattern), origin(node), ignore_case=ignore_case, dot_all=dot_all)


def like(typer: Typer, node: Node) -> Match:
    """Its classes make it a regular expression."""
    (subject, pattern, *escape), ignore_case = uncollated(node.args)
    if any(arg.op is not Op.STRING for arg in (pattern, *escape)):
        raise refused(node, "a pattern that is not a constant")
    regex = patterns.like_as_regex(pattern.text, escape[0].text if escape else "")
    value = typer.value(subject)
    if regex is None:
        raise refused(pattern, f"the pattern '{pattern.text}'")
    if value.family not in (*TEXTS, Family.UNKNOWN):
        raise refused(pattern, "LIKE on this type")
    if ignore_case is None:
        ignore_case = case_of_columns([value])
    if ignore_case is None and has_case([subject, pattern]):
        typer.note(CASE_MATTERS)
    is_binary = any("_bin" in arg.name[0] for arg in node.args if _is_collate(arg))
    if re.search(r"\[[^]]*[^\W\d]-", pattern.text) and not is_binary:
        typer.note(_RANGES)
    # Trailing blanks count if either side is Unicode.
    is_unicode = pattern.sugared or declared(value) == "nvarchar"
    if not is_unicode and (value.family is Family.PADDED or declared(value) == "varchar"):
        regex += " *"
    elif not is_unicode and not regex.endswith(".*"):
        typer.note(_BLANKS)
    return _regex_match(node, value, patterns.anchored(regex), ignore_case=bool(ignore_case))


def regexp_like(typer: Typer, node: Node) -> Match:
    if len(node.args) < 2 or any(arg.op is not Op.STRING for arg in node.args[1:]):
        raise refused(node)
    subject, pattern, *options = node.args
    flags = set("".join(option.text for option in options))
    if not patterns.shared_regex(pattern.text) or not flags <= {"c", "i", "s"} or flags >= {"c", "i"}:
        raise refused(node)
    return _regex_match(node, typer.value(subject), pattern.text, ignore_case="i" in flags, dot_all="s" in flags)


def with_padding(typer: Typer, node: Node, value: Typed) -> Typed:
    if value.family is Family.PADDED:
        return made(node, Operation.WITH_PADDING, TEXT, value)
    is_choice = node.op is Op.CASE or (node.op is Op.CALL and node.text in ("coalesce", "isnull"))
    if is_choice and any(isinstance(part, ColumnRef) and part.family is Family.PADDED for part in value.walk()):
        typer.note(_UNFILLED)
    return converted(value, TEXT)


def function(typer: Typer, node: Node) -> Typed:
    name = node.text
    others = list(node.args)
    subject = others.pop(1 if name == "charindex" and len(others) > 1 else 0)
    value = typer.value(subject, Family.TEXT)
    if value.family not in (*TEXTS, Family.UNKNOWN):
        raise refused(node)
    if name in _SEE_PADDING:
        return _of_padded_text(typer, node, with_padding(typer, subject, value), others)
    if others:
        raise refused(node)
    text = converted(value, TEXT)
    if name == "len":
        return made(node, Operation.LENGTH, INTEGER, made(node, Operation.TRIM_END, TEXT, text))
    if name == "isjson":
        return converted(made(node, Operation.IS_JSON_CONTAINER, BOOLEAN, text), INTEGER)
    return made(node, _BLIND_TO_PADDING[name], TEXT, text)


def _of_padded_text(typer: Typer, node: Node, text: Typed, others: Sequence[Node]) -> Typed:
    match node.text, [whole_number(other) for other in others]:
        case "reverse", []:
            return made(node, Operation.REVERSE, TEXT, text)
        case "left", [int(count)] if count >= 0:
            return made(node, Operation.LEFT, TEXT, text, integer(node, count))
        case "right", [int(count)] if count >= 0:
            return made(node, Operation.RIGHT, TEXT, text, integer(node, count))
        case "substring", [int(start), int(count)] if count >= 0:
            return made(node, Operation.SUBSTRING, TEXT, text, integer(node, start), integer(node, count))
    if any(other.op is not Op.STRING for other in others):
        raise refused(node)
    words = [constant(other, TEXT, other.text) for other in others]
    first = next((arg.text for arg in node.args if arg.op is Op.STRING), "")
    if first.lower() != first.upper():
        typer.note(CASE_MATTERS)
    if node.text == "charindex" and len(words) == 1 and first:
        return made(node, Operation.POSITION, INTEGER, text, *words)
    if node.text == "replace" and len(words) == 2:
        return made(node, Operation.REPLACE, TEXT, text, *words)
    raise refused(node)
