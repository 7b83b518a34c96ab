"""What has been declared of one row, and the facts that hold for every row."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from string import ascii_lowercase

from ruleroute.solver.smt import BOOL, FALSE, INT, STRING, TRUE, all_of, between, call, equal, implies, negated, string

# A longer formula gets a name, or repeats of it would multiply the text.
_SHORT = 60


class Script:
    """Its texts are Z3's strings. Its names start with the prefix."""

    def __init__(self, prefix: str) -> None:
        self.declarations: list[str] = []
        self.facts: list[str] = []
        self._prefix = prefix
        self._names: dict[Hashable, str] = {}

    def held_as(self, sort: str) -> str:
        return sort

    def _declared(self, declaration: str, rest: str) -> str:
        name = f"{self._prefix}{len(self.declarations)}"
        self.declarations.append(f"({declaration} {name} {rest})")
        return name

    def unknown(self, sort: str, key: Hashable = None, parameter: str = "") -> str:
        """A new constant or function, or the one that has this key."""
        if key is None or key not in self._names:
            self._names[key] = self._declared("declare-fun", f"({self.held_as(parameter)}) {self.held_as(sort)}")
        return self._names[key]

    def named(self, sort: str, formula: str) -> str:
        return formula if len(formula) <= _SHORT else self._declared("define-fun", f"() {self.held_as(sort)} {formula}")

    def fact(self, *formulas: str) -> None:
        if (formula := all_of(*formulas)) != TRUE:
            self.facts.append(f"(assert {formula})")

    # Texts

    def text(self, text: str) -> str:
        return string(text)

    def length(self, text: str) -> str:
        return call("str.len", text)

    def is_within(self, text: str, most: int) -> str:
        return call("<=", self.length(text), str(most))

    def is_unpadded(self, text: str) -> str:
        return negated(call("str.suffixof", string(" "), text))

    def read_texts(self, lengths: Mapping[int | str, int]) -> dict[int | str, str]:
        """From what one solution has for some texts, each with its length."""
        return {solved: str(solved) for solved in lengths}


class NumberedScript(Script):
    """Its texts are numbers that have a length. That is much quicker, and will do unless a formula looks inside one."""

    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self._numbers: dict[str, int] = {}

    def held_as(self, sort: str) -> str:
        return INT if sort == STRING else sort

    def text(self, text: str) -> str:
        if text not in self._numbers:
            number = str(self._numbers.setdefault(text, len(self._numbers)))
            is_unpadded = FALSE if text.endswith(" ") else TRUE
            self.fact(equal(self.length(number), str(len(text))), equal(self.is_unpadded(number), is_unpadded))
        return str(self._numbers[text])

    def length(self, text: str) -> str:
        return call(self.unknown(INT, "length", INT), text)

    def is_within(self, text: str, most: int) -> str:
        length = self.length(text)
        return all_of(between(0, length, most), implies(equal(length, "0"), equal(text, self.text(""))))

    def is_unpadded(self, text: str) -> str:
        return call(self.unknown(BOOL, "is unpadded", INT), text)

    def read_texts(self, lengths: Mapping[int | str, int]) -> dict[int | str, str]:
        texts: dict[int | str, str] = {number: text for text, number in self._numbers.items()}
        for number, length in lengths.items():
            if number not in texts:
                taken = set(texts.values())
                texts[number] = next(text for text in _words(length) if text not in taken)
        return texts


def _words(length: int) -> Iterator[str]:
    yield from map("".join, product(ascii_lowercase, repeat=length))
    yield from (chr(code) * length for code in range(ord("!"), 0xD7FF))
