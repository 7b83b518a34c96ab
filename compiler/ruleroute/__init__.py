"""Write a data-quality rule once; enforce it as a constraint and as a set-based check."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruleroute.api import (
        adopt,
        apply,
        audit,
        check,
        compile,
        demote,
        derive,
        explain,
        export,
        findings,
        history,
        import_rules,
        load,
        pii_propagate,
        pii_validate,
        plan,
        promote,
        prune,
        report,
        revision,
    )
    from ruleroute.diagnostics import InputError, RulerouteError, RunError

__all__ = [
    "InputError",
    "RulerouteError",
    "RunError",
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


def __getattr__(name: str) -> object:
    # Imported on first use, so that `ruleroute --help` does not wait for the parsers.
    if name not in __all__:
        raise AttributeError(f"module 'ruleroute' has no attribute {name!r}")
    return getattr(import_module("ruleroute.diagnostics" if name.endswith("Error") else "ruleroute.api"), name)
