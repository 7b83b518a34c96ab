"""Which tables a script makes or changes, and from which queries. A write that cannot be traced is told too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ruleroute.dialect import ScriptSyntax

_FLAGS = re.I | re.S
_NEVER = "(?!)"
_LIST = r"(?:\((?!\s*(?:SELECT|WITH)\b)(?P<columns>[^()]*)\)\s*)?"
_QUERY = re.compile(r"[(\s]*(?:SELECT|WITH)\b", _FLAGS)
_WRITE = re.compile(r"\s*(?:WITH|INSERT|UPDATE|MERGE)\b", _FLAGS)
_ROUTINE = re.compile(r'\bCREATE\s+(?:OR\s+REPLACE\s+)?(?:FUNCTION|AGGREGATE)\s+(?:[^\s(]+\.)?"?(\w+)', _FLAGS)
_COMPUTED = re.compile(r"\b(?:UPDATE|INSERT\s+INTO|MERGE(?:\s+INTO)?)\s+[\w.\"\[]*(?:%|'\Z)", _FLAGS)
_COMMENT_MARK = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class Statement:
    # As it is written. A bare query has none.
    table: str | None
    offset: int
    query: str = ""
    columns: Sequence[str] = ()
    is_view: bool = False
    # Of a write: its verb, and its words if it can change only columns that it names. `query` is then all of it, or
    # nothing where it cannot be traced.
    verb: str | None = None
    words: frozenset[str] | None = None


class StatementScanner:
    def __init__(self, syntax: ScriptSyntax) -> None:
        self._syntax, self._quoted = syntax, f"(?:{syntax.quoted_name})"
        self._name = name = rf"(?:{self._quoted}|[\w$#]++|\.)++"
        modifiers = rf"(?:(?:{syntax.modifier})\s+)*"
        self._create = re.compile(
            rf"\s*(?:CREATE|ALTER)\s+(?:OR\s+\w+\s+)?{modifiers}(?P<kind>VIEW|TABLE)\s+(?:IF\s+NOT\s+EXISTS\s+)?"
            rf"(?P<name>{name})\s*{_LIST}(?:(?:{syntax.create_option})\s*)*AS\b",
            _FLAGS,
        )
        self._delete = re.compile(rf"\s*DELETE\s+{modifiers}(?:FROM\s+)?{modifiers}(?P<name>{name})", _FLAGS)
        self._synonym = re.compile(rf"\s*CREATE\s+SYNONYM\s+(?P<name>{name})\s+FOR\s+(?P<table>{name})", _FLAGS)
        part = rf"(?:{self._quoted}|\w++)"
        self._hands_over = [re.compile(rf"(?<!\w){p.replace('{part}', part)}", _FLAGS) for p in syntax.hands_over]
        self._option = re.compile(syntax.write_option, _FLAGS)
        self._ending = re.compile(rf"\s(?:{syntax.ending})\s*\Z", _FLAGS)
        self._write = re.compile(
            rf"\b(?:(?P<verb>INSERT|MERGE)\s+{modifiers}(?:INTO\s+)?{modifiers}|(?P<into>INTO)\s+{modifiers}(?:TABLE\s+)?"
            rf"|(?P<update>UPDATE)\s+{modifiers}(?=(?:{name}\s+){{1,3}}(?:(?:{syntax.insert_option})\s*)?SET\b)"
            rf"|(?P<rename>ALTER)\s+{modifiers}(?:TABLE|VIEW)\s+(?:IF\s+EXISTS\s+)?{modifiers}"
            rf"(?={name}\s+(?:RENAME\b|.*\bTYPE\b.*\bUSING\b)))"
            rf"(?!(?:ON|OR|AS|TO|INTO|FROM|VALUES|DEFAULT|JOIN)\b)(?P<name>{name})",
            _FLAGS,
        )

    def statements_in(self, text: str, offset: int) -> Iterator[Statement]:
        """`text` is one statement, or a batch of them."""
        syntax = self._syntax
        bare = self._blanked(text, syntax.string)
        is_routine = re.match(rf"\s*(?:{syntax.routine})", bare, _FLAGS)
        if syntax.body and not is_routine:
            bare = self._blanked(text, f"{syntax.string}|{syntax.body}")
        for string in self._executed(text):
            yield from self.untraced_writes(string[0], offset + string.start())
        for part in re.finditer(rf"(?:{self._quoted}|[^;])++", bare):
            start, end = part.span()
            yield from self._handed_over(text[start:end], part[0], offset + start)
            if is_routine:
                yield from self.untraced_writes(part[0], offset + start)
            else:
                yield from self._statement(text[start:end], part[0], offset + start)

    def _handed_over(self, text: str, bare: str, offset: int) -> Iterator[Statement]:
        is_of_table = re.search(r"\bALTER\s+(?:\w+\s+)?(?:TABLE|VIEW)\b|\bTRANSFER\b|\bsp_rename\b", bare, re.I)
        for found in (found for pattern in self._hands_over if is_of_table for found in pattern.finditer(text)):
            if bare[found.start()] == text[found.start()]:  # it is in no comment
                name = ".".join(filter(None, found.group("schema", "name")))
                yield Statement(name, offset + found.start(), verb="RENAME")

    def computed_write(self, text: str) -> tuple[int, list[str]] | None:
        """Where a write is put together around its table's name, and the strings that may be that name."""
        strings = [*self._executed(text)]
        if not (write := next((string for string in strings if _COMPUTED.search(string[0])), None)):
            return None
        names = [name[1] for string in strings if (name := re.fullmatch(r"'(\w+(?:\.\w+)?)'", string[0]))]
        return write.start(), [*names, *(f"{a}.{b}" for a, b in pairwise(names) if "." not in a + b)]

    def _executed(self, text: str) -> Iterator[re.Match[str]]:
        """The strings of a text that executes any."""
        syntax = self._syntax
        runs = re.compile(rf"\b(?:{syntax.executes})\b", re.I)
        if runs.search(text) and runs.search(self._blanked(text, syntax.string)):
            found = re.finditer(rf"{self._quoted}|--[^\n]*+|(?P<string>{syntax.string})", text, _FLAGS)
            yield from (string for string in found if string["string"])

    def functions_in(self, text: str) -> set[str]:
        """The names of those that it creates, in lower case."""
        return {name.lower() for name in _ROUTINE.findall(text)}

    def change_of_path(self, text: str) -> int | None:
        """Where bare names first come to stand for other tables."""
        found = re.search(rf"(?im)^\s*(?:{self._syntax.changes_path or _NEVER})", text)
        return found.start() if found else None

    def _blanked(self, text: str, string: str) -> str:
        """Comments become blanks and strings question marks, so that every offset stays."""
        noise = re.compile(rf"(?P<kept>{self._quoted})|(?P<string>{string})|--[^\n]*+|/\*", _FLAGS)
        parts: list[str] = []
        at = 0
        while found := noise.search(text, at):
            end = _end_of_comment(text, found.start()) if found[0] == "/*" else found.end()
            blank = ("?" if found["string"] else " ") * (end - found.start())
            parts += text[at : found.start()], found["kept"] or blank
            at = end
        return "".join([*parts, text[at:]])

    def _statement(self, text: str, bare: str, offset: int) -> Iterator[Statement]:
        start = offset + len(bare) - len(bare.lstrip())
        if found := self._create.match(bare):
            end = len(bare)
            while ending := self._ending.search(bare, found.end(), end):
                end = ending.start()
            listed = re.findall(self._name, found["columns"] or "")
            yield Statement(found["name"], start, text[found.end() : end], listed, found["kind"].upper() == "VIEW")
            yield from self.untraced_writes(bare[found.end() :], offset + found.end())
            return
        if found := self._synonym.match(bare):
            yield Statement(found["name"], start, f"SELECT * FROM {found['table']}", is_view=True)
            return
        writes = [*self._write.finditer(bare)]
        if found := self._delete.match(bare):
            names = self._aliased(found["name"], bare)
            yield Statement(names[0], start, self._without_options(text, bare), verb="DELETE")
            yield from self.untraced_writes(bare, offset)
        elif _QUERY.match(bare) and not writes:
            yield Statement(None, start, text)
        elif _QUERY.match(bare) and len(writes) == 1 and (into := writes[0])["into"]:
            yield Statement(into["name"], start, text[: into.start()] + text[into.end() :])
        elif len(listed_writes := [*self.untraced_writes(bare, offset)]) == len(writes) == 1 and _WRITE.match(bare):
            yield replace(listed_writes[0], query=self._without_options(text, bare))
        else:
            yield from listed_writes

    def _without_options(self, text: str, bare: str) -> str:
        for option in self._option.finditer(bare):
            text = text[: option.start()] + " " * len(option[0]) + text[option.end() :]
        return text

    def _aliased(self, name: str, bare: str) -> list[str]:
        """An UPDATE or a DELETE can name its table by an alias."""
        alias = rf"\b(?:FROM|JOIN)\s+({self._name})\s+(?:AS\s+)?{re.escape(name)}(?![\w.])"
        return re.findall(alias, bare, re.I) or self._behind(name, bare) or [name]

    def _behind(self, name: str, bare: str) -> list[str]:
        """The tables of a CTE or a subquery that goes by this name."""
        called, opened = re.escape(name), list[int]()
        for bracket in re.finditer(r"[()]", bare):
            if bracket[0] == "(":
                opened.append(bracket.start())
            elif opened:
                start, end = opened.pop(), bracket.end()
                is_cte = re.search(rf"(?<![\w.]){called}\s*(?:\([^()]*\)\s*)?AS\s*\Z", bare[:start][-400:], re.I)
                if is_cte or re.match(rf"\s*(?:AS\s+)?{called}(?![\w.])", bare[end:], re.I):
                    return re.findall(rf"\b(?:FROM|JOIN)\s+({self._name})", bare[start:end], re.I)
        return []

    def untraced_writes(self, bare: str, offset: int) -> Iterator[Statement]:
        for write in self._write.finditer(bare):
            verb = (write["verb"] or write["into"] or write["update"] or _altering(bare)).upper()
            if verb == "INSERT" and not re.search(r"\b(?:SELECT|EXEC\w*|TABLE|NEW|OLD)\b", bare, re.I):
                continue  # of constants
            named = re.finditer(rf"({self._quoted})|[\w$#]+", bare)
            words = frozenset((word[0][1:-1] if word[1] else word[0]).casefold() for word in named)
            words |= {*re.findall(r"\w+", bare.casefold())}  # a hook stands in quotes
            is_named = verb in ("UPDATE", "ALTER") or (verb == "RENAME" and not re.search(r"RENAME\s+TO\b", bare, re.I))
            for name in self._aliased(write["name"], bare) if write["update"] else [write["name"]]:
                yield Statement(name, offset + write.start(), verb=verb, words=words if is_named else None)


def _altering(bare: str) -> str:
    return "RENAME" if re.search(r"\bRENAME\b", bare, re.I) else "ALTER"


def _end_of_comment(text: str, start: int) -> int:
    """Comments nest, as the standard has it. One that never ends must hide no write."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return start + 2
