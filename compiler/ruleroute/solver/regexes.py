"""A LIKE pattern as a formula, and texts by which to try a regular expression.

Z3's own regular expressions can take minutes within its limit, so they are used only for what LIKE can say.
"""

from collections.abc import Iterator
from itertools import groupby
from random import Random

from ruleroute.solver.smt import LAST_CHARACTER, call, equal, string
from ruleroute.sql.expressions.patterns import ANY, Anchor, Character, Choice, Piece, Repeat, plainest

_SAMPLES = 6
_LONGEST = 2000
# From which a sample takes its characters, if it can.
_USUAL = ("a", "A", "0", "abcxyz", "ABCXYZ", "0159", " -_.")


def is_like(text: str, pattern: Choice) -> str | None:
    """Of a pattern that has only single characters and wildcards. None if the solver cannot hold one of those."""
    (pieces,) = pattern.options
    # A text for each run of characters, and None for each %.
    parts: list[str | Character | None] = []
    inner = (piece for piece in pieces if not isinstance(piece, Anchor))
    for is_plain, run in groupby(inner, key=lambda piece: isinstance(piece, Character) and piece != ANY):
        if is_plain:
            parts.append("".join(chr(piece.spans[0][0]) for piece in run if isinstance(piece, Character)))
        else:
            parts += (ANY if piece == ANY else None for piece in run)
    if pieces[-1] is not Anchor.END:
        parts.append(None)
    if any(isinstance(part, str) and max(map(ord, part)) > LAST_CHARACTER for part in parts):
        return None
    match parts:
        case []:
            return equal(call("str.len", text), "0")
        case [str() as start, None]:
            return call("str.prefixof", string(start), text)
        case [None, str() as end]:
            return call("str.suffixof", string(end), text)
    spelled = [call("str.to_re", string(p)) if isinstance(p, str) else "re.allchar" if p else "re.all" for p in parts]
    return call("str.in_re", text, call("re.++", *spelled) if len(spelled) > 1 else spelled[0])


def are_blanks(text: str) -> str:
    return call("str.in_re", text, call("re.*", call("str.to_re", string(" "))))


def samples(pattern: Choice, lengths: list[int]) -> Iterator[str]:
    """Texts that are likely to match, some of about these lengths; and near misses. They are always the same ones."""
    chance = Random(0)

    def sample(piece: Piece, more: int, usual: str) -> str:
        match piece:
            case Choice(options):
                return "".join(sample(part, more, usual) for part in chance.choice(options))
            case Repeat(item, least, most):
                count = least + more if most is None else min(least + more, most)
                made = ""
                while count and len(made) < _LONGEST:
                    made += sample(item, min(more, 1), usual)
                    count -= 1
                return made
            case Character(spans):
                inside = [char for char in usual + "a0A" if any(first <= ord(char) <= last for first, last in spans)]
                first, last = chance.choice(plainest(piece).spans)
                preferred = [char for char in inside if char in usual] or inside[:1]
                return chance.choice(preferred) if preferred else chr(min(chance.choice((first, last)), LAST_CHARACTER))
        return ""

    shortest = sample(pattern, 0, _USUAL[0])
    yield from (shortest, shortest[1:], shortest[:-1], f"{shortest}!", f"!{shortest}")
    for number, usual in enumerate(_USUAL):
        yield sample(pattern, number % 3, usual)
    has_choices = len(pattern.options) > 1 or any(isinstance(piece, Choice) for piece in pattern.options[0])
    for _ in range(_SAMPLES if has_choices else 0):
        yield sample(pattern, 1, _USUAL[0])
    for length in (*lengths, 30):
        yield sample(pattern, max(length + 1 - len(shortest), 0), _USUAL[0])


def has_match(text: str, pattern: Choice) -> bool:
    """Only to choose a candidate by. It never backtracks, as Python's own could for ever."""

    def ends(piece: Piece, starts: set[int]) -> set[int]:
        match piece:
            case Anchor():
                return starts & {0 if piece is Anchor.START else len(text)}
            case Character(spans):
                return {at + 1 for at in starts if at < len(text) and any(a <= ord(text[at]) <= b for a, b in spans)}
            case Repeat(item, least, most):
                for _ in range(least):
                    starts = ends(item, starts)
                reached = set(starts)
                for _ in range(len(text) if most is None else most - least):
                    if not (starts := ends(item, starts) - reached):
                        break
                    reached |= starts
                return reached
            case Choice(options):
                found: set[int] = set()
                for pieces in options:
                    rest = starts
                    for part in pieces:
                        rest = ends(part, rest) if rest else rest
                    found |= rest
                return found

    return bool(ends(pattern, set(range(len(text) + 1))))
