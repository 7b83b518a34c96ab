"""The core of an engine without a connection. It registers under the entry point `ruleroute.dialects`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from ruleroute.engine.column_types import ColumnTypes
from ruleroute.engine.language import Context, Language, Lexicon, Translation
from ruleroute.engine.session import Session
from ruleroute.model.conditions import Condition
from ruleroute.model.feeds import ValueKind
from ruleroute.model.schema import Column, Schema
from ruleroute.model.typed import Typed
from ruleroute.model.value_types import Type


class KeyPart(NamedTuple):
    name: str
    type: Type
    # Of a reference: the type of the parent's column.
    parent: Type | None = None


class Dialect(ABC):
    name: str
    title: str
    default_schema: str
    url_schemes: tuple[str, ...]
    # The first is assumed unless another is asked for.
    versions: tuple[int, ...]
    version: int
    # Whether indexes may be built online, where that takes a special edition.
    online: bool = False
    # Whether a translation is parsed again, for the engine to judge it. Otherwise it keeps the tree that was written.
    rereads_translations: bool = True
    lexicon: Lexicon

    @property
    def language(self) -> Language:
        """Raises InputError if no rules can be written in it."""
        return Language.of(self.lexicon)

    @abstractmethod
    def printed(self, tree: Typed, context: Context) -> Translation:
        """In the engine's own SQL. Raises Untranslatable where it has no faithful form."""

    @abstractmethod
    def kind_of(self, column: Column, schema: Schema) -> ValueKind: ...

    @abstractmethod
    def column_types(self, schema: Schema) -> ColumnTypes: ...

    @abstractmethod
    def connect(self, url: str) -> AbstractContextManager[Session]: ...

    def takes(self, url: str, scheme: str) -> bool:
        return scheme in self.url_schemes and bool(scheme or "=" in url)

    def at(self, url: str) -> "Dialect":
        """As it is for that database."""
        return self

    def for_rules(self, written_in: "Dialect") -> "Dialect":
        """As it is for rules in that dialect. With no database, bare names are in that one's default schema."""
        return self

    def require_key(self, condition: Condition, parts: Sequence[KeyPart]) -> None:  # noqa: B027
        """Raises SqlError if it cannot compare the parts of a key or a reference as their own engine would."""

    def name_fits(self, name: str) -> bool:
        return True

    def ambient_url(self) -> str | None:
        """A URL that stands for the connection described by the engine's own environment variables."""
        return None
