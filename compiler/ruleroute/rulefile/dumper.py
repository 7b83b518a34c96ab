"""Writes YAML through PyYAML, in the one style of rule files and exports."""

from functools import lru_cache

import yaml

# Of a list in brackets: the first item that starts beyond it goes on a new line.
_WIDTH = 96


class Bracketed(list[object]):
    """A list that is written as [a, b]."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), self._style(text))

    def represent_bracketed(self, items: Bracketed) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def _style(self, text: str) -> str | None:
        """Where a block cannot stand, as in brackets, PyYAML takes double quotes in its place."""
        if not _is_visible(text):
            return '"'
        if text.endswith("\n\n") or text == "\n":  # as a block, it would take in the blank lines that follow it
            return '"'
        if "\n" in text:
            return "|"
        if "'" in text and not self.analyze_scalar(text).allow_block_plain:
            return "|"  # in a block, SQL's own quotes need no doubling
        return None

    # No text is folded, so that a predicate can be searched for.

    def write_plain(self, text: str, split: bool = True) -> None:
        super().write_plain(text, split=False)

    def write_single_quoted(self, text: str, split: bool = True) -> None:
        super().write_single_quoted(text, split=False)

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        self.allow_unicode = _is_visible(text)  # or PyYAML would not escape a no-break space and its like
        super().write_double_quoted(text, split=False)
        self.allow_unicode = True


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Bracketed, _Dumper.represent_bracketed)


def _is_visible(text: str) -> bool:
    return text.replace("\n", "").isprintable()


def dump(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)


@lru_cache(maxsize=4096)
def scalar(text: str, *, in_list: bool = False) -> str:
    """On one line, and unquoted where every YAML reader would take it for this same text."""
    if not in_list and dump([text]) == f"- {text}\n":
        return text
    return dump(Bracketed([text])).removeprefix("[").removesuffix("]\n")
