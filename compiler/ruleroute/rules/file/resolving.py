"""Fills variables in and renames schemas. What comes out is a rule file's tree that has no need of either."""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ruleroute.diagnostics import Diagnostics, InputError, closest, refusal
from ruleroute.engine import registry
from ruleroute.engine.language import Language
from ruleroute.model.expression import SqlError
from ruleroute.model.names import TableName
from ruleroute.model.patterns import Part
from ruleroute.rules.file.document import REPORTED, Entries, Items, Scalar, Value
from ruleroute.rules.file.fields import MAX_SQL_LENGTH, Sql
from ruleroute.rules.file.scopes import PART, Schemas
from ruleroute.rules.file.variables import RESERVED, USE, Variable
from ruleroute.sql.qualifiers import qualifiers

# The keys that lead to a value, from its table's entry or from the top of the file.
Keys = tuple[str, ...]

_SQL_OF_RULE = ("check", "fail_when", "where", "query", "unique", "exclusion", "keep")
_NAMES_OF_RULE = "not_null accepted_values primary_key foreign_key include using constraint freshness null_rate".split()
_NAMES_OF_TABLE = ("key", "match", "together", "newer_by", "batch_column", "use")
_TOUCHING = re.compile(r"[\w$.'\"`&]")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class Resolver:
    sql: Sql
    variables: Mapping[str, Variable]
    schemas: Schemas
    found: Diagnostics
    # That of the values, if they are a table's.
    table: TableName | None = None
    # Whether what has come out is for that table alone, and the schemas that it names outright.
    is_own: bool = False
    named: set[str] = field(default_factory=set)

    def for_table(self, table: TableName) -> "Resolver":
        return replace(self, table=table, is_own=False, named=set())

    def entries(self, value: Entries, keys: Keys = ()) -> Entries:
        members = {key: m._replace(value=self.value(m.value, (*keys, key))) for key, m in value.entries.items()}
        return replace(value, entries=members)

    def value(self, value: Value, keys: Keys) -> Value:
        if isinstance(value, Entries):
            return self.entries(value, keys)
        if isinstance(value, Items):
            items: list[Value] = []
            for item in value.items:
                resolved = self.value(item, keys)
                items += resolved.items if isinstance(resolved, Items) and isinstance(item, Scalar) else [resolved]
            return replace(value, items=items)
        if not ("{{" in value.text or self.schemas.renames or self.schemas.patterns):
            return value
        try:
            return value if value.is_null else self._scalar(value, keys)
        except InputError as error:
            self.found.add(*error.diagnostics)
            return Scalar(value.place, "", plain=False, rest=REPORTED)

    def _scalar(self, value: Scalar, keys: Keys) -> Value:
        match keys:
            case ("rules", key, *_) if key in _SQL_OF_RULE:
                return self._in_sql(value, keys)
            case ("columns", _, "from", *_) | ("publish", *_):
                return self._in_sql(value, keys)
            case ("missing", "set", _, *_) if "{{" in value.text or "(" in value.text:
                resolved = self._in_sql(value, keys)  # only brackets tell SQL from a plain value there
                return value if resolved is value else replace(resolved, text=f"({resolved.text})")
            case ("source",) | ("rules", "references"):
                return self._table_name(value)
            case ("audit" | "lint", "ignore", "table"):
                schema, dot, rest = value.text.partition(".")
                return replace(value, text=f"{self.schemas.renames.actual(schema)}.{rest}") if dot else value
            case ("rules", key) if key in _NAMES_OF_RULE:
                return value
            case (key,) if key in _NAMES_OF_TABLE:
                return value
            case ("columns", _, "type") if use := USE.search(value.text):
                raise refusal(
                    "a variable is a value, and no part of a type", value.place.inside(value.text, use.start())
                )
            case ("corrections", "column"):
                return value
        return self._in_text(value, keys)

    def _variable(self, name: str) -> Variable:
        variable = self.variables[name]
        if not variable.constants:
            raise refusal(f"the variable {name} has no value", variable.place, f"Give it one with --var {name}=VALUE.")
        return variable

    def _remedy(self, name: str) -> str:
        guess = closest(name, self.variables)
        return f"Did you mean {{{{{guess}}}}}?" if guess else f"Declare it at the top: `vars: {{{name}: ...}}`."

    def _own(self) -> dict[str, str]:
        assert self.table
        self.is_own = True
        return {"schema": self.table.schema, "table": self.table.name}

    def _in_text(self, value: Scalar, keys: Keys) -> Value:
        whole = USE.fullmatch(value.text)
        if whole and whole[1] in self.variables and (variable := self._variable(whole[1])).is_list:
            return Items(value.place, True, [Scalar(value.place, text, plain=False) for text, _ in variable.constants])
        edits = []
        for use in USE.finditer(value.text):
            if (name := use[1]) in self.variables:
                edits.append(_Edit(*use.span(), self._variable(name).text))
            elif keys == ("file",) and name in ("schema", "table"):
                edits.append(_Edit(*use.span(), glob.escape(self._own()[name])))
            elif self.variables and keys[-1] != "message":  # otherwise braces may well be only text
                place = value.place.inside(value.text, use.start())
                if closest(name, self.variables):
                    raise refusal(f"there is no variable {name}", place, self._remedy(name))
                self.found.warn(f"there is no variable {name}, so this stays as it is", place, self._remedy(name))
        return _edited(value, edits)

    def _schema(self, written: Part, value: Scalar, offset: int) -> str:
        """A pattern stands for the table's own schema."""
        renames = self.schemas.renames
        if not written.is_pattern:
            self.schemas.written.add(written)
            self.named.add(actual := renames.actual(written.text))
            return actual
        if not any(map(written.fits, renames.written(own := self._own()["schema"]))):
            said = f"here {written.text} stands for the table's own schema, and {self.table} is in none like it"
            raise refusal(said, value.place.inside(value.text, offset), "Name the schema.")
        return own

    def _table_name(self, value: Scalar) -> Value:
        parts = re.match(rf"(?:({PART})\.)?({PART})", value.text)
        if not parts:
            return value
        edits = []
        schema = Part(self.sql.default_schema, ignores_case=self.sql.ignores_case)
        for group in (1, 2):
            if "{{" in (parts[group] or ""):
                edits.append(_Edit(*parts.span(group), self._filled_name(parts[group], value)))
        if "{{" not in (parts[1] or ""):
            written = self.schemas.part(parts[1], value.place) if parts[1] else schema
            if (name := self._schema(written, value, 0)) != written.text or written.is_pattern:
                edits.insert(0, _Edit(0, parts.start(2), f"{self.sql.language.quote(name)}."))
        return _edited(value, edits)

    def _filled_name(self, written: str, value: Scalar) -> str:
        """With {{schema}} and {{table}}. A variable stays, for the reader to refuse."""
        pieces = USE.split(written.strip())
        if not {*pieces[1::2]} <= {"schema", "table"} or not re.fullmatch(r"\w*", "".join(pieces[::2])):
            return written
        name = (self._own()[piece] if at % 2 else self.sql.folded(f"_{piece}")[1:] for at, piece in enumerate(pieces))
        return self.sql.language.quote("".join(name))

    def _in_sql(self, value: Scalar, keys: Keys) -> Scalar:
        text = value.text
        if len(text) > MAX_SQL_LENGTH or not ("{{" in text or "." in text or self.schemas.renames):
            return value
        is_for_one_engine = keys[-1] in registry.installed()
        language = registry.named(keys[-1]).language if is_for_one_engine else self.sql.language
        uses = list(USE.finditer(text))
        patterns = "|".join(map(re.escape, sorted(self.schemas.patterns, key=len, reverse=True))) or "(?!)"
        tenants = list(re.finditer(rf"(?<![\w$*?])(?:{patterns})(?=\.\D)", text, re.I))
        # Each becomes a name of its length, so that the engine's own lexer tells where it stands.
        masked = _applied(text, sorted(_Edit(*one.span(), "_" * len(one[0])) for one in (*uses, *tenants)))
        try:
            tokens = language.tokens(masked)
            edits = list(self._constants(value, uses if self._reads_uses(keys) else (), tokens, language))
            edits += self._renamings(value, masked, language, {one.start(): one[0] for one in tenants}, keys)
        except SqlError as error:
            raise refusal(error.message, value.place.inside(text, error.offset), error.remedy) from None
        if keys[0] == "publish":
            self._refuse_hidden_schemas(value, tokens)
        return _edited(value, sorted(edits))

    def _reads_uses(self, keys: Keys) -> bool:
        """Without any variable, a key that has placeholders of its own says best what is wrong with one."""
        return bool(self.variables) or (keys[0] == "rules" and keys[1] != "query")

    def _constants(
        self, value: Scalar, uses: Sequence[re.Match[str]], tokens: Sequence[tuple[int, int]], language: Language
    ) -> Iterator[_Edit]:
        text = value.text
        for use in uses:
            name = use[1]
            start, end = use.span()
            at = next((at for at, token in enumerate(tokens) if token[0] <= start < token[1]), None)
            if at is None or name in RESERVED:
                continue
            place = value.place.inside(text, start)
            is_quoted = bool(re.search(r"['\"`[]|\$\w*\$", text[slice(*tokens[at])]))
            if name not in self.variables:
                if is_quoted:  # such as an array's constant
                    continue
                raise refusal(f"there is no variable {name}", place, self._remedy(name))
            if is_quoted:
                remedy = "It is a value already. Take it out of SQL's quotes, and join it to other text if need be."
                raise refusal(f"in SQL's quotes, {use[0]} would stay as it stands", place, remedy)
            if tokens[at] != (start, end) or _TOUCHING.search(text[max(start - 1, 0) : start] + text[end : end + 1]):
                remedy = "Put spaces around it. To rename a schema, use --schema-map."
                raise refusal("a variable is a value, and no part of a name or of another value", place, remedy)
            sql = ", ".join(constant.sql(language) for constant in self._variable(name).constants)
            yield _Edit(start, end, f"({sql})" if at and text[slice(*tokens[at - 1])].lower() == "in" else sql)

    def _renamings(
        self, value: Scalar, masked: str, language: Language, tenants: Mapping[int, str], keys: Keys
    ) -> Iterator[_Edit]:
        own_table = self.table.name if self.table else ""
        self.is_own |= self.schemas.renames.is_given_up(own_table)
        for start, end, schema in qualifiers(masked, language, own_table):
            if USE.match(value.text, start):
                continue
            written = self.schemas.named(schema or self.sql.default_schema)
            if start in tenants:
                written = Part(tenants[start], is_pattern=True)
            if (name := self._schema(written, value, start)) == written.text and not written.is_pattern:
                continue
            if schema is None and keys[0] == "publish":
                said = f"--schema-map renames {written.text}, and cannot tell whether this is in it"
                raise refusal(said, value.place.inside(value.text, start), "Write it with its schema.")
            yield _Edit(start, end, language.quote(name) + ("" if schema else "."))

    def _refuse_hidden_schemas(self, value: Scalar, tokens: Sequence[tuple[int, int]]) -> None:
        """Code in a string would write into the schema that is renamed."""
        for start, end in tokens:
            for hidden in re.finditer(r"""([\w$]+)[]"]?\.\D""", value.text[start:end]):
                if self.schemas.renames.is_given_up(self.sql.folded(hidden[1])):
                    place = value.place.inside(value.text, start + hidden.start())
                    remedy = "Write plain statements, or call a procedure of that schema."
                    raise refusal(f"--schema-map cannot rename {hidden[1]} inside SQL's quotes", place, remedy)


def _applied(text: str, edits: Sequence[_Edit]) -> str:
    for edit in reversed(edits):
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


def _edited(value: Scalar, edits: Sequence[_Edit]) -> Scalar:
    """Its place remembers the edits, so that an error still points at what was written."""
    if not edits:
        return value
    replaced = {}
    for edit in edits:
        at = value.place.inside(value.text, edit.start)
        replaced[at.line, at.column] = value.text[edit.start : edit.end], edit.text
    place = replace(value.place, replaced=replaced)
    return replace(value, text=_applied(value.text, edits), plain=False, place=place)
