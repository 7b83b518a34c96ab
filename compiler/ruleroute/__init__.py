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
        split,
    )
    from ruleroute.diagnostics import InputError, RulerouteError, RunError
    from ruleroute.model.audit_results import Audit, AuditFinding, Fix, Unexamined
    from ruleroute.model.exchange import Export, Import, ImportedFile, Loss, Untranslated
    from ruleroute.model.history_results import History, PastResult, PastRun, Pruning, Report, RuleHistory, TableHistory
    from ruleroute.model.privacy_results import (
        PiiColumn,
        PiiModel,
        PiiProblem,
        PiiPropagation,
        PiiSuspect,
        PiiValidation,
    )
    from ruleroute.model.results import (
        AdoptedConstraint,
        Adoption,
        Application,
        Compilation,
        Conflict,
        Derivation,
        Example,
        ExplainedRule,
        Explanation,
        Finding,
        Findings,
        Plan,
        PlannedStep,
        Quarantined,
        Rates,
        RejectedRow,
        Revision,
        Revisions,
        Rows,
        RuleResult,
        Run,
        SeverityChange,
        TableResult,
        WaitingRule,
    )
    from ruleroute.model.split import Split
    from ruleroute.model.status import RulesFailed

__all__ = [
    "AdoptedConstraint",
    "Adoption",
    "Application",
    "Audit",
    "AuditFinding",
    "Compilation",
    "Conflict",
    "Derivation",
    "Example",
    "ExplainedRule",
    "Explanation",
    "Export",
    "Finding",
    "Findings",
    "Fix",
    "History",
    "Import",
    "ImportedFile",
    "InputError",
    "Loss",
    "PastResult",
    "PastRun",
    "PiiColumn",
    "PiiModel",
    "PiiProblem",
    "PiiPropagation",
    "PiiSuspect",
    "PiiValidation",
    "Plan",
    "PlannedStep",
    "Pruning",
    "Quarantined",
    "Rates",
    "RejectedRow",
    "Report",
    "Revision",
    "Revisions",
    "Rows",
    "RuleHistory",
    "RuleResult",
    "RulerouteError",
    "RulesFailed",
    "Run",
    "RunError",
    "SeverityChange",
    "Split",
    "TableHistory",
    "TableResult",
    "Unexamined",
    "Untranslated",
    "WaitingRule",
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
    "split",
]

# Where those names are defined.
_MODULES = (
    "ruleroute.api",
    "ruleroute.diagnostics",
    "ruleroute.model.results",
    "ruleroute.model.status",
    "ruleroute.model.split",
    "ruleroute.model.audit_results",
    "ruleroute.model.history_results",
    "ruleroute.model.privacy_results",
    "ruleroute.model.exchange",
)

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        # Imported on first use, so that `ruleroute --help` does not wait for the parsers.
        if name in __all__:
            for module in map(import_module, _MODULES):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module 'ruleroute' has no attribute {name!r}")
