"""Prints operations on text. Case and the classes of characters are those of a locale in UTF-8."""

from functools import partial

from ruleroute.model.typed import Constant, Match, Operation, Typed
from ruleroute.sql.emulation.printer import EmulatingPrinter, affirmed
from ruleroute.sql.emulation.regexes import as_regex, run_of_one_class
from ruleroute.sql.expressions.patterns import read_like, read_regex
from ruleroute.sql.expressions.printer import refused, whole_number
from ruleroute.sql.syntax import only_if
from ruleroute_spark.sql.text import literal, lowered

_ENDS = {Operation.TRIM: "BOTH", Operation.TRIM_START: "LEADING", Operation.TRIM_END: "TRAILING"}
_LONGEST_TEXT = 2**31 - 1
# Java tries a class's ranges one by one, and a letter has hundreds.
_SLOW_PATTERN = 500
# Greek letters with an iota below, and their capitals. Spark would make two letters of each.
_WITH_IOTA = [*(first + step for first in (0x1F80, 0x1F90, 0x1FA0) for step in range(8)), 0x1FB3, 0x1FC3, 0x1FF3]
_SMALL, _CAPITAL = ("".join(map(change, map(chr, _WITH_IOTA))) for change in (str, str.title))


class TextPrinter(EmulatingPrinter):
    def unpadded(self, text: str) -> str:
        return f"rtrim({text})"

    def lowered(self, text: str) -> str:
        return lowered(text)

    def print_lower(self, node: Typed) -> str:
        return self.lowered(self.text(node.args[0]))

    def print_upper(self, node: Typed) -> str:
        """A letter stays as it is if its capital would be several."""
        text = self.text(node.args[0])
        letters = f"regexp_extract_all(translate({text}, '{_SMALL}', '{_CAPITAL}'), '(?s).', 0)"
        one = "ruleroute_letter"
        each = f"transform({letters}, {one} -> IF(length(upper({one})) = 1, upper({one}), {one}))"
        return f"IF(length(upper({text})) = length({text}), upper({text}), array_join({each}, ''))"

    def _of_texts(self, node: Typed) -> str:
        return f"{self.functions[node.operation]}({', '.join(map(self.text, node.args))})"

    print_length = print_octet_length = print_md5 = print_reverse = print_position = print_replace = _of_texts

    def print_concatenate_present(self, node: Typed) -> str:
        return f"concat_ws('', {', '.join(map(self.text, node.args))})"

    def _trimmed(self, node: Typed) -> str:
        characters = self.text(node.args[1]) if len(node.args) > 1 else "' '"
        return f"trim({_ENDS[node.operation]} {characters} FROM {self.text(node.args[0])})"

    print_trim = print_trim_start = print_trim_end = _trimmed

    def _end(self, node: Typed) -> str:
        text = self.text(node.args[0])
        count = f"TRY_CAST({self.value(node.args[1])} AS INT)"
        if (whole_number(node.args[1]) or 0) <= 0:
            count = f"IF({count} < 0, length({text}) + {count}, {count})"
        return only_if(f"{count} IS NOT NULL", f"{node.operation.name.lower()}({text}, {count})")

    print_left = print_right = _end

    def print_substring(self, node: Typed) -> str:
        """Spark would count a place before the first from the end."""
        text = self.text(node.args[0])
        start, *count = (f"CAST(TRY_CAST({self.value(arg)} AS INT) AS BIGINT)" for arg in node.args[1:])
        first = f"greatest({start}, 1)"
        length = f"least(greatest({start} + {count[0]} - {first}, 0), {_LONGEST_TEXT})" if count else _LONGEST_TEXT
        tests = [f"{start} IS NOT NULL", *(f"{given} >= 0" for given in count)]
        return only_if(" AND ".join(tests), f"substring({text}, CAST({first} AS INT), CAST({length} AS INT))")

    def print_split_part(self, node: Typed) -> str:
        text, separator, place = node.args
        if not (isinstance(separator, Constant) and separator.text and whole_number(place)):
            raise refused(node, f"{node.origin.what}, other than by constants,")
        return f"split_part({self.text(text)}, {self.value(separator)}, {whole_number(place)})"

    def print_starts_with(self, node: Match) -> str:
        if node.ignore_case:
            raise refused(node)
        return affirmed(node, f"startswith({self.padded(node.args[0])}, {self.text(node.args[1])})")

    def print_regex(self, node: Match) -> str:
        text = self.padded(node.args[0])
        read = partial(read_regex, ignore_case=node.ignore_case, dot_all=node.dot_all)
        regex = self.restated(node, lambda pattern: as_regex(read(pattern)))
        test = f"regexp_like({text}, {literal(regex)})"
        if len(regex) > _SLOW_PATTERN:
            short = self.restated(node, lambda pattern: as_regex(read(pattern), only_ascii=True))
            test = f"IF(octet_length({text}) = length({text}), regexp_like({text}, {literal(short)}), {test})"
        return affirmed(node, test)

    def print_regex_find(self, node: Typed) -> str:
        return f"regexp_substr({self.text(node.args[0])}, {literal(self.restated(node, run_of_one_class))})"

    def print_regex_remove(self, node: Typed) -> str:
        return f"regexp_replace({self.text(node.args[0])}, {literal(self.restated(node, run_of_one_class))}, '')"

    def print_like(self, node: Match) -> str:
        text = self.padded(node.args[0])
        if node.ignore_case:
            text = self.lowered(text)

        def restate(pattern: str) -> str:
            if node.ignore_case and node.escape.isalpha():
                raise refused(node)
            folded = "".join(letter.lower()[0] for letter in pattern) if node.ignore_case else pattern
            regex = as_regex(read_like(folded, node.escape))
            is_plain = folded.isascii() and not {node.escape, "\\"} & {*folded}
            return f"{text} LIKE {literal(folded)}" if is_plain else f"regexp_like({text}, {literal(regex)})"

        return affirmed(node, self.restated(node, restate))
