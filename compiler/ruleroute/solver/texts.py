"""Encodes operations on text. What turns on a collation or a locale is guessed, and so is a regular expression."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal

from ruleroute.model.typed import ColumnRef, Comparison, Constant, Match, Operation, Typed
from ruleroute.model.value_types import TEXTS, Family
from ruleroute.solver.regexes import are_blanks, has_match, is_like, samples
from ruleroute.solver.script import Script
from ruleroute.solver.smt import (
    BOOL,
    FALSE,
    INT,
    LAST_CHARACTER,
    REAL,
    STRING,
    TRUE,
    all_of,
    any_of,
    call,
    choose,
    equal,
    negated,
    string,
)
from ruleroute.solver.terms import Term, TermEncoder, strict
from ruleroute.sql.expressions.patterns import Choice, PatternError, read_match

BLANK = string(" ")
_MOST_BYTES = 4
_FEW = 8
_MOST_WORDS = 50
_LONGEST_SAMPLE = 300


def text_term(text: str, family: Family, script: Script) -> Term | None:
    """Padded text is held without its padding."""
    text = text.rstrip(" ") if family is Family.PADDED else text
    return Term(STRING, script.text(text), constant=text) if max(map(ord, text), default=0) <= LAST_CHARACTER else None


def _at_least(least: str, value: str) -> str:
    return choose(call("<", value, least), least, value)


def _would_match(pattern: Choice, text: str) -> str:
    return TRUE if has_match(text, pattern) else FALSE


def _are_texts(*terms: Term) -> bool:
    return all(term.sort == STRING for term in terms)


class TextEncoder(TermEncoder):
    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self._patterns: dict[Choice, None] = {}
        # For each text that something is guessed of: the guessed formulas, and what each is likely to be for a value.
        self._tried: dict[str, dict[str, Callable[[str], str]]] = {}

    def text_hints(self) -> list[str]:
        """That each such text is one of a few for which the guesses can be foreseen."""
        if not self._tried:
            return []
        constants = [node.value for node in self._terms if isinstance(node, Constant)]
        patterns = {node.args[1] for node in self._terms if isinstance(node, Match)}
        words = [n.text for n in self._terms if isinstance(n, Constant) and n.family in TEXTS and n not in patterns]
        lengths = [int(value) for value in constants if isinstance(value, Decimal) and 0 < value <= _LONGEST_SAMPLE]
        texts = [
            *("a", "A", "0", "", " ", "Ab c"),
            *(text for pattern in list(self._patterns)[:_FEW] for text in samples(pattern, lengths[:_FEW])),
            *(form for word in words[:_MOST_WORDS] for form in (word, word.lower(), word.upper())),
            *(letter * (count + more) for count in lengths[:_FEW] for more in (0, 1) for letter in "aA"),
        ]
        hints = []
        for subject, guessed in self._tried.items():
            cases = (
                all_of(
                    equal(subject, self.script.text(text)),
                    *(equal(formula, of(text)) for formula, of in guessed.items()),
                )
                for text in dict.fromkeys(texts)
                if text_term(text, Family.TEXT, self.script)
            )
            hints.append(self.script.named(BOOL, any_of(*cases)))
        return hints

    def labels_of(self, column: str) -> Sequence[str] | None:
        """Of an enum."""
        return None

    # Comparisons

    def equal_texts(self, node: Comparison, one: Term, other: Term) -> str:
        if not node.ignore_case:
            return equal(*(self._compared(node, at, term) for at, term in enumerate((one, other))))
        alike = equal(self._collated(one), self._collated(other))
        self.guess("the case of text", equal(alike, equal(one.value, other.value)))
        return alike

    def _compared(self, node: Comparison, at: int, text: Term) -> str:
        is_unpadded = not node.padded or node.args[at].family is Family.PADDED
        return text.value if is_unpadded else self.trimmed(text, start=False, end=True)

    def _collated(self, text: Term) -> str:
        """Equal for texts that the collation takes for the same. Plain ones with other letters never are."""
        key = self.script.unknown(INT, "collated", STRING)
        if not isinstance(text.constant, str):
            return call(key, text.value)
        written = text.constant.rstrip(" ")
        collated = call(key, self.script.text(written))
        if written.isascii() and written.isprintable():
            self.script.fact(
                equal(call(self.script.unknown(STRING, "folded", INT), collated), self.script.text(written.lower()))
            )
        return collated

    def text_below(self, node: Comparison, one: Term, other: Term) -> str | None:
        """Of an order that is not known, only that it is one is used."""
        parts = [part for arg in node.args for part in arg.walk()]
        columns = [part for part in parts if isinstance(part, ColumnRef)]
        if enums := [labels for column in columns if (labels := self.labels_of(column.name))]:
            is_bare = all(isinstance(arg, ColumnRef) or self.term(arg).constant is not None for arg in node.args)
            return call("<", self._position(one, enums[0]), self._position(other, enums[0])) if is_bare else None
        if node.padded and node.ignore_case:
            return None
        values = [self.trimmed(term, start=False, end=True) if node.padded else term.value for term in (one, other)]
        if any(part.operation is Operation.BY_CODE_POINT for part in parts):
            return call("str.<", *values)
        collations = frozenset(column.type.collation for column in columns)
        place = self.script.unknown(REAL, ("order", collations, node.padded), STRING)
        places = [call(place, value) for value in values]
        self.script.fact(equal(equal(*values), equal(*places)))
        self.guess("the order of text", equal(call("<", *places), call("str.<", *values)))
        return call("<", *places)

    def _position(self, text: Term, labels: Sequence[str]) -> str:
        position = "0"
        for number, label in enumerate(labels, 1):
            position = choose(equal(text.value, self.script.text(label)), str(number), position)
        return position

    # Matches

    def encode_like(self, node: Match, text: Term, _: Term) -> Term | None:
        subject = self._with_padding(node.args[0], text)
        try:
            pattern = read_match(node)
        except PatternError:
            pattern = None
        is_exact = node.operation is not Operation.REGEX and not node.ignore_case
        matches = is_like(subject, pattern) if subject and pattern and is_exact else None
        if matches is None:
            matches = self.script.unknown(BOOL, replace(node, negated=False))
            self.guess("the regular expression" if node.operation is Operation.REGEX else "the pattern")
        if subject and pattern:
            self._patterns[pattern] = None
            if not is_exact:
                self._tried.setdefault(subject, {})[matches] = lambda tried: (
                    TRUE if has_match(tried, pattern) else FALSE
                )
        return strict(BOOL, negated(matches) if node.negated else matches, [text])

    encode_regex = encode_starts_with = encode_like

    def _with_padding(self, node: Typed, text: Term) -> str | None:
        if node.family is not Family.PADDED:
            return text.value if text.sort == STRING else None
        if not (isinstance(node, ColumnRef) and node.type.length):
            return None
        blanks = self.script.unknown(STRING, ("padding", node))
        padded = call("str.++", text.value, blanks)
        self.script.fact(are_blanks(blanks), equal(self.script.length(padded), str(node.type.length)))
        return padded

    def encode_with_padding(self, node: Typed, text: Term) -> Term | None:
        padded = self._with_padding(node.args[0], text)
        return strict(STRING, padded, [text]) if padded else None

    # Functions

    def trimmed(self, text: Term, *, start: bool, end: bool) -> str:
        if isinstance(text.constant, str):
            rest = text.constant.lstrip(" ") if start else text.constant
            return self.script.text(rest.rstrip(" ") if end else rest)
        before, inner, after = (self.script.unknown(STRING, (text.value, start, end, at)) for at in range(3))
        self.script.fact(
            equal(text.value, call("str.++", before, inner, after)),
            all_of(are_blanks(before), negated(call("str.prefixof", BLANK, inner))) if start else equal(before, '""'),
            all_of(are_blanks(after), negated(call("str.suffixof", BLANK, inner))) if end else equal(after, '""'),
        )
        return inner

    def encode_trim(self, node: Typed, text: Term, *characters: Term) -> Term | None:
        if characters and characters[0].constant != " ":
            return self.guessed(node, (text, *characters), text.value)
        start = node.operation is not Operation.TRIM_END
        end = node.operation is not Operation.TRIM_START
        return strict(STRING, self.trimmed(text, start=start, end=end), [text]) if _are_texts(text) else None

    encode_trim_start = encode_trim_end = encode_trim

    def encode_by_code_point(self, node: Typed, text: Term) -> Term:
        return text

    def encode_concatenate(self, node: Typed, *texts: Term) -> Term | None:
        return strict(STRING, call("str.++", *(text.value for text in texts)), texts) if _are_texts(*texts) else None

    def encode_concatenate_present(self, node: Typed, *texts: Term) -> Term | None:
        if not _are_texts(*texts):
            return None
        present = [Term(STRING, choose(text.null, '""', text.value), raises=text.raises) for text in texts]
        return self.encode_concatenate(node, *present)

    def encode_length(self, node: Typed, text: Term) -> Term | None:
        return strict(INT, self.script.length(text.value), [text]) if _are_texts(text) else None

    def encode_octet_length(self, node: Typed, text: Term) -> Term:
        characters = self.script.length(text.value)
        count = self.guessed(node, [text], characters)
        self.script.fact(call("<=", characters, count.value, call("*", str(_MOST_BYTES), characters)))
        return count

    def encode_position(self, node: Typed, text: Term, part: Term) -> Term:
        return strict(INT, call("+", "1", call("str.indexof", text.value, part.value, "0")), [text, part])

    def encode_left(self, node: Typed, text: Term, count: Term) -> Term:
        whole = self.script.length(text.value)
        kept = choose(call("<", count.value, "0"), call("+", whole, count.value), count.value)
        start = "0" if node.operation is Operation.LEFT else _at_least("0", call("-", whole, kept))
        return strict(STRING, call("str.substr", text.value, start, kept), [text, count])

    encode_right = encode_left

    def encode_substring(self, node: Typed, text: Term, start: Term, *counts: Term) -> Term:
        first = _at_least("1", start.value)
        count = call("-", call("+", start.value, counts[0].value), first) if counts else self.script.length(text.value)
        raises = any_of(*(call("<", given.value, "0") for given in counts))
        part = call("str.substr", text.value, call("-", first, "1"), count)
        return strict(STRING, part, [text, start, *counts], raises=raises)

    def encode_lower(self, node: Typed, text: Term) -> Term:
        result = self.guessed(node, [text], text.value if text.constant is None else None, raises=FALSE)
        changed = str.lower if node.operation is Operation.LOWER else str.upper
        self._tried.setdefault(text.value, {})[result.value] = lambda tried: self.script.text(changed(tried))
        return result

    encode_upper = encode_lower

    def encode_replace(self, node: Typed, text: Term, old: Term, new: Term) -> Term:
        return self.guessed(node, (text, old, new), call("str.replace", text.value, old.value, new.value))
