"""Which tables a script makes or changes, and from which queries. A write that cannot be traced is told too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from ruleroute.engine.lineage import ScriptSyntax
from ruleroute.support.comments import end_of_comment

_FLAGS = re.I | re.S
_NEVER = "(?!)"
_LIST = r"(?:\((?!\s*(?:SELECT|WITH)\b)(?P<columns>[^()]*)\)\s*)?"
_QUERY = re.compile(r"[(\s]*(?:SELECT|WITH)\b", _FLAGS)
_WRITE = re.compile(r"\s*(?:WITH|INSERT|UPDATE|MERGE)\b", _FLAGS)
_COMPUTED = re.compile(r"\b(?:UPDATE|INSERT\s+INTO|MERGE(?:\s+INTO)?)\s+[\w.\"\[]*(?:%|'\Z)", _FLAGS)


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


class ComputedWrite(NamedTuple):
    """A write that is put together around its table's name."""

    offset: int
    # The strings that may be that name.
    names: list[str]


class StatementScanner:
    def __init__(self, syntax: ScriptSyntax) -> None:
        self._syntax = syntax
        self._quoted = f"(?:{syntax.quoted_name})"
        self._name = name = rf"(?:{self._quoted}|[\w$#]++|\.)++"
        modifiers = rf"(?:(?:{syntax.modifier})\s+)*"
        self._create = re.compile(
            rf"\s*(?:CREATE|ALTER)\s+(?:OR\s+\w+\s+)?{modifiers}(?P<kind>VIEW|TABLE)\s+(?:IF\s+NOT\s+EXISTS\s+)?"
            rf"(?P<name>{name})\s*{_LIST}(?:(?:{syntax.create_option})\s*)*AS\b",
            _FLAGS,
        )
        self._delete = re.compile(rf"\s*DELETE\s+{modifiers}(?:FROM\s+)?{modifiers}(?P<name>{name})", _FLAGS)
        self._synonym = re.compile(
            rf"\s*(?:{syntax.creates_synonym or _NEVER})\s+(?P<name>{name})\s+FOR\s+(?P<table>{name})", _FLAGS
        )
        self._function = re.compile(rf'\b(?:{syntax.creates_function})\s+(?:[^\s(]+\.)?"?(\w+)', _FLAGS)
        self._may_hand_over = re.compile(rf"\b(?:{syntax.may_hand_over})\b", _FLAGS)
        self._renames = re.compile(syntax.renames or _NEVER, _FLAGS)
        self._renames_table = re.compile(syntax.renames_table or _NEVER, _FLAGS)
        self._insert_source = re.compile(rf"\b(?:SELECT|{syntax.insert_source})\b", _FLAGS)
        self._script = re.compile(
            r"^\s*(?:CREATE|ALTER|DROP|GRANT|REVOKE|INSERT|DELETE|TRUNCATE)\s"
            rf"|(?:\A|;[^\S\n]*\n)\s*(?:{syntax.script_word or _NEVER})\s",
            re.I | re.M,
        )
        part = rf"(?:{self._quoted}|\w++)"
        self._hands_over = [re.compile(rf"(?<!\w){p.replace('{part}', part)}", _FLAGS) for p in syntax.hands_over]
        self._option = re.compile(syntax.write_option, _FLAGS)
        self._ending = re.compile(rf"\s(?:{syntax.ending})\s*\Z", _FLAGS)
        self._write = re.compile(
            rf"\b(?:(?P<verb>INSERT|MERGE)\s+{modifiers}(?:INTO\s+)?{modifiers}|(?P<into>INTO)\s+{modifiers}(?:TABLE\s+)?"
            rf"|(?P<update>UPDATE)\s+{modifiers}(?=(?:{name}\s+){{1,3}}(?:(?:{syntax.insert_option})\s*)?SET\b)"
            rf"|(?P<alter>ALTER)\s+{modifiers}(?:TABLE|VIEW)\s+(?:IF\s+EXISTS\s+)?{modifiers}"
            rf"(?={name}\s+(?:{syntax.alters_values or _NEVER})))"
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
        if not self._may_hand_over.search(bare):
            return
        for pattern in self._hands_over:
            for found in pattern.finditer(text):
                if bare[found.start()] == text[found.start()]:  # it is in no comment
                    name = ".".join(filter(None, found.group("schema", "name")))
                    yield Statement(name, offset + found.start(), verb="RENAME")

    def is_script(self, text: str) -> bool:
        """Whether it does more than query."""
        return bool(self._script.search(self._blanked(text, self._syntax.string)))

    def computed_write(self, text: str) -> ComputedWrite | None:
        strings = [*self._executed(text)]
        if not (write := next((string for string in strings if _COMPUTED.search(string[0])), None)):
            return None
        names = [name[1] for string in strings if (name := re.fullmatch(r"'(\w+(?:\.\w+)?)'", string[0]))]
        qualified = [f"{schema}.{table}" for schema, table in pairwise(names) if "." not in schema + table]
        return ComputedWrite(write.start(), [*names, *qualified])

    def _executed(self, text: str) -> Iterator[re.Match[str]]:
        """The strings of a text that executes any."""
        syntax = self._syntax
        runs = re.compile(rf"\b(?:{syntax.executes})\b", re.I)
        if runs.search(text) and runs.search(self._blanked(text, syntax.string)):
            found = re.finditer(rf"{self._quoted}|--[^\n]*+|(?P<string>{syntax.string})", text, _FLAGS)
            yield from (string for string in found if string["string"])

    def functions_in(self, text: str) -> set[str]:
        """The names of those that it creates, in lower case."""
        return {name.lower() for name in self._function.findall(text)}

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
            # A comment that never ends must hide no write.
            end = (found[0] == "/*" and end_of_comment(text, found.start())) or found.end()
            filler = "?" if found["string"] else " "
            blank = filler * (end - found.start())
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
        called = re.escape(name)
        opened: list[int] = []
        for bracket in re.finditer(r"[()]", bare):
            if bracket[0] == "(":
                opened.append(bracket.start())
            elif opened:
                start = opened.pop()
                end = bracket.end()
                is_cte = re.search(rf"(?<![\w.]){called}\s*(?:\([^()]*\)\s*)?AS\s*\Z", bare[:start][-400:], re.I)
                if is_cte or re.match(rf"\s*(?:AS\s+)?{called}(?![\w.])", bare[end:], re.I):
                    return re.findall(rf"\b(?:FROM|JOIN)\s+({self._name})", bare[start:end], re.I)
        return []

    def untraced_writes(self, bare: str, offset: int) -> Iterator[Statement]:
        for write in self._write.finditer(bare):
            verb = self._verb(write, bare)
            if verb == "INSERT" and not self._insert_source.search(bare):
                continue  # of constants
            renames_column = verb == "RENAME" and not self._renames_table.search(bare)
            words = self._words(bare) if verb in ("UPDATE", "ALTER") or renames_column else None
            names = self._aliased(write["name"], bare) if write["update"] else [write["name"]]
            for name in names:
                yield Statement(name, offset + write.start(), verb=verb, words=words)

    def _verb(self, write: re.Match[str], bare: str) -> str:
        if write["alter"]:
            return "RENAME" if self._renames.search(bare) else "ALTER"
        return (write["verb"] or write["into"] or write["update"]).upper()

    def _words(self, bare: str) -> frozenset[str]:
        words = set(re.findall(r"\w+", bare.casefold()))  # a hook stands in quotes
        for found in re.finditer(rf"(?P<quoted>{self._quoted})|[\w$#]+", bare):
            word = found[0]
            if found["quoted"]:
                word = word[1:-1]
            words.add(word.casefold())
        return frozenset(words)
