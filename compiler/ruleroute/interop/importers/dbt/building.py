"""Reads from a node's configuration how dbt builds it, alike in properties and in a manifest."""

import re
from collections.abc import Iterable, Mapping

from ruleroute.interop.importers.builds import Build
from ruleroute.interop.importers.draft import Draft
from ruleroute.interop.importers.items import TEMPLATE, Item
from ruleroute.model.rules import MATERIALIZATIONS

HOOKS = ("pre-hook", "post-hook", "pre_hook", "post_hook")
MACRO = "ruleroute_constraints"

_HARMLESS = re.compile(
    rf"\s*(?:(?:grant|revoke|analyze|comment)\s[^;]*;?|\{{\{{\s*{MACRO}\(\)\s*}}}})?\s*", re.IGNORECASE
)


def read_build(draft: Draft, kind: object, config: Mapping[str, Item], hooks: Iterable[Item]) -> Build:
    def setting(key: str) -> object:
        return config[key].data if key in config else None

    if kind in ("incremental", "seed") and str(setting("full_refresh")).lower() in ("true", "yes", "on"):
        kind = "table"
    return Build(
        str(kind) if kind in MATERIALIZATIONS else None,
        strategy=str(setting("incremental_strategy") or "default"),
        unique_key=_columns(draft, setting("unique_key")),
        has_hooks=not all(_is_harmless(hook.data) for listed in hooks for hook in listed.items),
    )


def _columns(draft: Draft, key: object) -> frozenset[str] | None:
    """dbt pastes each part into SQL as it stands."""
    parts = key if isinstance(key, list) else [key] if key else []
    if any(not isinstance(part, str) or TEMPLATE.search(part) or "(" in part for part in parts):
        return None
    return frozenset(draft.parts(name.strip())[-1] for part in parts for name in str(part).split(","))


def _is_harmless(hook: object) -> bool:
    sql = hook.get("sql") if isinstance(hook, dict) else hook
    return isinstance(sql, str) and bool(_HARMLESS.fullmatch(sql))
