"""What has been declared of one row, and the facts that hold for every row."""

from collections.abc import Callable, Hashable

from ruleroute.solver.smt import BOOL, INT, TEXT, TRUE, all_of, between, call, equal, implies, truth

# A longer formula gets a name, or repeats of it would multiply the text.
_SHORT = 60


class Script:
    """Its names start with the prefix. A text is a number, which has a length."""

    def __init__(self, prefix: str) -> None:
        self.declarations: list[str] = []
        self.facts: list[str] = []
        # The texts that have been given their numbers.
        self.texts: dict[str, int] = {}
        self._prefix = prefix
        self._names: dict[Hashable, str] = {}
        self._tests: dict[str, Callable[[str], bool]] = {}

    def _declared(self, declaration: str, parameter: str, sort: str, body: str = "") -> str:
        name = f"{self._prefix}{len(self.declarations)}"
        self.declarations.append(f"({declaration} {name} ({parameter}) {INT if sort == TEXT else sort} {body})")
        return name

    def unknown(self, sort: str, key: Hashable = None, parameter: str = "") -> str:
        """A new constant or function, or the one that has this key."""
        if key is None or key not in self._names:
            self._names[key] = self._declared("declare-fun", parameter, sort)
        return self._names[key]

    def named(self, sort: str, formula: str) -> str:
        return formula if len(formula) <= _SHORT else self._declared("define-fun", "", sort, formula)

    def fact(self, *formulas: str) -> None:
        if (formula := all_of(*formulas)) != TRUE:
            self.facts.append(f"(assert {formula})")

    # Texts

    def text(self, text: str) -> str:
        if text not in self.texts:
            number = str(self.texts.setdefault(text, len(self.texts)))
            known = (equal(call(name, number), truth(test(text))) for name, test in self._tests.items())
            self.fact(equal(self.length(number), str(len(text))), *known)
        return str(self.texts[text])

    def length(self, text: str) -> str:
        return call(self.unknown(INT, "length", INT), text)

    def is_within(self, text: str, most: int) -> str:
        length = self.length(text)
        return all_of(between(0, length, most), implies(equal(length, "0"), equal(text, self.text(""))))

    def tested(self, text: str, key: Hashable, test: Callable[[str], bool]) -> str:
        """The formula that the text meets a test, which is a fact for each text that has a number."""
        name = self.unknown(BOOL, ("test", key), INT)
        if name not in self._tests:
            self._tests[name] = test
            self.fact(*(equal(call(name, str(number)), truth(test(known))) for known, number in self.texts.items()))
        return call(name, text)

    def ends_in_blank(self, text: str) -> str:
        return self.tested(text, "blank", lambda known: known.endswith(" "))
