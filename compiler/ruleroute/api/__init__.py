"""The commands as functions. docs/python.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruleroute.api.exchange import export, import_rules
    from ruleroute.api.migrations import adopt, apply, compile, plan, revision
    from ruleroute.api.pii import pii_propagate, pii_validate
    from ruleroute.api.runs import check, load
    from ruleroute.api.schemas import audit, derive, explain
    from ruleroute.api.severities import demote, promote
    from ruleroute.api.stored import findings, history, prune, report

__all__ = [
    "adopt",
    "apply",
    "audit",
    "check",
    "compile",
    "demote",
    "derive",
    "explain",
    "export",
    "findings",
    "history",
    "import_rules",
    "load",
    "pii_propagate",
    "pii_validate",
    "plan",
    "promote",
    "prune",
    "report",
    "revision",
]

_MODULES = {
    **dict.fromkeys(("pii_propagate", "pii_validate"), "pii"),
    **dict.fromkeys(("export", "import_rules"), "exchange"),
    **dict.fromkeys(("adopt", "apply", "compile", "plan", "revision"), "migrations"),
    **dict.fromkeys(("demote", "promote"), "severities"),
    **dict.fromkeys(("check", "load"), "runs"),
    **dict.fromkeys(("audit", "derive", "explain"), "schemas"),
    **dict.fromkeys(("findings", "history", "prune", "report"), "stored"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A command starts sooner without the others' code.
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
