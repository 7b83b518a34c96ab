"""The PII that a model's rows are filtered and joined by. That a row is there at all can tell of a person."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ruleroute.model.privacy import ColumnName, RowSelection
from ruleroute.privacy.inheritance import (
    CONSTANT,
    Inheritance,
    Outcome,
    all_grounds,
    decided,
    grounds_of,
    merged,
    unresolved,
)
from ruleroute.privacy.tracing.steps import ROW_PARTS, Rows, Step


@dataclass(frozen=True)
class Selection:
    # By the field of Rows: what a constant would inherit from it.
    parts: Mapping[str, Outcome]
    declared: RowSelection | None
    # What an approval is given for.
    reviewed: Outcome = CONSTANT

    @staticmethod
    def of(rows: Rows, outputs: Iterable[Step], inheritance: Inheritance, declared: RowSelection | None) -> "Selection":
        """A count of the rows that PII has chosen tells less than a list of them, so the outputs are approved too."""
        parts = inherited_from(rows, inheritance)
        if parts["filters"].tells:
            words = [
                *(parts[part].grounds for part in ROW_PARTS if part != "layout"),
                all_grounds(map(inheritance.of, outputs)),
            ]
        else:
            words = []
            for joins in (rows.inner_joins, rows.outer_joins):
                words.append(all_grounds(join for join in map(inheritance.of, joins) if join.tells))
        return Selection(parts, declared, replace(CONSTANT, grounds=grounds_of(*words)))

    @staticmethod
    def recorded(declared: RowSelection | None) -> "Selection":
        """Of a table whose model is not at hand."""
        parts = dict.fromkeys(ROW_PARTS, CONSTANT)
        if declared and not declared.approved_by:
            said = unresolved(CONSTANT.said, "its `row_selection` is not approved")
            parts["filters"] = Outcome(said, is_blind=True)
        return Selection(parts, None)

    def _among(self, *parts: str) -> Outcome:
        return merged(CONSTANT.said, [self.parts[part] for part in parts])

    @property
    def filtered_by(self) -> list[ColumnName]:
        return sorted(column for column in self._among("filters").personal if column.table.schema)

    @property
    def joined_by(self) -> list[ColumnName]:
        return sorted(column for column in self._among("inner_joins", "outer_joins").personal if column.table.schema)

    @property
    def fingerprint(self) -> str:
        return self.reviewed.fingerprint

    def _reason(self, *parts: str) -> str | None:
        for part in parts:
            outcome = self.parts[part]
            if not outcome.tells:
                continue
            verb = "filtered" if part == "filters" else "joined"
            if outcome.personal:
                return f"its rows are {verb} by {min(outcome.personal)}"
            _, _, cause = (outcome.said.review_reason or "").rpartition(": ")
            return f"it is not known what its rows are {verb} by: {cause}"
        return None

    @cached_property
    def reason(self) -> str | None:
        """Why it needs a review, whether it has had one or not."""
        return self._reason("filters", "inner_joins", "outer_joins")

    @cached_property
    def is_approved(self) -> bool:
        declared = self.declared
        return bool(declared and declared.approved_by and self.reviewed.has_fingerprint(declared.lineage_fingerprint))

    @property
    def is_stale(self) -> bool:
        return bool(self.reason and self.declared and self.declared.approved_by and not self.is_approved)

    @cached_property
    def doubt(self) -> str | None:
        """Why none of the model's columns is cleared. An outer join only repeats the values of its first side."""
        return None if self.is_approved else self._reason("filters", "inner_joins")

    def passed_on(self, part: str) -> Outcome:
        """To the rows of the models that read this one, which need no second review of it."""
        return replace(CONSTANT, grounds=self.parts[part].grounds) if self.is_approved else shortened(self.parts[part])


def inherited_from(rows: Rows, inheritance: Inheritance) -> dict[str, Outcome]:
    each = {part: [*map(inheritance.of, getattr(rows, part))] for part in ROW_PARTS}
    return {
        part: replace(decided(CONSTANT, deciders, inheritance.policy), grounds=all_grounds(deciders))
        for part, deciders in each.items()
    }


def shortened(outcome: Outcome) -> Outcome:
    """One column stands for all, or a long chain of models would pile them up."""
    first = frozenset(sorted(outcome.personal)[:1])
    return replace(outcome, sources=first, personal=first)
