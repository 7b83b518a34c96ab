"""Writes YAML through PyYAML, in the one style of rule files and exports."""

import re
import sys
from functools import lru_cache
from typing import Any

import yaml

_TEXT = "tag:yaml.org,2002:str"
# From the start of its key. Deriving again must not rewrap the lists in users' files.
_LIST_WIDTH = 105


class Bracketed(list[object]):
    """A list that is written as [a, b]."""


class _Dumper(yaml.SafeDumper):
    event: Any

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(_TEXT, str(text), self._style(text))

    def represent_bracketed(self, items: Bracketed) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def _style(self, text: str) -> str | None:
        """Where a block cannot stand, as in brackets, PyYAML takes double quotes in its place."""
        if not _is_visible(text):
            return '"'
        if "\n" in text:
            # A block with blank lines at its end would take in those that follow it.
            is_trim = text.strip() and text.removesuffix("\n") == text.strip()
            return "|" if is_trim else '"'
        if not re.match(r"[\w(]", text):  # YAML would take some signs bare, but a reader cannot tell which
            return "'"
        return None

    def choose_scalar_style(self) -> str:
        """SQL's own quotes are not doubled where that can be helped."""
        style: str = super().choose_scalar_style()
        text = self.event.value
        if style != "'" or "'" not in text:
            return style
        if not self.flow_level and not self.simple_key_context and text == text.strip():
            return "|"
        return "'" if '"' in text else '"'

    def expect_flow_sequence(self) -> None:
        self._margin = (self.indent or 0) + _LIST_WIDTH
        super().expect_flow_sequence()
        self.indent = self.column  # further lines start under the first item

    def expect_scalar(self) -> None:
        """A list wraps between its items. PyYAML's own width would also fold the texts."""
        if self.flow_level and self.column > (self.indent or 0):
            written = self.event.value
            if self.event.tag == _TEXT:
                written = scalar(written, in_list=True)
            if self.column + len(written) > self._margin:
                self.write_indent()
        super().expect_scalar()

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        self.allow_unicode = _is_visible(text)  # or PyYAML would not escape a no-break space and its like
        super().write_double_quoted(text, split)
        self.allow_unicode = True


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Bracketed, _Dumper.represent_bracketed)


def _is_visible(text: str) -> bool:
    return text.replace("\n", "").isprintable()


def dump(data: object) -> str:
    """No text is folded, so that a predicate can be searched for."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


@lru_cache(maxsize=4096)
def scalar(text: str, *, in_list: bool = False) -> str:
    """On one line, and unquoted where every YAML reader would take it for this same text."""
    if not in_list and dump([text]) == f"- {text}\n":
        return text
    return dump(Bracketed([text])).removeprefix("[").removesuffix("]\n")
