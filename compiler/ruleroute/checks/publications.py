"""The statements that a run executes once its batch has passed the gate."""

import re

from ruleroute.diagnostics import refusal
from ruleroute.engine.capabilities import Loads
from ruleroute.engine.dialect import Dialect
from ruleroute.engine.session import Session
from ruleroute.model.batch import PLACEHOLDER
from ruleroute.model.checks import CheckSet, TableCheck
from ruleroute.model.names import TableName
from ruleroute.routing.batch import require_dialect


def publications(checks: CheckSet, engine: Dialect, session: Session) -> dict[TableName, list[str]]:
    """Parents first."""
    return {check.name: statements for check in checks.tables if (statements := _statements(check, engine, session))}


def _statements(check: TableCheck, engine: Dialect, session: Session) -> list[str]:
    spec = check.table.spec
    if spec.publish is None:
        return []
    require_dialect(spec.publish.dialect, engine, "publish", spec.places["publish"])
    qualified = Loads.of(session).qualified
    values = {"target": qualified(check.name)}
    if not check.feed:
        values["source"] = qualified(check.table.source)
    if check.batch is not None:
        values["batch"] = engine.lexicon.literal(check.batch)

    def fill(found: re.Match[str]) -> str:
        name = found[1]
        if not name:
            return found[0]
        if name not in values:
            remedy = "Give --batch." if name == "batch" else "A file or a replay has no source table."
            raise refusal(f"this run has nothing for {found[0]}", spec.places["publish"], remedy)
        return values[name]

    return [PLACEHOLDER.sub(fill, text) for text in spec.publish.texts]
