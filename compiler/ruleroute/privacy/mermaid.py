"""The lineage of what is sensitive or unresolved, as a Mermaid flowchart."""

import re
from itertools import groupby

from ruleroute.model.privacy import ColumnName
from ruleroute.privacy.analysis import Analysis
from ruleroute.privacy.inheritance import Outcome


def flowchart(analysis: Analysis) -> str:
    of = analysis.propagation.of
    shown = (column for column in analysis.propagation.columns if _is_shown(analysis, column))
    sources = {column: sorted(of(column).sources) for column in sorted(shown)}
    ids = {column: f"c{at}" for at, column in enumerate(sorted(set(sources).union(*sources.values())))}
    lines = ["flowchart LR"]
    for at, (table, columns) in enumerate(groupby(ids, key=lambda column: column.table)):
        lines.append(f'  subgraph t{at}["{_text(str(table))}"]')
        for column in columns:
            lines.append(f"    {ids[column]}{_node(column, of(column))}")
        lines.append("  end")
    for column, listed in sources.items():
        lines += (f"  {ids[source]} -->|{of(column).said.propagation_method}| {ids[column]}" for source in listed)
    return "\n".join(
        [*lines, "  classDef pii stroke:#c62828,stroke-width:2px", "  classDef unresolved stroke-dasharray:4", ""]
    )


def _is_shown(analysis: Analysis, column: ColumnName) -> bool:
    of = analysis.propagation.of
    return of(column).is_unresolved or any(of(other).said.is_sensitive for other in (column, *of(column).sources))


def _node(column: ColumnName, outcome: Outcome) -> str:
    label = _text(column.name)
    if outcome.said.sensitivity:
        label += f" ({outcome.said.sensitivity})"
    if outcome.is_unresolved:
        return f'["{label}"]:::unresolved'
    if outcome.said.pii:
        return f'["{label}"]:::pii'
    return f'["{label}"]'


def _text(name: str) -> str:
    return re.sub(r"[^\w .]", lambda char: f"#{ord(char[0])};", name)
