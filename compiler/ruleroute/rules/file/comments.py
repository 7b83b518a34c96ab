"""Tells a YAML comment from SQL's `#` operator, at which YAML cuts an unquoted predicate short."""

import re
from dataclasses import replace

from ruleroute.engine.language import Language
from ruleroute.model.expression import Expression, Op, SqlError
from ruleroute.rules.file.document import Scalar

_ENDS_IN_CONSTANT = re.compile(r"(?:(?<![\w.])[\d.]+|'|\b(?:null|true|false))$", re.I)
# Words alone are prose until the schema shows that they are columns.
_LOOKS_LIKE_SQL = re.compile(r"#\s*(?:[\d('\"]|b')|#[>-]|.*[=<>]", re.I)


def uncut(scalar: Scalar, language: Language) -> Expression | None:
    """The line read as SQL, where only the schema can say whether that was meant.

    Raises InputError where it plainly was.
    """
    comment = scalar.rest.strip()
    if not comment.startswith("#"):
        return None
    # A real comment may follow the operator, so the longest start that parses counts.
    ends = [len(scalar.rest), *reversed([m.start() for m in re.finditer(r"\s#", scalar.rest)][1:])]
    for end in ends:
        tail = scalar.rest[:end].rstrip()
        try:
            whole = replace(language.parse(scalar.text + tail), place=scalar.place)
        except SqlError:
            continue
        if not _parses(scalar.text, language):
            raise whole.cut_at(len(scalar.text))
        if whole.tree.op is Op.OPERATOR and whole.tree.text == "#" and not re.match(r"\s*#\s*\d+$", tail):
            return None
        if _ENDS_IN_CONSTANT.search(scalar.text) and not re.search(r"[=<>]", tail):
            return None
        if _LOOKS_LIKE_SQL.match(tail.strip()):
            raise whole.cut_at(len(scalar.text))
        return whole
    return None


def _parses(text: str, language: Language) -> bool:
    try:
        language.parse(text)
    except SqlError:
        return False
    return True
