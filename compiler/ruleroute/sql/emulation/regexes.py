"""Writes a pattern in the part of Perl's syntax that RE2 and Java read alike."""

from ruleroute.sql.expressions.patterns import Anchor, Character, Choice, PatternError, Piece, Repeat, read_regex

_ANCHORS = {Anchor.START: r"\A", Anchor.END: r"\z"}
_COUNTS = {(0, None): "*", (1, None): "+", (0, 1): "?"}


def as_regex(pattern: Choice, *, only_ascii: bool = False) -> str:
    """With `only_ascii`, it is for texts that have no other character."""
    return "|".join("".join(_piece(piece, only_ascii) for piece in option) for option in pattern.options)


def _piece(piece: Piece, only_ascii: bool) -> str:
    match piece:
        case Anchor():
            return _ANCHORS[piece]
        case Choice():
            return f"(?:{as_regex(piece, only_ascii=only_ascii)})"
        case Repeat(item, least, most):
            return _piece(item, only_ascii) + _COUNTS.get((least, most), f"{{{least},{'' if most is None else most}}}")
        case Character(spans):
            if only_ascii:
                spans = tuple(span for span in spans if span[0] < 0x80) or spans[:1]
            parts = [_character(a) if a == b else f"{_character(a)}-{_character(b)}" for a, b in spans]
            return parts[0] if len(spans) == 1 and spans[0][0] == spans[0][1] else f"[{''.join(parts)}]"


def _character(code: int) -> str:
    return chr(code) if code < 0x80 and chr(code).isalnum() else f"\\x{{{code:x}}}"


def run_of_one_class(pattern: str) -> str:
    """For a pattern whose match is the same on every engine: one character or class, perhaps with +."""
    read = read_regex(pattern, ignore_case=False)
    match read.options:
        case [[Character()]]:
            return as_regex(read)
        case [[Repeat(Character(), 1, None)]] if pattern.endswith("+"):
            return as_regex(read)
    raise PatternError
