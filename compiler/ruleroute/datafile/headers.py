"""Matches a file's column names with those that are expected, whatever their case and spacing."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from ruleroute.diagnostics import Place, refusal


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


_LOOSER: list[Callable[[str], str]] = [lambda name: name.strip(), _spaced, lambda name: _spaced(name).replace("_", "")]


class Names:
    def __init__(self, expected: Collection[str]) -> None:
        self._tables: list[dict[str, list[str]]] = [{} for _ in _LOOSER]
        for key, table in zip(_LOOSER, self._tables, strict=True):
            for name in expected:
                table.setdefault(key(name), []).append(name)

    def find(self, written: str) -> str | None:
        for key, table in zip(_LOOSER, self._tables, strict=True):
            if key(written) and len(names := table.get(key(written), [])) == 1:
                return names[0]
        return None

    def columns(self, header: Sequence[str], place: Place) -> tuple[str, ...]:
        """A column that is not expected gets a name too, since a rejected row is kept whole."""
        names: list[str] = []
        for number, written in enumerate(header, 1):
            name = self.find(written)
            if name in names:
                first = header[names.index(name or "")]
                raise refusal(f"both {first!r} and {written!r} stand for the column {name}", place, "Rename one.")
            spare = _spaced(written).encode()[:50].decode(errors="ignore") or "column"
            is_free = spare not in names and not self.find(spare) and written.strip() and "ruleroute" not in spare
            names.append(name or (spare if is_free else f"{spare}_{number}"))
        return tuple(names)
