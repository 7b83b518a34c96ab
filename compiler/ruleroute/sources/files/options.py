"""What the user can say about data files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ruleroute.diagnostics import refusal


@dataclass(frozen=True)
class FileOptions:
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    nulls: Sequence[str] = ()
    # Columns that the files may have, and that are not loaded.
    ignored: Sequence[str] = ()
    # The decimal mark that is stated for the files' text, which JSON numbers are then handed over with.
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n\0]|tab|\\t', self.delimiter):
            raise refusal(f"{self.delimiter!r} cannot be a delimiter", remedy="Write one character, or tab.")
        if self.quote is not None and not re.fullmatch(r"[^\w\s\0]|þ|none", self.quote):
            raise refusal(f"{self.quote!r} cannot be a quote", remedy="Write one character such as \" or ', or none.")
        if self.escape is not None and not re.fullmatch(r"[^\w\s\0]", self.escape):
            raise refusal(f"{self.escape!r} cannot be an escape", remedy="Write one character, such as '\\'.")
        if self.delimiter is not None and self.delimiter in (self.quote, self.escape):
            raise refusal(f"the delimiter {self.delimiter!r} cannot be the quote or escape too", remedy="Change one.")

    @property
    def delimiter_char(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter

    @property
    def quote_char(self) -> str:
        """Empty if nothing quotes."""
        return "" if self.quote == "none" else self.quote or '"'

    @property
    def escape_char(self) -> str:
        """Empty if nothing escapes. A quote that escapes itself is a doubled one, which is always read."""
        return self.escape if self.escape and self.escape != self.quote_char else ""
