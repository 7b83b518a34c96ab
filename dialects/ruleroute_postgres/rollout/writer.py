"""The pieces that the steps of every kind of constraint are made of."""

from dataclasses import dataclass

from ruleroute.model.conditions import Deferrable
from ruleroute.model.schema import Table
from ruleroute.model.steps import Addition, Phase, Step
from ruleroute_postgres.text import literal, qualified, quote

ACCESS_EXCLUSIVE = "ACCESS EXCLUSIVE"
SHARE_ROW_EXCLUSIVE = "SHARE ROW EXCLUSIVE"
SHARE_UPDATE_EXCLUSIVE = "SHARE UPDATE EXCLUSIVE"

DEFERRABLE: dict[Deferrable | None, str] = {
    None: "",
    "immediate": " DEFERRABLE",
    "deferred": " DEFERRABLE INITIALLY DEFERRED",
}


@dataclass(frozen=True)
class Writer:
    addition: Addition
    known: Table | None

    @property
    def table(self) -> str:
        return qualified(self.addition.table)

    @property
    def name(self) -> str:
        return quote(self.addition.name)

    @property
    def regclass(self) -> str:
        return f"{literal(self.table)}::regclass"

    @property
    def catalog_row(self) -> str:
        """The FROM and WHERE that find the constraint by its name."""
        return f"FROM pg_constraint WHERE conrelid = {self.regclass}\n    AND conname = {literal(self.addition.name)}"

    def marked(self, prefix: str) -> str:
        return f"EXISTS (SELECT {self.catalog_row}\n    AND obj_description(oid, 'pg_constraint') LIKE '{prefix}%')"

    @property
    def missing(self) -> str:
        return f"NOT {self.marked(self.addition.mark.any_rollout)}"

    def step(
        self,
        phase: Phase,
        purpose: str,
        when: str | None,
        *statements: str,
        lock: str = ACCESS_EXCLUSIVE,
        scans: bool = False,
    ) -> Step:
        atomic = not statements[0].startswith(("CREATE UNIQUE INDEX CONCURRENTLY", "DROP INDEX CONCURRENTLY"))
        return Step(self.addition.table, self.addition.mark.rule, phase, purpose, statements, lock, scans, when, atomic)

    def add(self, definition: str) -> tuple[str, ...]:
        return (
            f"ALTER TABLE {self.table} ADD CONSTRAINT {self.name}\n    {definition}",
            f"COMMENT ON CONSTRAINT {self.name} ON {self.table}\n    IS {literal(str(self.addition.mark))}",
        )

    def validate(self, when: str | None = None) -> Step:
        statement = f"ALTER TABLE {self.table} VALIDATE CONSTRAINT {self.name}"
        return self.step(Phase.VALIDATE, "check the old rows", when, statement, lock=SHARE_UPDATE_EXCLUSIVE, scans=True)

    def drop(self, when: str | None = None, phase: Phase = Phase.DROP) -> Step:
        """By default only if this very rollout created it."""
        statement = f"ALTER TABLE {self.table} DROP CONSTRAINT {self.name}"
        when = when or self.marked(self.addition.mark.this_rollout)
        return self.step(phase, f"remove {self.addition.name}", when, statement)
