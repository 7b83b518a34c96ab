"""What can be told of a dbt model from its file, without running its Jinja."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ruleroute.interop.importers.dbt.layout import COMMENT, CONFIG_CALL, SNAPSHOT, Definition
from ruleroute.interop.importers.items import Item

_TAGLESS = r"(?:(?!\{%).)*"
_INCREMENTAL = re.compile(
    rf"\{{%-?\s*if\s+is_incremental\(\s*\)\s*-?%}}({_TAGLESS})(?:\{{%-?\s*else\s*-?%}}({_TAGLESS}))?\{{%-?\s*endif\s*-?%}}",
    re.S,
)
_THIS = re.compile(r"\{\{-?\s*this\s*-?}}")


def is_templated(text: str) -> bool:
    """An array of arrays in a string is no Jinja."""
    return bool(re.search(r"\{\{\s*-?\s*[a-z_]|\{%|\{#", re.sub(r"'\{\{[^'()]*'", "", text)))


def with_name(text: str, table: str) -> str:
    return _THIS.sub(lambda _: table, text)


def hooks_in(config: Item, names: Collection[str] = ()) -> Iterator[str]:
    """Of a model's `config`; or of a project's settings, for the model whose project, folders and name are `names`."""
    if not config.is_mapping:
        return
    for key, item in config.entries.items():
        if re.fullmatch(r"\+?(?:pre|post)[-_]hook|on-run-(?:start|end)", key):
            hooks = item.items if item.is_list else [item]
            for hook in hooks:
                sql = hook["sql"] if hook.is_mapping else hook
                yield str(sql.data)
        elif key in names:
            yield from hooks_in(item, names)


@dataclass(frozen=True)
class Template:
    name: str
    code: str

    @staticmethod
    def all_in(path: Path, text: str) -> list["Template"]:
        """A snapshot goes by its block."""
        code = COMMENT.sub("", text)
        blocks = SNAPSHOT.findall(code)
        snapshots = [Template(name, body.partition("%}")[2].rpartition("{%")[0]) for name, body in blocks]
        return snapshots or [Template(path.stem, code)]

    @property
    def alias(self) -> str | None:
        alias = Definition(Path(self.name), (), self.code).config.get("alias")
        return alias.data if alias and isinstance(alias.data, str) else None

    @property
    def config(self) -> str:
        """With its hooks."""
        return " ".join(call[0] for call in CONFIG_CALL.finditer(self.code))

    @property
    def accumulates(self) -> bool:
        """Whether its table keeps the rows of earlier runs."""
        return bool(re.search(r"incremental|\bstrategy\b", self.code))

    @property
    def queries(self) -> list[str]:
        """That of a full refresh, and that of an incremental run."""
        code = CONFIG_CALL.sub("", self.code)
        return [*dict.fromkeys(_INCREMENTAL.sub(branch, code) for branch in (r"\2", r"\1"))]
