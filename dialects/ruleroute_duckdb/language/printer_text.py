"""Prints operations on text. Case and the classes of characters are those of a locale in UTF-8."""

from ruleroute.model.typed import Constant, Match, Operation, Typed
from ruleroute.sql.emulation.printer import EmulatingPrinter, affirmed
from ruleroute.sql.emulation.regexes import as_regex, run_of_one_class
from ruleroute.sql.expressions.patterns import read_like, read_regex
from ruleroute.sql.expressions.printer import refused, whole_number
from ruleroute.sql.syntax import only_if
from ruleroute_duckdb.sql.text import literal, matches, raising

_TRIMS = {Operation.TRIM: "trim", Operation.TRIM_START: "ltrim", Operation.TRIM_END: "rtrim"}


class TextPrinter(EmulatingPrinter):
    def _counting(self, node: Typed) -> str:
        return f"CAST({self.functions[node.operation]}({', '.join(map(self.text, node.args))}) AS INTEGER)"

    print_length = print_octet_length = print_position = _counting

    def print_upper(self, node: Typed) -> str:
        """DuckDB alone has a capital for the sharp s."""
        text = self.text(node.args[0])
        parts = f"list_transform(string_split({text}, 'ß'), lambda ruleroute_part: upper(ruleroute_part))"
        return f"CASE WHEN contains({text}, 'ß') THEN list_aggregate({parts}, 'string_agg', 'ß') ELSE upper({text}) END"

    def print_reverse(self, node: Typed) -> str:
        """Its own keeps a letter and its accents in order."""
        text = self.text(node.args[0])
        backwards = f"list_aggregate(list_reverse(string_split({text}, '')), 'string_agg', '')"
        return f"CASE WHEN {text} = '' THEN '' ELSE {backwards} END"

    def _trimmed(self, node: Typed) -> str:
        """Left to itself it trims every kind of space."""
        characters = self.text(node.args[1]) if len(node.args) > 1 else "' '"
        return f"{_TRIMS[node.operation]}({self.text(node.args[0])}, {characters})"

    print_trim = print_trim_start = print_trim_end = _trimmed

    def print_substring(self, node: Typed) -> str:
        """It would count a place before the first from the end."""
        text = self.text(node.args[0])
        start, *count = (f"CAST({self.value(arg)} AS BIGINT)" for arg in node.args[1:])
        first = f"greatest({start}, 1)"
        if not count:
            return only_if(f"{start} IS NOT NULL", f"substring({text}, {first})")
        if (whole_number(node.args[1]) or 0) > 0 and (whole_number(node.args[2]) or 0) > 0:
            return f"substring({text}, {start}, {count[0]})"
        end = f"({start} + {count[0]})"
        part = only_if(f"{end} IS NOT NULL", f"substring({text}, {first}, greatest({end} - {first}, 0))")
        return raising(f"{count[0]} < 0 AND {start} IS NOT NULL AND {text} IS NOT NULL", "negative length", part)

    def print_split_part(self, node: Typed) -> str:
        text, separator, place = node.args
        if not (isinstance(separator, Constant) and separator.text and whole_number(place)):
            raise refused(node, f"{node.origin.what}, other than by constants,")
        return only_if(f"{self.text(text)} IS NOT NULL", f"split_part({self.listed(node.args)})")

    def print_regex(self, node: Match) -> str:
        regex = self.restated(
            node, lambda text: as_regex(read_regex(text, ignore_case=node.ignore_case, dot_all=node.dot_all))
        )
        return affirmed(node, f"regexp_matches({self.padded(node.args[0])}, {literal(regex)})")

    def print_regex_find(self, node: Typed) -> str:
        regex = self.restated(node, run_of_one_class)
        return f"nullif(regexp_extract({self.text(node.args[0])}, {literal(regex)}), '')"

    def print_regex_remove(self, node: Typed) -> str:
        regex = self.restated(node, run_of_one_class)
        return f"regexp_replace({self.text(node.args[0])}, {literal(regex)}, '', 'g')"

    def print_like(self, node: Match) -> str:
        text = self.padded(node.args[0])
        pattern = node.args[1]
        assert isinstance(pattern, Constant)
        if node.ignore_case:
            text = f"lower({text})"
        if not (node.escape and node.escape in pattern.text):
            written = f"lower({literal(pattern.text)})" if node.ignore_case else literal(pattern.text)
            return affirmed(node, f"{text} LIKE {written}")
        if node.ignore_case and not (pattern.text.isascii() and not node.escape.isalpha()):
            raise refused(pattern, f"the pattern '{pattern.text}'")
        folded = str.lower if node.ignore_case else str
        return affirmed(node, matches(text, self.restated(node, lambda p: as_regex(read_like(folded(p), node.escape)))))
