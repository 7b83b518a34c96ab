"""Encodes the functions of text. Of most, little more than the length of their result is known.

To find a candidate all the same, a text that they read is tried on a few values, for which they can be foreseen.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from ruleroute.model.typed import ColumnRef, Comparison, Constant, Match, Operation, Typed
from ruleroute.model.value_types import TEXTS, Family
from ruleroute.solver.script import Script
from ruleroute.solver.smt import (
    BOOL,
    FALSE,
    INT,
    REAL,
    TEXT,
    all_of,
    any_of,
    call,
    choose,
    equal,
    implies,
    number,
    truth,
)
from ruleroute.solver.terms import Term, TermEncoder, strict

_MOST_BYTES = 4
_FEW = 8
_MOST_WORDS = 50
_LONGEST_TRIED = 300
_USUAL = ("a", "A", "0", "1", "", " ", " a", "a ", "Ab c", "\xe9")


class _Foreseen(NamedTuple):
    """What a formula is likely to be, given the value of another."""

    base: str
    of: Callable[[str], Any]


def text_term(text: str, family: Family, script: Script) -> Term:
    """Padded text is held without its padding."""
    text = text.rstrip(" ") if family is Family.PADDED else text
    return Term(TEXT, script.text(text), constant=text)


def _place(text: str) -> Fraction:
    """In the order that most collations have for plain words."""
    return sum(
        (Fraction(ord(char), 0x110000**at) for at, char in enumerate(f"{text.lower()}\0{text.swapcase()}"[:12])),
        Fraction(),
    )


def _substring(text: str, start: int, count: int | None = None) -> str:
    return text[max(start - 1, 0) : None if count is None else max(start + count - 1, 0)]


def _split_part(text: str, separator: str, place: int) -> str:
    parts = text.split(separator)
    return parts[place - (place > 0)] if abs(place) <= len(parts) else ""


_LIKELY: dict[Operation, Callable[..., str | int]] = {
    Operation.LOWER: str.lower,
    Operation.UPPER: str.upper,
    Operation.REVERSE: lambda text: text[::-1],
    Operation.TRIM: lambda text, characters=" ": text.strip(characters),
    Operation.TRIM_START: lambda text, characters=" ": text.lstrip(characters),
    Operation.TRIM_END: lambda text, characters=" ": text.rstrip(characters),
    Operation.REPLACE: str.replace,
    Operation.LEFT: lambda text, count: text[:count],
    Operation.RIGHT: lambda text, count: text[-count:] if count else "",
    Operation.SUBSTRING: _substring,
    Operation.SPLIT_PART: _split_part,
    Operation.CONCATENATE: lambda *texts: "".join(texts),
    Operation.POSITION: lambda text, part: text.find(part) + 1,
    Operation.OCTET_LENGTH: lambda text: len(text.encode(errors="replace")),
    Operation.CAST: int,
}


class TextEncoder(TermEncoder):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._foreseen: dict[str, _Foreseen] = {}

    def worth_trying(self, lengths: Sequence[int]) -> Iterable[str]:
        """Texts besides the usual ones, some of them of about these lengths."""
        return ()

    # Foresight

    def foresee(self, formula: str, text: str, of: Callable[[str], Any]) -> None:
        """`of` gives a text, a number or a truth value, or raises ValueError."""
        base, inner = self._foreseen.get(text) or (text, str)
        self._foreseen[formula] = _Foreseen(base, lambda tried: of(inner(tried)))

    def text_hints(self) -> list[str]:
        """For each text of which something is guessed: that it is one of those for which that can be foreseen."""
        if not self._foreseen:
            return []
        constants = [node for node in self._terms if isinstance(node, Constant)]
        patterns = {node.args[1] for node in self._terms if isinstance(node, Match)}
        words = [node.text for node in constants if node.family in TEXTS and node not in patterns][:_MOST_WORDS]
        sizes = (int(node.value) for node in constants if isinstance(node.value, Decimal))
        lengths = list(dict.fromkeys(size + more for size in sizes if 0 < size < _LONGEST_TRIED for more in (0, 1)))[
            :_FEW
        ]
        texts = [
            *self.worth_trying(lengths),
            *_USUAL,
            *(form for word in words for form in (word, word.lower(), word.upper())),
            *(form for word in words[:_FEW] for form in (f"a{word}", f"{word}a", f"a{word}a")),
            *(word.replace(other, "") for word in words[:_FEW] for other in words[:_FEW] if other),
            *(letter * length for length in lengths for letter in "aA"),
            *(str(length + less) for length in lengths for less in (0, -1)),
        ]
        bases = dict.fromkeys(base for base, _ in self._foreseen.values())
        return [
            self.script.named(BOOL, any_of(*(self._is(base, text) for text in dict.fromkeys(texts)))) for base in bases
        ]

    def _is(self, base: str, text: str) -> str:
        try:
            likely = {formula: of(text) for formula, (own, of) in self._foreseen.items() if own == base}
        except ValueError:
            return FALSE
        return all_of(
            equal(base, self.script.text(text)), *(equal(f, self._spelled(value)) for f, value in likely.items())
        )

    def _spelled(self, value: str | int | Fraction) -> str:
        if isinstance(value, str):
            return self.script.text(value)
        return truth(value) if isinstance(value, bool) else number(value)

    def function(self, node: Typed, args: Sequence[Term], *, raises: str = "") -> Term:
        """A guess, which can be foreseen if all operands but one text are constants."""
        varying = [at for at, arg in enumerate(args) if arg.constant is None]
        first = args[varying[0] if varying else 0]
        is_foreseen = len(varying) < 2 and first.sort == TEXT and node.operation in _LIKELY
        likely = first.value if first.sort == TEXT and node.family in TEXTS and not is_foreseen else None
        result = self.guessed(node, args, likely, raises=raises)
        if is_foreseen:
            constants = [int(arg.constant) if isinstance(arg.constant, Fraction) else arg.constant for arg in args]
            self.foresee(
                result.value,
                first.value,
                lambda text: _LIKELY[node.operation](*(text if given is None else given for given in constants)),
            )
        return result

    # Comparisons

    def equal_texts(self, node: Comparison, one: Term, other: Term) -> str:
        if not node.ignore_case:
            return equal(self._compared(node, 0, one), self._compared(node, 1, other))
        alike = equal(self._collated(one), self._collated(other))
        self.guess("the case of text", equal(alike, equal(one.value, other.value)))
        return alike

    def _compared(self, node: Comparison, at: int, text: Term) -> str:
        return self.unpadded(text) if node.padded and node.args[at].family is not Family.PADDED else text.value

    def unpadded(self, text: Term) -> str:
        script = self.script
        if isinstance(text.constant, str):
            return script.text(text.constant.rstrip(" "))
        rest = call(script.unknown(TEXT, "unpadded", INT), text.value)
        is_shorter = all_of(script.is_within(rest, 2**30), call("<", script.length(rest), script.length(text.value)))
        script.fact(choose(script.ends_in_blank(text.value), is_shorter, equal(rest, text.value)))
        script.fact(implies(script.ends_in_blank(rest), FALSE))
        self.guess("trailing blanks", equal(rest, text.value))
        return rest

    def _collated(self, text: Term) -> str:
        """Equal for texts that the collation takes for the same. Plain ones with other letters never are."""
        key = self.script.unknown(INT, "collated", INT)
        if not isinstance(text.constant, str):
            return call(key, text.value)
        written = text.constant.rstrip(" ")
        collated = call(key, self.script.text(written))
        if written.isascii() and written.isprintable():
            folded = call(self.script.unknown(TEXT, "folded", INT), collated)
            self.script.fact(equal(folded, self.script.text(written.lower())))
        return collated

    def text_below(self, node: Comparison, one: Term, other: Term) -> str | None:
        """Of an order that is not known, only that it is one is used."""
        parts = [part for arg in node.args for part in arg.walk()]
        columns = [part for part in parts if isinstance(part, ColumnRef)]
        if node.ignore_case:
            return None
        values = [self._compared(node, 0, one), self._compared(node, 1, other)]
        is_by_code_point = any(part.operation is Operation.BY_CODE_POINT for part in parts)
        order = "order", frozenset(column.type.collation for column in columns), node.padded, is_by_code_point
        places = [call(self.script.unknown(REAL, order, INT), value) for value in values]
        self.script.fact(equal(equal(*values), equal(*places)))
        self.guess("the order of text")
        for term, place in zip((one, other), places, strict=True):
            if isinstance(term.constant, str):
                self.guess("the order of text", equal(place, number(_place(term.constant))))
            else:
                self.foresee(place, term.value, _place)
        return call("<", *places)

    # Functions

    def encode_by_code_point(self, node: Typed, text: Term) -> Term:
        return text

    def encode_length(self, node: Typed, text: Term) -> Term | None:
        return strict(INT, self.script.length(text.value), [text]) if text.sort == TEXT else None

    def encode_lower(self, node: Typed, *args: Term) -> Term:
        return self.function(node, args)

    encode_upper = encode_reverse = encode_replace = encode_split_part = encode_lower

    def _part(self, node: Typed, args: Sequence[Term], length: str | None = None, raises: str = "") -> Term:
        """Of the first operand, and so all of it if it is as long."""
        result = self.function(node, args, raises=raises)
        own, whole = self.script.length(result.value), self.script.length(args[0].value)
        self.script.fact(equal(own, length) if length else call("<=", own, whole))
        self.script.fact(implies(equal(own, whole), equal(result.value, args[0].value)))
        return result

    def encode_trim(self, node: Typed, *args: Term) -> Term:
        return self._part(node, args)

    encode_trim_start = encode_trim_end = encode_trim

    def encode_left(self, node: Typed, text: Term, count: Term) -> Term:
        whole = self.script.length(text.value)
        kept = choose(call("<", count.value, "0"), call("+", whole, count.value), count.value)
        return self._part(node, (text, count), _clamped(kept, whole), FALSE)

    encode_right = encode_left

    def encode_substring(self, node: Typed, text: Term, start: Term, *counts: Term) -> Term:
        whole = self.script.length(text.value)
        end = _clamped(call("+", start.value, counts[0].value, "(- 1)"), whole) if counts else whole
        length = _clamped(call("-", end, _clamped(call("-", start.value, "1"), whole)), whole)
        return self._part(node, (text, start, *counts), length, any_of(*(call("<", c.value, "0") for c in counts)))

    def encode_concatenate(self, node: Typed, *texts: Term) -> Term | None:
        if any(text.sort != TEXT for text in texts):
            return None
        result = self.function(node, texts, raises=FALSE)
        whole = self.script.length(result.value)
        lengths = [self.script.length(text.value) for text in texts]
        # Together they may be longer than any text.
        self.script.fact(
            implies(call("<", call("+", "0", *lengths), str(2**30)), equal(whole, call("+", "0", *lengths)))
        )
        self.script.fact(
            *(implies(equal(n, whole), equal(t.value, result.value)) for n, t in zip(lengths, texts, strict=True))
        )
        return result

    def encode_concatenate_present(self, node: Typed, *texts: Term) -> Term | None:
        if any(text.sort != TEXT for text in texts):
            return None
        empty = self.script.text("")
        present = [replace(text, value=choose(text.null, empty, text.value), null=FALSE) for text in texts]
        return self.encode_concatenate(replace(node, operation=Operation.CONCATENATE), *present)

    def encode_position(self, node: Typed, text: Term, part: Term) -> Term:
        result = self.function(node, (text, part), raises=FALSE)
        room = call("-", self.script.length(text.value), self.script.length(part.value), "(- 1)")
        self.script.fact(any_of(equal(result.value, "0"), call("<=", "1", result.value, room)))
        return result

    def encode_octet_length(self, node: Typed, text: Term) -> Term:
        characters = self.script.length(text.value)
        count = self.function(node, [text])
        self.script.fact(call("<=", characters, count.value, call("*", str(_MOST_BYTES), characters)))
        return count

    def with_padding(self, node: Typed, text: Term) -> str | None:
        if node.family is not Family.PADDED:
            return text.value if text.sort == TEXT else None
        if not (isinstance(node, ColumnRef) and (size := node.type.length)):
            return None
        padded = self.script.unknown(TEXT, ("padded", node))
        is_full = equal(self.script.length(text.value), str(size))
        self.script.fact(equal(self.script.length(padded), str(size)), implies(is_full, equal(padded, text.value)))
        self.foresee(padded, text.value, lambda tried: tried.ljust(size))
        self.guess("the padding of text")
        return padded

    def encode_with_padding(self, node: Typed, text: Term) -> Term | None:
        padded = self.with_padding(node.args[0], text)
        return strict(TEXT, padded, [text]) if padded else None


def _clamped(value: str, most: str) -> str:
    return choose(call("<", value, "0"), "0", choose(call("<", most, value), most, value))
