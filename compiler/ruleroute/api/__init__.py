"""The commands as functions. docs/python.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruleroute.api.exchange import export, import_rules
    from ruleroute.api.frames import split
    from ruleroute.api.migrations import adopt, apply, compile, plan, revision
    from ruleroute.api.monitoring import accept, accept_stopped, report, status
    from ruleroute.api.pii import pii_propagate, pii_validate
    from ruleroute.api.proofs import diff, lint, test
    from ruleroute.api.runs import check, load
    from ruleroute.api.schemas import audit, derive, explain
    from ruleroute.api.severities import demote, promote
    from ruleroute.api.stored import dismiss, findings, forget, history, prune

__all__ = [
    "accept",
    "accept_stopped",
    "adopt",
    "apply",
    "audit",
    "check",
    "compile",
    "demote",
    "derive",
    "diff",
    "dismiss",
    "explain",
    "export",
    "findings",
    "forget",
    "history",
    "import_rules",
    "lint",
    "load",
    "pii_propagate",
    "pii_validate",
    "plan",
    "promote",
    "prune",
    "report",
    "revision",
    "split",
    "status",
    "test",
]

_FUNCTIONS = {
    "exchange": ("export", "import_rules"),
    "frames": ("split",),
    "migrations": ("adopt", "apply", "compile", "plan", "revision"),
    "monitoring": ("accept", "accept_stopped", "report", "status"),
    "pii": ("pii_propagate", "pii_validate"),
    "proofs": ("diff", "lint", "test"),
    "runs": ("check", "load"),
    "schemas": ("audit", "derive", "explain"),
    "severities": ("demote", "promote"),
    "stored": ("dismiss", "findings", "forget", "history", "prune"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # A command starts sooner without the others' code.
        for module, functions in _FUNCTIONS.items():
            if name in functions:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
