"""The text of a typed tree in T-SQL, where case and trailing blanks count only if they are made to."""

from collections.abc import Sequence

from ruleroute.model.typed import ColumnRef, Constant, Match, Typed
from ruleroute.model.value_types import TEXTS, Family
from ruleroute.sql.expressions.printer import is_null, is_quoted, refused, whole_number
from ruleroute_sqlserver.language import caveats, patterns
from ruleroute_sqlserver.language.patterns import Like
from ruleroute_sqlserver.language.printer_values import BLANKS, ValuePrinter
from ruleroute_sqlserver.sql.text import BY_CODE_POINT

_BESIDE_CHAR = "beside a char(n), {language} ignores the trailing blanks of a varchar; here they count, as a text's do"
_FILTERED = "an index filter compares text by the column's collation, and ignores trailing blanks"
_TO_THE_END = 2**30


def _compatible_with(level: int) -> str:
    return f", if the database's compatibility level is {level} or more"


class TextPrinter(ValuePrinter):
    def compared_texts(self, operands: Sequence[Typed], *, equality: bool) -> list[str]:
        """`=` ignores trailing blanks whatever the collation, so where they count both sides get a last character."""
        sqls = [self.value(operand) for operand in operands]
        if not equality:
            self.note(caveats.ORDERED)
            return sqls
        if self.depth and all(isinstance(operand, ColumnRef) for operand in operands):
            self.matched(*operands)
            return sqls
        if self.context.is_filter:
            self.note(_FILTERED)
            return sqls
        families = {operand.family for operand in operands if not is_quoted(operand) and not is_null(operand)}
        if families >= {*TEXTS}:
            self.note(_BESIDE_CHAR)
        if Family.UNKNOWN in families:
            self.note(BLANKS)
        elif Family.TEXT in families:
            sqls = [self._with_last_character(operand) for operand in operands]
        # COLLATE goes on a constant where there is one: on a varchar it would change the code page.
        only_second = [is_quoted(operand) for operand in operands] == [False, True]
        at = 1 if only_second else 0
        if not is_quoted(operands[at]) and families != {Family.TEXT}:
            sqls[at] = f"(N'' + {sqls[at]})"
        if not is_null(operands[at]):
            sqls[at] += f" {BY_CODE_POINT}"
        return sqls

    def _with_last_character(self, node: Typed) -> str:
        if isinstance(node, Constant) and node.quoted:
            return self.literal(f"{node.text}.")
        return "NULL" if is_null(node) else f"({self.as_text(node)} + N'.')"

    def matched(self, *values: Typed) -> None:
        """Rows are joined or grouped by them."""
        if caveats.may_be_text(values):
            self.note(caveats.MATCHED)

    def _like(self, subject: str, like: Like) -> str:
        pattern = like.pattern
        if not pattern.endswith("%"):
            # Whether LIKE ignores trailing blanks turns on the types. With a last character there are none.
            subject = f"({subject} + N'.')"
            pattern += "."
        keyword = "LIKE" if like.must_match else "NOT LIKE"
        return f"{subject} {keyword} {self.literal(pattern)} {BY_CODE_POINT}"

    def _likes(self, node: Match, alternatives: Sequence[Sequence[Like]]) -> str:
        subject = self.value(node.args[0])
        if node.ignore_case:
            subject = f"LOWER({subject})"
        tests = [" AND ".join(self._like(subject, like) for like in likes) for likes in alternatives]
        whole = " OR ".join(tests)
        if node.negated:
            return f"NOT ({whole})"
        return f"({whole})" if sum(map(len, alternatives)) > 1 else whole

    def print_starts_with(self, node: Match) -> str:
        return self._likes(node, [[Like(patterns.escaped(_folded(node)) + "%")]])

    def print_like(self, node: Match) -> str:
        pattern = patterns.like_for_t_sql(_folded(node), node.escape)
        if pattern is None:
            raise refused(node.args[1], f"the pattern '{_pattern(node)}'")
        return self._likes(node, [[Like(pattern)]])

    def print_regex(self, node: Match) -> str:
        subject, pattern = node.args
        regex = _pattern(node)
        alternatives = patterns.regex_as_likes(_folded(node))
        # As it was written too, since in lower case \D would be \d.
        if node.dot_all and alternatives and patterns.regex_as_likes(regex):
            return self._likes(node, alternatives)
        value = self.value(subject)
        what = f"the regular expression '{regex}'"
        if not node.dot_all or not patterns.shared_regex(regex):
            raise refused(pattern, what)
        self.require_version(2025, pattern, what, _compatible_with(170))
        flags = "is" if node.ignore_case else "cs"
        test = f"REGEXP_LIKE({value}, {self.literal(regex)}, '{flags}')"
        return f"NOT ({test})" if node.negated else test

    def print_concatenate(self, node: Typed) -> str:
        left, right = node.args
        return f"(CAST({self.value(left)} AS nvarchar(max)) + {self.value(right)})"

    def print_with_padding(self, node: Typed) -> str:
        return self.listed(node.args)

    def print_length(self, node: Typed) -> str:
        """LEN leaves out trailing blanks."""
        return f"(LEN(CAST({self.listed(node.args)} AS nvarchar(max)) + N'x') - 1)"

    def _sought(self, node: Typed) -> str:
        """The second operand, to be matched exactly. SQL Server finds no empty text."""
        word = node.args[1]
        if not isinstance(word, Constant) or not word.text:
            raise refused(node)
        return f"{self.literal(word.text)} {BY_CODE_POINT}"

    def print_trim(self, node: Typed) -> str:
        if len(node.args) == 1:
            return self.function(node)
        return f"TRIM({self._sought(node)} FROM {self.value(node.args[0])})"

    def print_trim_start(self, node: Typed) -> str:
        if len(node.args) == 1:
            return self.function(node)
        characters = self._sought(node)
        self.require_version(2022, node, "trimming other characters than blanks from one end", _compatible_with(160))
        return f"{self.functions[node.operation]}({self.value(node.args[0])}, {characters})"

    print_trim_end = print_trim_start

    def print_position(self, node: Typed) -> str:
        return f"CHARINDEX({self._sought(node)}, {self.value(node.args[0])})"

    def print_replace(self, node: Typed) -> str:
        sought = self._sought(node)
        return f"REPLACE({self.value(node.args[0])}, {sought}, {self.value(node.args[2])})"

    def _count(self, node: Typed, at: int, least: int = 0) -> int:
        count = whole_number(node.args[at])
        if count is None or count < least:
            raise refused(node)
        return count

    def print_left(self, node: Typed) -> str:
        count = self._count(node, 1)
        return f"{self.functions[node.operation]}({self.value(node.args[0])}, {count})"

    print_right = print_left

    def print_substring(self, node: Typed) -> str:
        start = self._count(node, 1, least=1)
        count = self._count(node, 2) if len(node.args) > 2 else _TO_THE_END
        return f"SUBSTRING({self.value(node.args[0])}, {start}, {count})"


def _pattern(node: Match) -> str:
    pattern = node.args[1]
    assert isinstance(pattern, Constant)
    return pattern.text


def _folded(node: Match) -> str:
    return _pattern(node).lower() if node.ignore_case else _pattern(node)
